"""Metacells from the consensus of resampled graph covers, and their expression."""

import numpy as np
from scipy.sparse import csr_matrix

from epiweave.covariation.correlation import cluster_by_correlation
from epiweave.covariation.graph import to_weighted_graph
from epiweave.covariation.graph_cover import compute_graph_cover
from epiweave.errors import InputError
from epiweave.numerics.grouped_sums import sum_by_group
from epiweave.numerics.neighbours import restrict_neighbours
from epiweave.numerics.parallel import map_ordered, split_into_blocks
from epiweave.numerics.row_blocks import stack_rows
from epiweave.numerics.sparse import compute_marginal_sums, replace_values

RESAMPLE_FRACTION = 0.75
UNSAMPLED = -2
# An edge needs 1 / RELAXATION of the co-clustering of the cell's partner at rank N_PARTNERS.
N_PARTNERS, RELAXATION = 120, 2
# Footprints are scaled to the median metacell depth, capped at this, and get a pseudocount.
MAX_FOOTPRINT_DEPTH, PSEUDOCOUNT = 1_000, 0.1
N_ORDERING_GENES = 10


def find_metacells(
    links: np.ndarray, min_size: int, n_resamples: int, rng: np.random.Generator
) -> np.ndarray:
    """Return each cell's 0-based metacell, or -1.

    `min_size` is capped at a quarter of the cell count.
    """
    min_size, degree = min(min_size, len(links) // 4), round((links >= 0).sum() / len(links))

    def cover_resample(resample_rng: np.random.Generator) -> np.ndarray:
        cells = np.sort(
            resample_rng.permutation(len(links))[: round(RESAMPLE_FRACTION * len(links))]
        )
        sampled_links = restrict_neighbours(links[cells], cells, len(links), degree)
        groups = np.full(len(links), UNSAMPLED, np.int32)
        groups[cells] = compute_graph_cover(
            to_weighted_graph(sampled_links, (sampled_links >= 0).sum(axis=1)),
            min_size,
            resample_rng,
        )
        return groups

    covers = np.column_stack(list(map_ordered(cover_resample, rng.spawn(n_resamples))))
    groups = compute_graph_cover(build_coclustering_graph(covers), min_size, rng, dissolve=True)
    if groups.max() < 0:
        cause = f"no cell has the {min_size} neighbours required to seed a metacell"
        raise InputError("Setting covariation", cause, "Lower metacell_size or raise n_neighbours")
    return groups


def build_coclustering_graph(covers: np.ndarray, n_partners: int = N_PARTNERS) -> csr_matrix:
    """Link cells by the fraction of their common resamples in which they co-cluster."""
    offsets = np.append(0, (covers.max(axis=0).clip(min=-1) + 1).cumsum())
    membership_matrix = build_membership_matrix(np.where(covers >= 0, covers + offsets[:-1], -1))
    by_group, sampled = membership_matrix.T.tocsr(), np.packbits(covers != UNSAMPLED, axis=1)

    def link_block(rows: slice) -> csr_matrix:
        coclustering = membership_matrix[rows] @ by_group
        for row, cell in enumerate(range(rows.start, rows.stop)):
            span = slice(*coclustering.indptr[row : row + 2])
            partner_cells, fractions = coclustering.indices[span], coclustering.data[span]
            fractions *= (partner_cells != cell) / np.bitwise_count(
                sampled[cell] & sampled[partner_cells]
            ).sum(1)
            if len(fractions) > n_partners:
                fractions *= RELAXATION * fractions > np.sort(fractions)[-n_partners - 1]
        coclustering.eliminate_zeros()
        return coclustering

    graph = stack_rows(map_ordered(link_block, split_into_blocks(len(covers), 1_000)))
    return graph.maximum(graph.T).tocsr()


def build_membership_matrix(groups: np.ndarray) -> csr_matrix:
    """Build a cells x groups indicator matrix from one or more columns of group indices."""
    groups = groups.reshape(len(groups), -1)
    group_indices, indptr = groups[groups >= 0], np.append(0, (groups >= 0).sum(axis=1).cumsum())
    arrays = (np.ones(len(group_indices), np.float32), group_indices, indptr)
    return csr_matrix(arrays, shape=(len(groups), max(groups.max() + 1, 1)))


def compute_footprints(counts: csr_matrix, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return metacells x genes fold changes over the median metacell, and detection rates."""
    n_cells = np.bincount(groups + 1)[1:, None]
    log_counts = replace_values(counts, np.log1p(counts.data, dtype=np.float32))
    detected, mean_logs = (
        sum_by_group(log_counts, groups, len(n_cells), n) / n_cells for n in (0, 1)
    )
    mean_depths = np.bincount(groups + 1, compute_marginal_sums(counts)[0])[1:, None] / n_cells
    expression = (
        np.expm1(mean_logs) * (min(MAX_FOOTPRINT_DEPTH, np.median(mean_depths)) / mean_depths)
        + PSEUDOCOUNT
    )
    return (expression / np.median(expression, axis=0)).astype(np.float32), detected.astype(
        np.float32
    )


def order_metacells(fold_changes: np.ndarray) -> np.ndarray:
    """Order metacells by hierarchical clustering on their most enriched genes."""
    if len(fold_changes) < 3:
        return np.arange(len(fold_changes))
    enriched = np.unique(np.argsort(-fold_changes, axis=1)[:, :N_ORDERING_GENES])
    with np.errstate(invalid="ignore"):
        return cluster_by_correlation(
            np.nan_to_num(np.corrcoef(np.log2(fold_changes[:, enriched])))
        )[0]
