"""Resolution of a sample sheet path to its input files and format, by file name only."""

import re
from pathlib import Path

from epiweave.errors import InputError, format_examples

MATRIX_FORMATS = ("mtx", "10x_h5", "h5ad", "dense", "features_by_cells", "cells_by_features")
CYTOSINE_SUFFIXES = (
    *(".bismark.cov", ".cov", ".cpg_report.txt", ".cx_report.txt", ".gpc_report.txt"),
    *(".bedgraph", ".allc.tsv", ".allc", ".bed", ".tsv", ".txt", ".csv"),
)
_COMPRESSION = re.compile(r"(?i)\.(gz|bgz|bz2|xz|zst)$")
_FORMAT_BY_SUFFIX = {
    ".bam": "bam",
    ".mtx": "mtx",
    ".h5": "10x_h5",
    ".h5ad": "h5ad",
    ".csv": "dense",
}
# Names to search for in a directory, in order of preference.
_FRAGMENT_FILE_NAMES = ["fragments.tsv", "atac_fragments.tsv"]
_ATAC_MATRIX_NAMES = [
    "matrix.mtx",
    "filtered_peak_bc_matrix.h5",
    "filtered_peak_bc_matrix",
    "filtered_feature_bc_matrix.h5",
    "filtered_feature_bc_matrix",
]
_RNA_MATRIX_NAMES = [
    "matrix.mtx",
    "filtered_feature_bc_matrix.h5",
    "filtered_feature_bc_matrix",
    "sample_filtered_feature_bc_matrix.h5",
    "sample_filtered_feature_bc_matrix",
    "filtered_gene_bc_matrices_h5.h5",
    "filtered_gene_bc_matrices",
    "raw_feature_bc_matrix.h5",
    "raw_feature_bc_matrix",
    "raw_gene_bc_matrices_h5.h5",
    "raw_gene_bc_matrices",
    "outs",
    "count",
]
_MTX_COMPANIONS = [
    ["barcodes.tsv", "barcodes.txt"],
    ["features.tsv", "genes.tsv", "peaks.bed", "features.txt"],
]
_MULTIPLEXED_BAM_NAMES = ["possorted_bam.bam", "atac_possorted_bam.bam"]


def strip_compression_suffix(path: Path) -> str:
    return _COMPRESSION.sub("", path.name)


def list_visible_files(directory: Path) -> list[Path]:
    return sorted(path for path in directory.iterdir() if not path.name.startswith("."))


def find_file(directory: Path, names: list[str]) -> Path | None:
    paths_by_name = {
        strip_compression_suffix(path).lower(): path for path in list_visible_files(directory)
    }
    return next(
        (paths_by_name[name.lower()] for name in names if name.lower() in paths_by_name), None
    )


def find_mtx_companions(matrix: Path) -> list[Path]:
    """Find a matrix's barcode and feature files. GEO adds a common prefix to all three."""
    prefix = strip_compression_suffix(matrix).removesuffix(".mtx").removesuffix("matrix")
    companions = []
    for names in _MTX_COMPANIONS:
        if not (path := find_file(matrix.parent, [prefix + name for name in names] + names)):
            raise InputError(
                matrix, f"its directory has none of {format_examples(names)}", "Add that file"
            )
        companions.append(path)
    return companions


def find_cell_files(directory: Path, suffixes: tuple[str, ...]) -> dict[str, Path]:
    """Map cell names to files. A name omits the compression and first matching suffix."""
    files: dict[str, Path] = {}
    for path in list_visible_files(directory):
        name = strip_compression_suffix(path)
        suffix = next((suffix for suffix in suffixes if name.lower().endswith(suffix)), None)
        if suffix and (existing_path := files.setdefault(name[: -len(suffix)], path)) != path:
            cause = f"{existing_path.name} and {path.name} have the same cell name"
            raise InputError(directory, cause, "Move one of them out of the directory")
    return files


def locate_atac(path: Path, declared_format: str) -> tuple[Path, str]:
    """Return the ATAC file or directory to read, and its format."""
    if not path.is_dir():
        suffix = Path(strip_compression_suffix(path)).suffix.lower()
        if suffix in (".sam", ".cram"):
            raise InputError(path, "not a BAM file", "Convert it with `samtools view -b`")
        return path, declared_format or _FORMAT_BY_SUFFIX.get(suffix, "fragments")
    if (path / "outs").is_dir():
        return locate_atac(path / "outs", declared_format)
    names = {
        "fragments": _FRAGMENT_FILE_NAMES,
        "bam": _MULTIPLEXED_BAM_NAMES,
        "": _FRAGMENT_FILE_NAMES + _ATAC_MATRIX_NAMES + _MULTIPLEXED_BAM_NAMES,
    }
    if input_path := find_file(path, names.get(declared_format, _ATAC_MATRIX_NAMES)):
        return locate_atac(input_path, declared_format)
    if declared_format in ("", "bam") and find_cell_files(path, (".bam",)):
        return path, "bam"
    raise InputError(
        path,
        f"no ATAC input; found {format_examples(file.name for file in list_visible_files(path))}",
        "Provide a fragments file, a BAM, a matrix, a directory of BAMs or a Cell Ranger output",
    )


def locate_rna(path: Path, declared_format: str) -> tuple[Path, str]:
    """Return the expression matrix to read, and its format."""
    if not path.is_dir():
        suffix = Path(strip_compression_suffix(path)).suffix.lower()
        if suffix in (".bam", ".rds", ".loom", ".xlsx") and not declared_format:
            hint = "Provide a matrix as Matrix Market, 10x HDF5, h5ad, CSV or TSV"
            raise InputError(path, f"{suffix} files are not supported for RNA", hint)
        return path, declared_format or _FORMAT_BY_SUFFIX.get(suffix, "dense")
    names = [n for n in _RNA_MATRIX_NAMES if declared_format != "mtx" or not n.endswith(".h5")]
    if input_path := find_file(path, names):
        return locate_rna(input_path, declared_format)
    # Cell Ranger 1 and 2 add a subdirectory per genome, and GEO adds a prefix to each file.
    files = list_visible_files(path)
    matrix_paths = [f for f in files if (f / "matrix.mtx").exists() or ".mtx" in f.suffixes]
    if len(matrix_paths) == 1:
        return locate_rna(matrix_paths[0], declared_format)
    raise InputError(
        path,
        f"expected 1 matrix; found {format_examples(file.name for file in matrix_paths or files)}",
        "Provide one matrix, a Matrix Market directory or a Cell Ranger output",
    )


def locate_methylation(path: Path, declared_format: str) -> tuple[Path, str]:
    """Validate a directory of cytosine tables. An undeclared format is detected per file later."""
    hint = "Provide a directory with one table per cell, such as .cov, .allc.tsv or .bedGraph"
    if path.is_file():
        raise InputError(path, "expected a directory, got a file", hint)
    if path.is_dir() and not find_cell_files(path, CYTOSINE_SUFFIXES):
        names = format_examples(file.name for file in list_visible_files(path))
        raise InputError(path, f"no cytosine table; found {names}", hint)
    return path, declared_format
