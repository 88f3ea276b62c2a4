"""Each call's residual from the smoothed mean of all cells (Kremer 2024)."""

import numpy as np

from epiweave.assays.methylation.calls.store import Calls, CallStore
from epiweave.numerics.kernels import compile_float_kernel, compile_kernel

SMOOTHING_RADIUS = 500
_TRICUBE = (1 - (np.arange(SMOOTHING_RADIUS) / SMOOTHING_RADIUS) ** 3) ** 3


def read_residuals(store: CallStore, start: int, end: int) -> tuple[Calls, np.ndarray]:
    """Read the calls in [start, end), padded by `SMOOTHING_RADIUS`, and their residuals.

    The residuals are valid only within [start, end).
    """
    calls = store.read(start - SMOOTHING_RADIUS, end + SMOOTHING_RADIUS)
    sites, site_of_call = _factorize_positions(
        calls.position, start - SMOOTHING_RADIUS, end + SMOOTHING_RADIUS
    )
    return calls, _compute_residuals(calls.methylated, calls.covered, sites, site_of_call)


@compile_kernel
def _factorize_positions(
    positions: np.ndarray, start: int, end: int
) -> tuple[np.ndarray, np.ndarray]:
    """Compute `np.unique(positions - start, return_inverse=True)` with a bitset, not a sort."""
    words, one = np.zeros(((end - start) >> 6) + 1, np.uint64), np.uint64(1)
    for position in positions:
        words[np.uint64(position - start) >> 6] |= one << np.uint64((position - start) & 63)
    cumulative_counts = np.zeros(len(words) + 1, np.int32)
    for word in range(len(words)):
        cumulative_counts[word + 1] = cumulative_counts[word] + _count_bits(words[word])
    sites, site_indices = (
        np.empty(cumulative_counts[-1], np.int32),
        np.empty(len(positions), np.uint32),
    )
    for call in range(len(positions)):
        offset = positions[call] - start
        word_index, lower_bits = np.uint64(offset) >> 6, (one << np.uint64(offset & 63)) - one
        site_indices[call] = cumulative_counts[word_index] + _count_bits(
            words[word_index] & lower_bits
        )
        sites[site_indices[call]] = offset
    return sites, site_indices


@compile_kernel
def _count_bits(word: np.uint64) -> int:
    """Count the set bits. LLVM compiles this loop to one popcount instruction."""
    count = 0
    while word:
        word &= word - np.uint64(1)
        count += 1
    return count


@compile_float_kernel
def _compute_residuals(
    methylated: np.ndarray, covered: np.ndarray, sites: np.ndarray, site_of_call: np.ndarray
) -> np.ndarray:
    levels = methylated.astype(np.float32) / covered
    means, n_cells = np.zeros(len(sites)), np.zeros(len(sites), np.int32)
    for call in range(len(levels)):
        means[site_of_call[call]] += levels[call]
        n_cells[site_of_call[call]] += 1
    means /= n_cells
    smoothed, first, last = np.empty(len(sites), np.float32), 0, 0
    for site in range(len(sites)):
        while sites[first] <= sites[site] - SMOOTHING_RADIUS:
            first += 1
        while last < len(sites) and sites[last] < sites[site] + SMOOTHING_RADIUS:
            last += 1
        total = total_weight = 0.0
        for neighbour in range(np.uint64(first), np.uint64(last)):
            weight = _TRICUBE[np.uint64(abs(sites[neighbour] - sites[site]))]
            total, total_weight = total + weight * means[neighbour], total_weight + weight
        smoothed[site] = total / total_weight
    for call in range(len(levels)):
        levels[call] -= smoothed[site_of_call[call]]
    return levels
