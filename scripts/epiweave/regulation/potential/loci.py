"""The peaks around each gene's TSS."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from epiweave.genome.genes import build_tss_windows, compute_tss_positions
from epiweave.genome.intervals import find_overlapping_pairs, mark_overlapping


class Loci(NamedTuple):
    """Genes x slots: a peak index or -1, and the distance in bp from the TSS to its centre.

    Peaks are ordered along the gene's strand, followed by padding. Upstream distances are negative.
    """

    peaks: np.ndarray
    distances: np.ndarray

    @property
    def n_peaks(self) -> np.ndarray:
        return (self.peaks >= 0).sum(axis=1)

    def select_genes(self, rows: np.ndarray) -> Loci:
        width = (self.peaks[rows] >= 0).sum(axis=1).max(initial=0)
        return Loci(self.peaks[rows, :width], self.distances[rows, :width])


def compute_peak_centres(peaks: pd.DataFrame) -> pd.DataFrame:
    centres = (peaks["start"].to_numpy() + peaks["end"].to_numpy()) // 2
    return peaks[["chrom"]].assign(start=centres, end=centres + 1)


def find_loci(
    genes: pd.DataFrame,
    peaks: pd.DataFrame,
    max_distance: int,
    promoter_radius: int,
    masked_genes: pd.DataFrame | None,
) -> Loci:
    """Find the peaks within `max_distance` of each TSS.

    A peak in a promoter of `masked_genes` is assigned only to genes whose promoter contains it.
    """
    centres = compute_peak_centres(peaks)
    gene, peak = find_overlapping_pairs(
        build_tss_windows(genes, max_distance, max_distance + 1), centres
    )
    offsets = centres["start"].to_numpy()[peak] - compute_tss_positions(genes)[gene]
    distances = np.where(genes["strand"].to_numpy()[gene] == "-", -offsets, offsets)
    retained = np.arange(len(gene))
    if masked_genes is not None:
        in_masked_promoter = mark_overlapping(
            centres, build_tss_windows(masked_genes, promoter_radius, promoter_radius + 1)
        )
        retained = np.flatnonzero(
            (np.abs(distances) <= promoter_radius) | ~in_masked_promoter[peak]
        )
    retained = retained[np.lexsort((peak[retained], distances[retained], gene[retained]))]
    gene = gene[retained]
    slot = np.arange(len(gene)) - np.searchsorted(gene, gene)
    shape = len(genes), slot.max(initial=-1) + 1
    loci = Loci(np.full(shape, -1, np.int32), np.zeros(shape, np.int32))
    loci.peaks[gene, slot], loci.distances[gene, slot] = peak[retained], distances[retained]
    return loci
