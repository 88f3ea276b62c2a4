"""Doublet detection from simulated doublets (Wolock 2019), for any count assay."""

import numpy as np
from scipy.sparse import csr_matrix

from epiweave.numerics.decomposition import decompose_matrix, estimate_noise_edge
from epiweave.numerics.neighbours import find_nearest_points
from epiweave.numerics.sparse import compute_marginal_sums, compute_reciprocal, scale_matrix
from epiweave.qc.cell_calling import Threshold

MIN_CELLS = 50
MAX_CELLS = 12_000
SIMULATED_PER_CELL = 3
# The density ratio that scores 0.5. At a doublet rate of 10%, half of the cells are doublets where
# simulated doublets are five times as dense as observed cells.
MIDPOINT_DENSITY_RATIO = 5


def compute_doublet_scores(counts: csr_matrix, rng: np.random.Generator) -> np.ndarray:
    """Score each cell from 0 to 1 by the local density ratio of simulated doublets to cells.

    The projection is linear in the counts, so a doublet's coordinates are the sum of its parents'.
    """
    n_cells = counts.shape[0]
    if n_cells < MIN_CELLS or counts.shape[1] < MIN_CELLS:
        return np.full(n_cells, np.nan, np.float32)
    if n_cells > MAX_CELLS:  # the search is quadratic; random chunks preserve densities
        order = rng.permutation(n_cells)
        chunks = np.array_split(order, -(-n_cells // MAX_CELLS))
        scores = np.concatenate([compute_doublet_scores(counts[rows], rng) for rows in chunks])
        return scores[np.argsort(order)]
    cells = _compute_linear_coordinates(counts, rng)
    parents = rng.integers(n_cells, size=(2, SIMULATED_PER_CELL * n_cells))
    combined = np.vstack([cells, cells[parents[0]] + cells[parents[1]]])
    depth = combined[:, 0]
    profiles = combined[:, 1:] * compute_reciprocal(depth)[:, None]
    k = int(np.clip(np.sqrt(n_cells) * (1 + SIMULATED_PER_CELL) / 2, 40, 100))
    # Scale log2 depth so that a doubling equals the median neighbourhood radius.
    radius = np.median(
        find_nearest_points(profiles[: n_cells : n_cells // 200 + 1], profiles, k).distances[:, -1]
    )
    points = np.column_stack([profiles, radius * np.log2(depth + 1)])
    simulated_counts = (
        find_nearest_points(points[:n_cells], points, k + 1).indices[:, 1:] >= n_cells
    ).sum(axis=1)
    density_ratio = (simulated_counts + 1) / (k - simulated_counts + 1) / SIMULATED_PER_CELL
    return (density_ratio / (density_ratio + MIDPOINT_DENSITY_RATIO)).astype(np.float32)


def build_doublet_threshold(max_fraction: float) -> Threshold:
    """Call doublets above a score of 0.5, up to `max_fraction` of a sample's cells."""

    def compute_threshold(scores: np.ndarray) -> float:
        return float(max(0.5, np.quantile(scores, 1 - max_fraction, method="higher")))

    return Threshold("max_doublet_score", "doublet_score", compute_threshold, "doublet")


def _compute_linear_coordinates(counts: csr_matrix, rng: np.random.Generator) -> np.ndarray:
    """Return the depth, then the correspondence analysis components above the noise edge."""
    depth, totals = compute_marginal_sums(counts)
    weighted = scale_matrix(counts, None, compute_reciprocal(np.sqrt(totals + totals.mean() / 2)))
    norms = np.sqrt(compute_marginal_sums(weighted, 2)[0])
    weighted = scale_matrix(weighted, compute_reciprocal(norms), None)
    vectors, eigenvalues, _ = decompose_matrix(weighted, "lsi", 40, rng)
    signal = eigenvalues[1:] - estimate_noise_edge(eigenvalues)
    count = max(int((signal > 0).sum()), 1)
    scale = np.sqrt(np.abs(signal[:count]))
    return np.column_stack([depth, vectors[:, 1 : count + 1] * scale * norms[:, None]])
