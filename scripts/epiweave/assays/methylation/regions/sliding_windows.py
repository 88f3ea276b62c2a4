"""Moments of the cells' shrunken residuals in sliding windows along the genome axis."""

from typing import NamedTuple

import numpy as np

from epiweave.assays.methylation.calls.store import Calls
from epiweave.numerics.kernels import compile_kernel
from epiweave.numerics.sparse import compute_reciprocal


class Moments(NamedTuple):
    """Moments over the cells that cover each window or region. `variance` has ddof=0."""

    n_cells: np.ndarray
    mean: np.ndarray
    variance: np.ndarray

    @classmethod
    def from_sums(cls, n_cells: np.ndarray, total: np.ndarray, squares: np.ndarray) -> Moments:
        weight = compute_reciprocal(n_cells)
        return cls(n_cells, total * weight, np.maximum(squares * weight - (total * weight) ** 2, 0))


class SlidingWindows(NamedTuple):
    """Window n starts at `n * step` on the genome axis. `step` must divide `width`."""

    width: int
    step: int

    def compute_moments(
        self, calls: Calls, residuals: np.ndarray, cells: np.ndarray, start: int, end: int
    ) -> tuple[Moments, np.ndarray]:
        """Return the moments and sampling variance of the windows that start in [start, end).

        `calls` must extend to `end + width`. The sampling variance assumes that a cell's calls are
        independent.
        """
        bins = (calls.position - start) // self.step
        dimensions = (self.width // self.step, (end - start) // self.step)
        deltas = _compute_window_deltas(bins, residuals, calls.bounds, cells, *dimensions)
        n_cells, total, squares, noise = deltas[:-1].cumsum(axis=0).T
        return Moments.from_sums(n_cells, total, squares), noise * compute_reciprocal(n_cells)

    def merge_selected(self, is_selected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Merge the overlapping windows in the mask `is_selected`; return the starts and ends."""
        starts = np.flatnonzero(is_selected) * self.step
        is_run_start = np.diff(starts, prepend=-self.width) >= self.width
        return starts[is_run_start], starts[np.roll(is_run_start, -1)] + self.width


@compile_kernel
def _compute_window_deltas(
    bins: np.ndarray,
    residuals: np.ndarray,
    bounds: np.ndarray,
    cells: np.ndarray,
    span: int,
    n_windows: int,
) -> np.ndarray:
    """Return first differences across windows of the count, sum, sum of squares and noise.

    A cell's residual changes only where a call enters or leaves the window, so the cost is linear
    in the calls, not in cells times windows.
    """
    deltas = np.zeros((n_windows + 1, 4))
    for cell in cells:
        head, tail, end = bounds[cell], bounds[cell], bounds[cell + 1]
        total = squares = covered = value = noise = 0.0
        while tail < end:
            entry_window = bins[np.uint64(min(head, end - 1))] - span + 1
            exit_window = bins[np.uint64(tail)] + 1
            is_entry = (head < end) & (entry_window < exit_window)
            sign, residual = 2.0 * is_entry - 1, residuals[np.uint64(head if is_entry else tail)]
            total, squares = total + sign * residual, squares + sign * residual * residual
            head, tail = head + is_entry, tail + 1 - is_entry
            window = np.uint64(min(max(entry_window if is_entry else exit_window, 0), n_windows))
            new_covered = 1.0 * (head > tail)
            shrinkage = new_covered / (head - tail + 1)
            new_value, new_noise = total * shrinkage, squares * shrinkage * shrinkage
            deltas[window, 0] += new_covered - covered
            deltas[window, 1] += new_value - value
            deltas[window, 2] += new_value * new_value - value * value
            deltas[window, 3] += new_noise - noise
            covered, value, noise = new_covered, new_value, new_noise
    return deltas
