"""Reading of gene annotations in GTF, GFF3 or BED format.

pyranges' readers are not used: they parse the attributes of every exon, which takes nine times the
CPU time, and they misread quoted semicolons in GTF and `#` in GFF3.
"""

import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd

from epiweave.errors import InputError
from epiweave.genome.feature_names import make_names_unique
from epiweave.genome.intervals import COORDINATES, label_overlap_clusters
from epiweave.io.bed import read_bed
from epiweave.io.limits import MAX_CONTIG_LENGTH
from epiweave.io.text import iter_data_lines

_ATTRIBUTE = re.compile(r'(?:^|;) *+(\w++)(?: *+= *+| ++)(?:"([^"]*)"|([^;]*))')
_ID_KEYS = ["gene_id", "ID"]
_NAME_KEYS = ["gene_name", "Name", "gene", *_ID_KEYS]


def read_genes(path: Path) -> pd.DataFrame:
    """Read coordinates, `strand` and (from GTF or GFF3) `gene_id`, indexed by unique name."""
    fields = next(iter_data_lines(path), (0, ""))[1].split("\t")
    is_gff = len(fields) >= 9 and [f.isdigit() for f in fields[1:5]] == [False, False, True, True]
    genes = _read_gff_genes(path) if is_gff else _merge_isoforms(read_bed(path), "name")
    if not genes["strand"].isin(["+", "-"]).any():
        raise InputError(path, "no gene has a strand", "Use GTF, GFF3, or BED with a strand column")
    names = genes["name"].mask(
        genes["name"] == "", genes["chrom"] + ":" + genes["start"].astype(str)
    )
    genes = genes.rename(columns={"id": "gene_id"} if is_gff else {})
    return genes.filter([*COORDINATES, "strand", "gene_id"]).set_axis(make_names_unique(names))


def _read_gff_genes(path: Path) -> pd.DataFrame:
    """Read genes of any type, such as ncRNA_gene. Fall back to transcripts, then to exons."""
    if not (
        genes := _read_gff_rows(path, lambda feature_type: feature_type.endswith("gene"))
    ).empty:
        return _aggregate_spans(genes, ["id", "chrom", "strand"])
    if not (transcripts := _read_gff_rows(path, {"transcript", "mRNA"}.__contains__)).empty:
        return _merge_isoforms(transcripts, "id")
    return _aggregate_spans(_read_gff_rows(path, "exon".__eq__), ["id", "chrom", "strand"])


def _read_gff_rows(path: Path, is_selected_type: Callable[[str], bool]) -> pd.DataFrame:
    rows = []
    for line_number, line in iter_data_lines(path):
        if line.startswith(">"):  # a GFF3 may end with a FASTA section
            break
        try:
            chrom, _, feature_type, start, end, _, strand, _, attributes = line.split("\t", 8)
            if is_selected_type(feature_type):
                if not 1 <= int(start) <= int(end) <= MAX_CONTIG_LENGTH:
                    raise ValueError
                gene_id, name = _parse_gene_identity(feature_type, attributes)
                rows.append(
                    (chrom, int(start) - 1, int(end), name, strand, gene_id or str(line_number))
                )
        except ValueError as error:
            hint = "GTF and GFF3 require 9 columns, with the 1-based start and end in 4 and 5"
            raise InputError(
                f"{path}, line {line_number}", f"cannot read {line[:120]!r}", hint
            ) from error
    return pd.DataFrame(rows, columns=[*COORDINATES, "name", "strand", "id"])


def _parse_gene_identity(feature_type: str, attributes: str) -> tuple[str, str]:
    """Return the ID and name of the gene that a GTF or GFF3 row belongs to."""
    values = {
        key: quoted or unquoted.strip() for key, quoted, unquoted in _ATTRIBUTE.findall(attributes)
    }
    if "Parent" in values and not feature_type.endswith("gene"):  # ID and Name are the child's
        values |= {"ID": values["Parent"], "Name": ""}
    identifier, name = (
        next(filter(None, map(values.get, keys)), "") for keys in (_ID_KEYS, _NAME_KEYS)
    )
    return identifier or name, unquote(name).replace("\0", "")


def _merge_isoforms(rows: pd.DataFrame, gene_column: str) -> pd.DataFrame:
    """Merge a gene's overlapping rows (isoforms). Disjoint rows (copies) stay separate."""
    gene_keys = [rows[gene_column], rows["chrom"], rows["strand"]]
    unnamed_row_ids = np.where(rows[gene_column] == "", np.arange(len(rows)), -1)
    groups = rows.groupby([*gene_keys, unnamed_row_ids]).ngroup().to_numpy()
    loci = label_overlap_clusters(rows, groups)
    return _aggregate_spans(rows.assign(locus=loci), ["locus", "chrom", "strand"])


def _aggregate_spans(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    grouped = rows.groupby(keys, sort=False, as_index=False)
    first_values = {
        key: (key, "first") for key in ("name", "id") if key in rows and key not in keys
    }
    return grouped.agg(start=("start", "min"), end=("end", "max"), **first_values)
