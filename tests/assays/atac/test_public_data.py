import anndata
import pandas as pd
import pysam
import pytest
from sklearn.metrics import adjusted_rand_score

from epiweave.assays.atac.matrices import import_matrix
from epiweave.errors import InputError
from epiweave.io.alignments.bam import BamReads
from epiweave.io.bed import read_contig_sizes
from epiweave.io.fragments.text import FragmentsFile
from epiweave.io.genes import read_genes
from epiweave.io.input_formats import locate_atac
from projects import SHARED_DATA, needs_shared_data, run_workflow, write_project
from reads import import_source, read_stored_fragments

pytestmark = [needs_shared_data, pytest.mark.xdist_group("public_atac")]

ATAC, GENOME = SHARED_DATA / "atac", SHARED_DATA / "genome"
CELL_LINES, DIALECTS = ATAC / "sciatac_cell_lines", ATAC / "dialects"
CELL_RANGER = SHARED_DATA / "rna/cellranger_outputs/tenxio"
HG19 = {
    "sizes": str(GENOME / "hg19.chrom.sizes"),
    "genes": str(GENOME / "hg19_genes.bed"),
    "blacklist": str(GENOME / "hg19-blacklist.v2.bed.gz"),
}


def read_contig_lengths(assembly):
    return dict(read_contig_sizes(GENOME / f"{assembly}.chrom.sizes").items())


WINDOW_SIZES = {"windows": 500, "windows_5kb": 5_000, "windows_100kb": 100_000}
SPACES = {name: {"kind": "windows", "size": size} for name, size in WINDOW_SIZES.items()}
WITHOUT_BLACKLIST = {name: HG19[name] for name in ("sizes", "genes")}


def cluster_cell_lines(directory, row, spaces, **settings):
    """Return each space's cells, and all barcodes."""
    rows = [{"sample": "s", "assay": "atac", **row}]
    write_project(directory, rows, cells=str(CELL_LINES / "cells.tsv"), **settings)
    paths = [f"results/atac/{space}/clustered.h5ad" for space in spaces]
    run_workflow(directory, *paths)
    tables = [anndata.read_h5ad(directory / path).obs for path in [*paths, "results/atac/qc.h5ad"]]
    return tables[:-1], tables[-1]


@pytest.mark.parametrize(
    ("source", "settings"),
    [
        ("fragments.tsv.gz", {"genome": HG19, "atac": {"spaces": SPACES}}),
        ("fragments.tsv.gz", {"genome": WITHOUT_BLACKLIST}),
        ("bam", {}),
        ("bam", {"genome": HG19}),
    ],
    ids=["blacklist_and_window_sizes", "no_blacklist", "bams_without_genome", "bams_blacklist"],
)
def test_cell_lines_are_kept_and_form_two_clusters(tmp_path, source, settings):
    spaces = SPACES if "atac" in settings else ["windows"]
    clustered, barcodes = cluster_cell_lines(
        tmp_path, {"path": CELL_LINES / source}, spaces, **settings
    )
    for cells in clustered:
        assert (cells["label"].value_counts() / barcodes["label"].value_counts()).min() >= 0.9
        assert adjusted_rand_score(cells["label"], cells["cluster_coarse"]) >= 0.9
    assert clustered[0].groupby("cluster", observed=True)["label"].nunique().max() == 1


def test_one_cell_line_forms_one_cluster(tmp_path):
    labels = pd.read_csv(CELL_LINES / "cells.tsv", sep="\t")
    labels.query("label == 'HEK293T'").to_csv(tmp_path / "barcodes.csv", index=False)
    row = {"path": CELL_LINES / "fragments.tsv.gz", "barcodes": "barcodes.csv"}
    (cells,), _ = cluster_cell_lines(tmp_path, row, ["windows"])
    assert len(cells) > 200
    assert cells["cluster_coarse"].nunique() == 1


def test_workflow_builds_report_from_bone_marrow_matrix(tmp_path):
    source = ATAC / "bonemarrow_facs"
    rows = [{"sample": "marrow", "assay": "atac", "path": source}]
    run_workflow(write_project(tmp_path, rows, cells=str(source / "cells.tsv"), genome=HG19))
    cells = anndata.read_h5ad(tmp_path / "results/atac.h5ad").obs
    assert len(cells) > 0.95 * 533
    assert adjusted_rand_score(cells["label"], cells["cluster"]) > 0.4
    assert pd.read_csv(tmp_path / "results/atac/markers.tsv", sep="\t")["nearest_gene"].all()
    assert "Gene activity</h" in (tmp_path / "results/report.html").read_text()


def test_bam_import_matches_derived_fragments_file(tmp_path):
    """The fragments file omits fragments over 2,000 bp, and some of at most 51 bp (one read)."""
    from_bams, from_text = (
        import_source(source, tmp_path, read_contig_lengths("hg19"))[1]
        for source in (BamReads(CELL_LINES / "bam"), FragmentsFile(CELL_LINES / "fragments.tsv.gz"))
    )
    shared = from_text.select_cells(from_text.cells.index.isin(from_bams.cells.index))
    actual, expected = set(read_stored_fragments(from_bams)), set(read_stored_fragments(shared))
    assert expected <= actual
    assert not [row for row in actual - expected if 51 < row[2] - row[1] <= 2_000]


@pytest.mark.parametrize("name", ["archr_pbsmall", "bpcells_4col", "pbmc5k_cellranger2_header"])
def test_third_party_fragments_match_pandas(tmp_path, name):
    path = DIALECTS / f"{name}.fragments.tsv.gz"
    table = pd.read_csv(path, sep="\t", comment="#", header=None, usecols=range(4))
    expected = sorted(set(table.itertuples(index=False, name=None)))
    assert read_stored_fragments(import_source(FragmentsFile(path), tmp_path, None)[1]) == expected


@pytest.mark.parametrize(
    ("name", "assembly", "get_barcode"),
    [
        ("e18_brain_mm10_CB_chr1_4.19-4.60Mb", "mm10", lambda read: dict(read.tags).get("CB")),
        ("liver_hg38_readname", "hg38", lambda read: read.query_name.split(":")[0]),
    ],
)
def test_third_party_bams_import_with_defaults(tmp_path, name, assembly, get_barcode):
    """The expected fragments come from each forward read's template length, not from its mate."""
    path, lengths = DIALECTS / f"{name}.bam", read_contig_lengths(assembly)
    expected = {
        (r.reference_name, r.reference_start + 4, r.reference_start + r.tlen - 5, get_barcode(r))
        for r in pysam.AlignmentFile(str(path))
        if r.flag & 0xB16 == 2 and r.mapq >= 30 and r.reference_name != "chrM" and get_barcode(r)
    }
    genes = read_genes(GENOME / f"{assembly}_genes.bed")
    actual = set(read_stored_fragments(import_source(BamReads(path), tmp_path, lengths, genes)[1]))
    assert len(actual ^ expected) < 0.03 * len(expected)


def test_import_matrix_reads_cell_ranger_peaks_and_rejects_genes():
    peaks = import_matrix(*locate_atac(CELL_RANGER / "10k_pbmc_ATACv2_f_bc_ex.h5", ""))
    assert (peaks.shape, peaks.X.sum()) == ((10, 10), 2)
    assert peaks.var.iloc[0].tolist() == ["chr1", 9_772, 10_660]
    with pytest.raises(InputError, match="genes and no peaks"):
        import_matrix(*locate_atac(CELL_RANGER / "pbmc_granulocyte_ff_bc_ex.h5", ""))
