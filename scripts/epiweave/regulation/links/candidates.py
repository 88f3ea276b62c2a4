"""Candidate pairs, and for each a decoy: a distant peak of matched accessibility."""

import numpy as np

from epiweave.genome.contigs import Contigs

# A decoy is sampled within this many ranks of the peak, ranked by number of accessible cells.
MAX_RANK_DISTANCE = 100
MAX_SAMPLING_ATTEMPTS = 20


def find_pairs_within(
    anchors: np.ndarray, centres: np.ndarray, max_distance: int, contigs: Contigs
) -> tuple[np.ndarray, np.ndarray]:
    """Return anchor and centre indices within `max_distance` on a contig, sorted by anchor."""
    order, contig = np.argsort(centres, kind="stable"), contigs.map_from_axis(anchors)[0]
    first = np.searchsorted(
        centres[order], np.maximum(anchors - max_distance, contigs.offsets[contig])
    )
    ends = np.minimum(anchors + max_distance + 1, contigs.offsets[contig + 1])
    counts = np.searchsorted(centres[order], ends) - first
    sorted_indices = np.arange(counts.sum()) + np.repeat(first - (counts.cumsum() - counts), counts)
    return np.repeat(np.arange(len(anchors)), counts), order[sorted_indices]


def sample_decoy_peaks(
    anchors: np.ndarray,
    peaks: np.ndarray,
    centres: np.ndarray,
    n_cells: np.ndarray,
    max_distance: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Sample a decoy for each pair of an anchor position and a peak index.

    A decoy that is still within `max_distance` after all attempts only makes the test conservative.
    """
    order = np.lexsort((rng.random(len(n_cells)), n_cells))
    ranks, width = np.argsort(order), min(2 * MAX_RANK_DISTANCE + 1, len(order))
    decoy_peaks, pending = peaks.copy(), np.arange(len(peaks))
    for _ in range(MAX_SAMPLING_ATTEMPTS):
        min_ranks = np.clip(ranks[peaks[pending]] - MAX_RANK_DISTANCE, 0, len(order) - width)
        decoy_peaks[pending] = order[min_ranks + rng.integers(0, max(width, 1), len(pending))]
        pending = pending[np.abs(centres[decoy_peaks[pending]] - anchors[pending]) <= max_distance]
    return decoy_peaks
