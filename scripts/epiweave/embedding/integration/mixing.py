"""Integration metrics: batch mixing, label purity and neighbourhood preservation."""

import numpy as np

from epiweave.numerics.neighbours import find_cell_neighbours
from epiweave.qc.metadata.batches import count_groups_by_batch, group_rows_by_batch

NEIGHBOUR_COUNT = 15
EXTENDED_NEIGHBOUR_COUNT = 3 * NEIGHBOUR_COUNT


def compute_batch_mixing(
    coordinates: np.ndarray, batches: np.ndarray, types: np.ndarray | None = None
) -> float:
    """Return the fraction of neighbours from other batches, relative to random mixing.

    With `types`, the expectation is computed within each cell type, so batch-specific types are not
    penalised.
    """
    types = np.zeros(len(batches), int) if types is None else types
    counts = count_groups_by_batch(types, batches)
    expected_fractions = 1 - (counts[types, batches] - 1) / np.maximum(
        counts.sum(axis=1)[types] - 1, 1
    )
    return (1 - compute_neighbour_purity(coordinates, batches)) / max(
        expected_fractions.mean(), 1e-9
    )


def compute_neighbour_purity(coordinates: np.ndarray, labels: np.ndarray) -> float:
    """Return the fraction of neighbours that have the same label as the cell."""
    neighbours = find_cell_neighbours(coordinates, NEIGHBOUR_COUNT).indices
    return float((labels[neighbours] == labels[:, None]).mean())


def compute_neighbour_preservation(
    before: np.ndarray, after: np.ndarray, batches: np.ndarray
) -> float:
    """Return the fraction of within-batch neighbours that are preserved by integration.

    A neighbour in `before` must be among the `EXTENDED_NEIGHBOUR_COUNT` nearest in `after`.
    """
    fractions = []
    for rows in (
        rows for rows in group_rows_by_batch(batches) if len(rows) > 2 * EXTENDED_NEIGHBOUR_COUNT
    ):
        neighbours_before = find_cell_neighbours(before[rows], NEIGHBOUR_COUNT).indices
        neighbours_after = find_cell_neighbours(after[rows], EXTENDED_NEIGHBOUR_COUNT).indices
        fractions.append(
            (neighbours_before[:, :, None] == neighbours_after[:, None, :]).any(axis=2).mean(axis=1)
        )
    return float(np.concatenate(fractions).mean()) if fractions else np.nan
