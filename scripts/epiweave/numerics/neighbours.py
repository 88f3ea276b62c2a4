"""Nearest-neighbour search, and the coarse k-means partition that accelerates it."""

from typing import NamedTuple

import numpy as np

from epiweave.numerics.grouped_sums import compute_centroids, renumber_labels
from epiweave.numerics.kernels import compile_kernel
from epiweave.numerics.parallel import map_ordered, split_into_blocks

MAX_EXACT_SEARCH_CELLS = 20_000
CELLS_PER_REGION = 400
CANDIDATE_COUNT = 10_000
_DISTANCE_BLOCK_SIZE = 1 << 21


class Neighbours(NamedTuple):
    """Cells x neighbours arrays, sorted by ascending distance."""

    indices: np.ndarray
    distances: np.ndarray


def find_nearest_points(queries: np.ndarray, points: np.ndarray, k: int) -> Neighbours:
    """Find the `k` points nearest to each query, by Euclidean distance."""
    centre = points.mean(axis=0)
    queries, points = ((array - centre).astype(np.float32) for array in (queries, points))
    half_squared_norms, k = np.square(points).sum(axis=1) / 2, min(k, len(points))
    transposed = np.ascontiguousarray(points.T)

    def search_block(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        return _select_smallest_scores(queries[rows] @ transposed, half_squared_norms, k)

    spans = split_into_blocks(len(queries), max(_DISTANCE_BLOCK_SIZE // len(points), 16))
    indices, scores = map(np.concatenate, zip(*map_ordered(search_block, spans), strict=True))
    squared_distances = 2 * scores + np.square(queries).sum(axis=1, keepdims=True)
    return Neighbours(indices, np.sqrt(np.maximum(squared_distances, 0)))


def find_cell_neighbours(coordinates: np.ndarray, k: int) -> Neighbours:
    """Find each cell's `k` nearest neighbours, excluding the cell itself.

    The search is approximate above `MAX_EXACT_SEARCH_CELLS` cells.
    """
    if len(coordinates) > MAX_EXACT_SEARCH_CELLS:
        indices, distances = _find_nearest_by_region(coordinates, k + 1)
    else:
        indices, distances = find_nearest_points(coordinates, coordinates, k + 1)
    is_self = indices == np.arange(len(indices))[:, None]
    is_self[~is_self.any(axis=1), -1] = True  # duplicates can displace the cell itself
    return Neighbours(
        *(array[~is_self].reshape(len(indices), -1) for array in (indices, distances))
    )


def restrict_neighbours(
    indices: np.ndarray, sampled_rows: np.ndarray, n_cells: int, k: int
) -> np.ndarray:
    """Return the first `k` neighbours that are in `sampled_rows`, as indices into it.

    Shorter lists are padded with -1.
    """
    index_map = np.full(n_cells + 1, -1, np.int32)
    index_map[sampled_rows] = np.arange(len(sampled_rows))
    mapped = index_map[indices]
    return np.take_along_axis(mapped, np.argsort(mapped < 0, axis=1, kind="stable")[:, :k], 1)


def compute_coarse_partition(
    coordinates: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Partition cells into at most `count` groups by ten k-means iterations on a subsample."""
    sample = coordinates[rng.permutation(len(coordinates))[: max(100 * count, 2_000)]]
    centres = sample[: max(count, 1)].astype(np.float32)
    for _ in range(10):
        centres = compute_centroids(
            sample, renumber_labels(_assign_to_centres(sample, centres))
        ).astype(np.float32)
    return renumber_labels(find_nearest_points(coordinates, centres, 1).indices[:, 0])


def _assign_to_centres(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    half_squared_norms = np.square(centres).sum(axis=1) / 2
    spans = split_into_blocks(len(points), max(_DISTANCE_BLOCK_SIZE // len(centres), 16))
    block_labels = map_ordered(
        lambda rows: (points[rows] @ centres.T - half_squared_norms).argmax(axis=1), spans
    )
    return np.concatenate(list(block_labels))


def _find_nearest_by_region(coordinates: np.ndarray, k: int) -> Neighbours:
    """Search only the regions nearest to each cell's region, so that run time is linear."""
    regions = compute_coarse_partition(
        coordinates, len(coordinates) // CELLS_PER_REGION, np.random.default_rng(0)
    )
    sizes, order = np.bincount(regions), np.argsort(regions, kind="stable")
    members = np.split(order, sizes.cumsum()[:-1])
    centres = compute_centroids(coordinates, regions)

    def search_region(region: int) -> tuple[np.ndarray, np.ndarray]:
        by_distance = np.argsort(np.linalg.norm(centres - centres[region], axis=1), kind="stable")
        count = np.searchsorted(sizes[by_distance].cumsum(), CANDIDATE_COUNT) + 1
        candidates = np.concatenate(
            [members[nearby_region] for nearby_region in by_distance[:count]]
        )
        neighbours = find_nearest_points(coordinates[members[region]], coordinates[candidates], k)
        return candidates[neighbours.indices].astype(np.int32), neighbours.distances

    results = zip(*map_ordered(search_region, range(len(sizes))), strict=True)
    return Neighbours(*(np.concatenate(arrays)[np.argsort(order)] for arrays in results))


@compile_kernel
def _select_smallest_scores(
    products: np.ndarray, half_squared_norms: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    indices = np.zeros((len(products), k), np.int32)
    scores = np.full((len(products), k), np.inf, np.float32)
    for query in range(len(products)):
        max_score = np.float32(np.inf)
        for point in range(len(half_squared_norms)):
            score = half_squared_norms[point] - products[query, point]
            if score < max_score:
                rank = k - 1
                while rank and scores[query, rank - 1] > score:
                    scores[query, rank] = scores[query, rank - 1]
                    indices[query, rank] = indices[query, rank - 1]
                    rank -= 1
                scores[query, rank], indices[query, rank] = score, point
                max_score = scores[query, k - 1]
    return indices, scores
