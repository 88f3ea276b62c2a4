"""Per-cluster coverage tracks and gene annotations at a locus."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.genome.contigs import Contigs
from epiweave.genome.intervals import COORDINATES, add_flanks
from epiweave.io.bigwig import build_track_path, read_bigwig_contigs, read_bin_means
from epiweave.report.sections.optional.annotation import format_cluster_titles

BINS_PER_TRACK = 200
GENE_ROW_COUNT = 2


class GeneGlyph(NamedTuple):
    label: str
    start: int
    end: int
    middle: float
    line: int


@dataclass
class CoverageTracks:
    directory: Path
    titles: dict[str, str]
    contigs: Contigs
    genes: pd.DataFrame
    features: pd.DataFrame

    @classmethod
    def from_directory(
        cls, directory: Path, data: AnnData, genes: pd.DataFrame | None
    ) -> CoverageTracks:
        titles = format_cluster_titles(data)
        contigs = read_bigwig_contigs(build_track_path(directory, next(iter(titles))))
        genes = pd.DataFrame(columns=[*COORDINATES, "strand"]) if genes is None else genes
        genes = genes.assign(contig=contigs.find_column_indices(genes["chrom"]))
        return cls(directory, titles, contigs, genes, data.var)

    def find_flanked_loci(self, names: Sequence[str]) -> pd.DataFrame:
        """Return the loci of the genes or features in `names`, with flanks."""
        coordinates = [
            (self.genes if name in self.genes.index else self.features).loc[name, COORDINATES]
            for name in names
        ]
        return self.clip_to_contigs(add_flanks(pd.DataFrame(coordinates, columns=COORDINATES)))

    def clip_to_contigs(self, loci: pd.DataFrame) -> pd.DataFrame:
        """Return `loci` with the tracks' contig names, clipped to the contig lengths."""
        contig = self.contigs.find_column_indices(loci["chrom"])
        end = np.minimum(loci["end"].to_numpy(int), np.append(self.contigs.lengths, 0)[contig])
        intervals = self.contigs.build_intervals(contig, loci["start"].to_numpy(int), end)
        return intervals.set_axis(loci.index)[(intervals["end"] > intervals["start"]).to_numpy()]

    def read_binned_coverage(
        self, clusters: Iterable[str], chrom: str, start: int, end: int
    ) -> np.ndarray:
        """Read mean coverage as an array of clusters by `BINS_PER_TRACK` bins."""
        edges = np.linspace(start, end, BINS_PER_TRACK + 1)
        return np.array(
            [
                read_bin_means(build_track_path(self.directory, cluster), chrom, edges)
                for cluster in clusters
            ]
        )

    def assign_gene_rows(self, chrom: str, start: int, end: int) -> Iterator[GeneGlyph]:
        """Assign each gene and its label to the first row with space, or omit the gene.

        Genes entirely within the locus are placed first, longest first, so that the locus's target
        gene is shown.
        """
        genes = self.genes[self.genes["contig"] == self.contigs.names.index(chrom)]
        genes = genes[(genes["start"] < end) & (genes["end"] > start)]
        spans = genes[["start", "end"]].clip(start, end).assign(strand=genes["strand"])
        is_clipped = (genes["start"] < start) | (genes["end"] > end)
        order = np.lexsort((spans["start"] - spans["end"], is_clipped))
        label_half_width = (end - start) / 8
        occupied: list[list[tuple[float, float]]] = [[] for _ in range(GENE_ROW_COUNT)]
        for name, gene_start, gene_end, strand in spans.iloc[order].itertuples():
            middle = float(
                np.clip(
                    (gene_start + gene_end) / 2, start + label_half_width, end - label_half_width
                )
            )
            left, right = (
                min(gene_start, middle - label_half_width),
                max(gene_end, middle + label_half_width),
            )
            for row, row_spans in enumerate(occupied):
                if all(right < span_start or span_end < left for span_start, span_end in row_spans):
                    row_spans.append((left, right))
                    label = f"← {name}" if strand == "-" else f"{name} →"
                    yield GeneGlyph(label, int(gene_start), int(gene_end), middle, row)
                    break


def format_track_scale(chrom: str, start: int, end: int, values: np.ndarray) -> str:
    max_value = float(f"{values.max():.2g}")
    return f"{chrom}:{start + 1:,}-{end:,}  (0 to {max_value:g})"
