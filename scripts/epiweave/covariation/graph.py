"""The balanced kNN graph.

It is stored as `links`: each cell's target indices, most similar first, padded with -1.
"""

import numpy as np
from anndata import AnnData
from scipy.sparse import csr_matrix

from epiweave.covariation.downsampling import compute_feature_values
from epiweave.numerics.parallel import map_ordered, split_into_blocks
from epiweave.numerics.sparse import compute_reciprocal, replace_values

# Multiples of k: the number of candidates that each cell ranks, and its maximum in-degree.
CANDIDATE_FACTOR, IN_DEGREE_FACTOR = 10, 3
_BLOCK_SIMILARITIES = 1 << 23


def build_programme_graph(programme: AnnData, k: int, rng: np.random.Generator) -> AnnData:
    """Return a cells x feature genes AnnData with the graph as links and as a matrix."""
    is_feature, is_kept = programme.var["is_feature"], programme.var["is_kept"].to_numpy()
    values = compute_feature_values(programme.X[:, is_kept], rng)[:, is_feature.to_numpy()[is_kept]]
    links = build_correlation_links(values.toarray(), k)
    graphs = {"obsm": {"links": links}, "obsp": {"balanced": to_weighted_graph(links, k)}}
    return AnnData(obs=programme.obs, var=programme.var[is_feature], **graphs)


def build_correlation_links(values: np.ndarray, k: int) -> np.ndarray:
    """Link cells by their correlation over features. A constant cell has no links."""
    centred = values - values.mean(axis=1, keepdims=True)
    usable = np.flatnonzero(np.ptp(values, axis=1) > 0)
    unit_rows = centred[usable] / np.linalg.norm(centred[usable], axis=1, keepdims=True)
    usable_links = balance_links(
        _find_top_correlated(unit_rows, min(CANDIDATE_FACTOR * k, len(unit_rows))), k
    )
    links = np.full((len(values), k), -1, np.int32)
    links[usable] = np.append(usable, -1)[usable_links]
    return links


def balance_links(candidates: np.ndarray, k: int) -> np.ndarray:
    """Keep the edges with the smallest product of mutual ranks.

    Each row of `candidates` is sorted by similarity, and starts with the cell itself.
    """
    neighbours = np.ascontiguousarray(candidates[:, 1:])
    del candidates
    ranks = _build_csr_graph(
        neighbours, np.tile(np.arange(2, neighbours.shape[1] + 2, dtype=np.int32), len(neighbours))
    )
    products = ranks.multiply(ranks.T).tocsr()
    del ranks, neighbours
    products.data[products.data > CANDIDATE_FACTOR * k**2] = 0
    products.eliminate_zeros()
    # The products are symmetric, so a row lists a cell's incoming edges as well.
    sources = _select_smallest_per_row(products, IN_DEGREE_FACTOR * k)
    is_allowed = to_weighted_graph(sources, sources.shape[1]).T.astype(bool)
    return _select_smallest_per_row(products.multiply(is_allowed).tocsr(), k)


def to_weighted_graph(links: np.ndarray, degree: int | np.ndarray) -> csr_matrix:
    """Convert links to a matrix in which a cell's j-th edge has weight 1 - (j - 1) / degree."""
    is_linked = links >= 0
    step = compute_reciprocal(np.reshape(degree, (-1, 1))).astype(np.float32)
    weights = np.broadcast_to(1 - np.arange(links.shape[1], dtype=np.float32) * step, links.shape)
    indptr = np.append(0, is_linked.sum(axis=1).cumsum())
    return csr_matrix((weights[is_linked], links[is_linked], indptr), shape=(len(links),) * 2)


def to_transition_matrix(links: np.ndarray) -> csr_matrix:
    """Convert links to a row-stochastic matrix, uniform over each cell's links."""
    graph, degrees = to_weighted_graph(links, links.shape[1]), (links >= 0).sum(axis=1)
    return replace_values(graph, np.repeat(compute_reciprocal(degrees), degrees).astype(np.float32))


def _find_top_correlated(unit_rows: np.ndarray, count: int) -> np.ndarray:
    candidates, negated_transpose = (
        np.empty((len(unit_rows), count), np.int32),
        np.ascontiguousarray(-unit_rows.T),
    )

    def search_block(rows: slice) -> None:
        dissimilarity = unit_rows[rows] @ negated_transpose
        np.fill_diagonal(dissimilarity[:, rows], -2)
        top_indices = np.argpartition(dissimilarity, count - 1, axis=1)[:, :count]
        order = np.argsort(np.take_along_axis(dissimilarity, top_indices, 1), axis=1)
        candidates[rows] = np.take_along_axis(top_indices, order, 1)

    list(
        map_ordered(
            search_block,
            split_into_blocks(len(unit_rows), _BLOCK_SIMILARITIES // len(unit_rows) + 1),
        )
    )
    return candidates


def _build_csr_graph(targets: np.ndarray, values: np.ndarray) -> csr_matrix:
    """Build the CSR matrix without copying: these arrays are the largest in the job."""
    indptr = np.arange(len(targets) + 1) * targets.shape[1]
    return csr_matrix((values, targets.ravel(), indptr), shape=(len(targets),) * 2)


def _select_smallest_per_row(graph: csr_matrix, count: int) -> np.ndarray:
    """Return the columns of each row's `count` smallest entries; ties go to the lower one."""
    links = np.full((graph.shape[0], count), -1, np.int32)
    for row in range(len(links)):
        span = slice(*graph.indptr[row : row + 2])
        keys = np.sort(graph.data[span].astype(np.int64) << 32 | graph.indices[span])[:count]
        links[row, : len(keys)] = keys & 0xFFFFFFFF
    return links
