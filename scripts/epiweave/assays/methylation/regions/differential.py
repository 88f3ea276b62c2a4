"""Differentially methylated regions between two groups, with a permutation FDR (Kremer 2024)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from epiweave.assays.methylation.calls.store import CallStore
from epiweave.assays.methylation.counting import MatrixEntries, iterate_region_entries
from epiweave.assays.methylation.regions.sliding_windows import Moments, SlidingWindows
from epiweave.assays.methylation.regions.smoothing import read_residuals
from epiweave.assays.methylation.regions.variable import cap_min_cells
from epiweave.genome.genes import find_nearest_genes
from epiweave.genome.intervals import name_by_position
from epiweave.numerics.parallel import map_ordered
from epiweave.numerics.sparse import compute_reciprocal
from epiweave.settings import ContrastSettings, MethylationDifferentialRegionsSettings

WINDOWS = SlidingWindows(width=2_000, step=1_000)
PERMUTATION_BLOCK_BASES = 2_000_000
_COLUMNS = ["t", "level_a", "level_b", "n_cells_a", "n_cells_b"]


def find_differential_regions(
    store: CallStore, in_a: np.ndarray, settings: MethylationDifferentialRegionsSettings, seed: int
) -> pd.DataFrame:
    """Return all candidate regions by descending |t|. Cells not `in_a` form group b."""
    min_group_size = min(in_a.sum(), (~in_a).sum())
    scan = _DifferentialScan(
        store, in_a, cap_min_cells(settings["min_cells"], min_group_size), seed
    )
    scores = np.hstack(
        list(
            map_ordered(scan.score_windows, store.split_axis(PERMUTATION_BLOCK_BASES, WINDOWS.step))
        )
    )
    observed, null = (
        scan.score_regions(
            *_merge_extreme_windows(scores[is_permuted], settings["share"]), bool(is_permuted)
        )
        for is_permuted in (0, 1)
    )
    observed["difference"] = observed["level_a"] - observed["level_b"]
    observed["adjusted_p"] = compute_permutation_fdr(
        observed["t"].abs().to_numpy(), null["t"].abs().to_numpy()
    )
    return observed.sort_values("t", key=np.abs, ascending=False, kind="stable", ignore_index=True)


def compute_permutation_fdr(observed: np.ndarray, null: np.ndarray) -> np.ndarray:
    """Return each score's minimum FDR over the cutoffs that it passes.

    The null count includes a pseudocount of 1.
    """
    cutoffs = np.sort(observed)
    observed_fraction = 1 - np.searchsorted(cutoffs, cutoffs) / max(len(observed), 1)
    null_fraction = 1 - np.searchsorted(np.sort(null), cutoffs) / (len(null) + 1)
    min_fdr = np.minimum.accumulate(np.minimum(null_fraction / observed_fraction, 1))
    return min_fdr[np.searchsorted(cutoffs, observed)]


@dataclass(frozen=True)
class _DifferentialScan:
    store: CallStore
    in_a: np.ndarray
    min_cells: int
    seed: int

    def permute_labels(self, block_index: int) -> np.ndarray:
        return np.random.default_rng([self.seed, block_index]).permutation(self.in_a)

    def score_windows(self, block: tuple[int, int]) -> np.ndarray:
        """Return two rows of t statistics: for the observed and for the permuted labels."""
        calls, residuals = read_residuals(self.store, block[0], block[1] + WINDOWS.width)

        def compute_group_moments(members: np.ndarray) -> Moments:
            return WINDOWS.compute_moments(calls, residuals, np.flatnonzero(members), *block)[0]

        labellings = (self.in_a, self.permute_labels(block[0] // PERMUTATION_BLOCK_BASES))
        return np.array(
            [
                self._compute_welch_t(compute_group_moments(in_a), compute_group_moments(~in_a))
                for in_a in labellings
            ]
        )

    def score_regions(
        self, starts: np.ndarray, ends: np.ndarray, is_permuted: bool
    ) -> pd.DataFrame:
        table = np.full((len(starts), len(_COLUMNS)), np.nan)
        for entries in iterate_region_entries(self.store, starts, ends):
            regions, row = np.unique(entries.feature, return_inverse=True)
            in_a = self.in_a[entries.cell]
            for block_index in (
                np.unique(starts[regions] // PERMUTATION_BLOCK_BASES) if is_permuted else []
            ):
                in_block = starts[entries.feature] // PERMUTATION_BLOCK_BASES == block_index
                in_a[in_block] = self.permute_labels(block_index)[entries.cell[in_block]]
            (a, level_a), (b, level_b) = (
                _summarise_group(entries, row, members) for members in (in_a, ~in_a)
            )
            table[regions] = np.transpose(
                [self._compute_welch_t(a, b), level_a, level_b, a[0], b[0]]
            )
        region_table = self.store.to_intervals(starts, ends).join(
            pd.DataFrame(table, columns=_COLUMNS)
        )
        return region_table.dropna().astype({"n_cells_a": int, "n_cells_b": int})

    def _compute_welch_t(self, a: Moments, b: Moments) -> np.ndarray:
        """Compute Welch's t, adding one pseudo-cell with the total variance to each group.

        Otherwise a few cells that agree by chance would outrank regions covered in many cells.
        """
        total_variance = (a.variance + b.variance) / 2 + (a.mean - b.mean) ** 2 / 4
        squared_error = sum(
            (group.n_cells * group.variance + total_variance) * compute_reciprocal(group.n_cells**2)
            for group in (a, b)
        )
        is_testable = (np.minimum(a.n_cells, b.n_cells) >= self.min_cells) & (
            total_variance > 1e-10
        )
        return np.where(
            is_testable, (a.mean - b.mean) * compute_reciprocal(np.sqrt(squared_error)), np.nan
        )


def _merge_extreme_windows(
    scores: np.ndarray, tail_fraction: float
) -> tuple[np.ndarray, np.ndarray]:
    """Merge the windows in each tail of `scores` separately, and sort them by position."""
    finite_scores = scores[np.isfinite(scores)]
    low, high = (
        np.quantile(finite_scores, [tail_fraction, 1 - tail_fraction])
        if len(finite_scores)
        else (0, 0)
    )
    starts, ends = np.hstack(
        [WINDOWS.merge_selected(scores < low), WINDOWS.merge_selected(scores > high)]
    )
    order = np.argsort(starts, kind="stable")
    return starts[order], ends[order]


def _summarise_group(
    entries: MatrixEntries, row: np.ndarray, members: np.ndarray
) -> tuple[Moments, np.ndarray]:
    """Return a group's residual moments and mean methylation level per region."""
    values = (1.0, entries.residual, entries.residual**2, entries.level)
    n_cells, total, sum_of_squares, level = (np.bincount(row, members * value) for value in values)
    return Moments.from_sums(n_cells, total, sum_of_squares), level * compute_reciprocal(n_cells)


def annotate_differential_regions(
    regions: pd.DataFrame,
    contrast: ContrastSettings,
    genes: pd.DataFrame | None,
    max_adjusted_p: float,
) -> pd.DataFrame:
    """Name `regions`, and add the hypomethylated group, nearest gene and significance."""
    regions = name_by_position(regions)
    regions["hypomethylated"] = [
        str(contrast["a"] if t < 0 else contrast["b"]) for t in regions["t"]
    ]
    regions = regions.join(find_nearest_genes(regions, genes))
    return regions.assign(significant=regions["adjusted_p"] < max_adjusted_p)
