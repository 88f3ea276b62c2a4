"""Per-cell ATAC QC metrics: TSS enrichment, nucleosome signal and duplicate fraction."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from epiweave.genome.contigs import Contigs
from epiweave.genome.genes import build_tss_windows
from epiweave.genome.intervals import IntervalIndex, index_intervals
from epiweave.io.fragments.records import LENGTH_BITS, MAX_FRAGMENT_LENGTH
from epiweave.numerics.kernels import compile_kernel

TSS_RADIUS = 2_000
TSS_CENTRE = 50
# Five times the usual flank size: a low-depth cell has almost no insertions in 100 bases.
TSS_FLANK = 500
NUCLEOSOME_BP = 147
MAX_PLOTTED_SIZE = 1_000
QC_COUNT_COLUMNS = ["tss_centre", "tss_flanks", "nucleosome_free", "mononucleosomal"]


class TssIndex(NamedTuple):
    """An interval index of TSS windows, with each row's TSS position and strand (1 or -1)."""

    spans: IntervalIndex
    sites: np.ndarray
    directions: np.ndarray


def build_tss_index(genes: pd.DataFrame | None, contigs: Contigs) -> TssIndex:
    if genes is None:
        genes = pd.DataFrame(columns=["chrom", "start", "end", "strand"])
    sites = build_tss_windows(genes, 0, 1).drop_duplicates(["chrom", "start", "strand"])
    index = index_intervals(build_tss_windows(sites, TSS_RADIUS, TSS_RADIUS + 1), contigs)
    directions = np.where(sites["strand"] == "-", -1, 1)
    return TssIndex(index, contigs.map_to_axis(sites)[0][index.rows], directions[index.rows])


def compute_cell_metrics(counts: pd.DataFrame, has_genes: bool) -> pd.DataFrame:
    unique_count = counts["n_fragments"] + counts["n_mito"]
    metrics = pd.DataFrame(
        {
            "n_fragments": counts["n_fragments"],
            "duplicate_fraction": 1 - unique_count / counts["n_reads"],
            "mito_fraction": counts["n_mito"] / unique_count,
        }
    )
    if counts["nucleosome_free"].any() or counts["mononucleosomal"].any():
        nucleosome_free = counts["nucleosome_free"].clip(lower=1)
        metrics["nucleosome_signal"] = counts["mononucleosomal"] / nucleosome_free
    if has_genes:
        background = (counts["tss_flanks"] + 1) / (2 * TSS_FLANK)
        metrics["tss_enrichment"] = counts["tss_centre"] / (2 * TSS_CENTRE + 1) / background
    return metrics.astype(dict.fromkeys(metrics.columns[1:], np.float32))


def build_qc_curves(tss_profile: np.ndarray, size_histogram: np.ndarray) -> dict[str, pd.DataFrame]:
    """Build the TSS profile and fragment size tables for the report, pooled over barcodes."""
    curves = {}
    if tss_profile.any():
        flank_mean = (
            (tss_profile[:TSS_FLANK].sum() + tss_profile[-TSS_FLANK:].sum() + 1) / 2 / TSS_FLANK
        )
        binned = tss_profile[:-1].reshape(-1, 20).mean(axis=1) / flank_mean
        offsets = np.arange(-TSS_RADIUS + 10, TSS_RADIUS, 20)
        curves["tss_profile"] = pd.DataFrame(
            {"Distance to TSS (bp)": offsets, "Enrichment": binned}
        )
    if (plotted_counts := size_histogram[1:MAX_PLOTTED_SIZE]).any():
        lengths, fractions = np.arange(1, MAX_PLOTTED_SIZE), plotted_counts / size_histogram.sum()
        curves["fragment_sizes"] = pd.DataFrame(
            {"Fragment size (bp)": lengths, "Fraction": fractions}
        )
    return curves


@compile_kernel
def count_qc_fragments(
    fragments: np.ndarray, bounds: np.ndarray, tss: TssIndex
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return per-cell `QC_COUNT_COLUMNS`, the pooled TSS profile and the size histogram."""
    counts = np.zeros((len(bounds) - 1, 4), np.int64)
    profile, sizes = (
        np.zeros(2 * TSS_RADIUS + 1, np.int64),
        np.zeros(MAX_FRAGMENT_LENGTH + 1, np.int64),
    )
    starts, ends, _, first_by_bin, shift = tss.spans
    sites, directions = tss.sites, tss.directions
    for cell in range(len(counts)):
        for fragment_index in range(bounds[cell], bounds[cell + 1]):
            start, length = (
                fragments[fragment_index] >> LENGTH_BITS,
                fragments[fragment_index] & MAX_FRAGMENT_LENGTH,
            )
            sizes[length] += 1
            counts[cell, 2] += (length > 0) & (length < NUCLEOSOME_BP)
            counts[cell, 3] += (length >= NUCLEOSOME_BP) & (length < 2 * NUCLEOSOME_BP)
            last_base, row = start + max(length - 1, 0), first_by_bin[start >> shift]
            while starts[row] <= last_base:
                for side in range(1 + (length > 0)):
                    insertion = last_base if side else start
                    offset = (insertion - sites[row]) * directions[row]
                    if starts[row] <= insertion < ends[row] and abs(offset) <= TSS_RADIUS:
                        profile[offset + TSS_RADIUS] += 1
                        counts[cell, 0] += abs(offset) <= TSS_CENTRE
                        counts[cell, 1] += abs(offset) > TSS_RADIUS - TSS_FLANK
                row += 1
    return counts, profile, sizes
