"""Methylation levels around transcription start sites, which are CG-hypomethylated."""

import numpy as np
import pandas as pd

from epiweave.assays.methylation.calls.reading import POSITION_BITS, SiteCounts
from epiweave.genome.contigs import Contigs
from epiweave.genome.genes import build_tss_windows
from epiweave.numerics.kernels import compile_kernel

TSS_RADIUS = 2_000
BIN_SIZE = 100
_N_BINS = 2 * TSS_RADIUS // BIN_SIZE
_CENTRE = slice(_N_BINS // 2 - 3, _N_BINS // 2 + 3)


class TssProfiler:
    def __init__(self, genes: pd.DataFrame | None) -> None:
        if genes is None:
            genes = pd.DataFrame(columns=["chrom", "start", "end", "strand"])
        sites = build_tss_windows(genes, 0, 1).drop_duplicates(["chrom", "start", "strand"])
        self._contigs = Contigs.from_intervals(sites)
        contig, position = (
            self._contigs.find_column_indices(sites["chrom"]),
            sites["start"].to_numpy(int),
        )
        order = np.lexsort((position, contig))
        self._positions = position[order]
        self._directions = np.where(sites["strand"] == "-", -1, 1)[order]
        self._bounds = np.searchsorted(contig[order], np.arange(len(self._contigs.names) + 1))

    def compute_profile(self, contigs: list[str], sites: SiteCounts | None) -> np.ndarray:
        """Return the sum of levels and the call count per bin, oriented by gene strand."""
        profile = np.zeros((2, _N_BINS))
        if sites is None:
            return profile
        for cell_contig, tss_contig in enumerate(self._contigs.find_indices(contigs)):
            rows = slice(*self._bounds[tss_contig:][:2]) if tss_contig >= 0 else slice(0)
            keys = (cell_contig << POSITION_BITS) + self._positions[rows]
            _add_calls(*sites, keys, self._directions[rows], profile)
        return profile


def compute_tss_level(profile: np.ndarray) -> float:
    level, count = profile[:, _CENTRE].sum(axis=1)
    return level / count if count else np.nan


def build_tss_curve(profile: np.ndarray) -> dict[str, pd.DataFrame]:
    """Build the TSS profile table for the report, or nothing if no call is near a TSS."""
    level, count = profile[:, profile[1] > 0]
    offsets = np.arange(-TSS_RADIUS + BIN_SIZE // 2, TSS_RADIUS, BIN_SIZE)[profile[1] > 0]
    curve = pd.DataFrame({"Distance to TSS (bp)": offsets, "Methylation level": level / count})
    return {"tss_level": curve} if len(curve) else {}


@compile_kernel
def _add_calls(
    keys: np.ndarray,
    methylated: np.ndarray,
    covered: np.ndarray,
    sites: np.ndarray,
    directions: np.ndarray,
    profile: np.ndarray,
) -> None:
    for site in range(len(sites)):
        call = np.searchsorted(keys, sites[site] - TSS_RADIUS + 1)
        while call < len(keys) and keys[call] < sites[site] + TSS_RADIUS:
            column = ((keys[call] - sites[site]) * directions[site] + TSS_RADIUS) // BIN_SIZE
            profile[0, column] += methylated[call] / covered[call]
            profile[1, column] += 1
            call += 1
