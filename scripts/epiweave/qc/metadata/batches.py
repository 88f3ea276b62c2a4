"""Batch labels, and whether groups of cells can be compared within batches."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from epiweave.errors import InputError
from epiweave.numerics.sparse import compute_reciprocal
from epiweave.qc.metadata.columns import select_grouping, to_string_labels
from epiweave.settings import IntegrationSettings

UNLABELLED = "no batch given"
MIN_MEDIAN_BATCH_SIZE = 5
# Below this fraction of the pooled precision, a within-batch comparison depends on too few cells.
MIN_BATCH_OVERLAP = 0.2


def get_batch_labels(cells: pd.DataFrame, column: str) -> pd.Series:
    """Return each cell's batch label. Cells with a missing value form one extra batch."""
    values = select_grouping(cells, column, "integration.batch")
    return to_string_labels(values).mask(values.isna(), UNLABELLED).astype("category")


def encode_batches(cells: pd.DataFrame, integration: IntegrationSettings | None) -> np.ndarray:
    """Return 0-based batch codes. Without `integration`, all cells are in batch 0."""
    if not integration:
        return np.zeros(len(cells), np.intp)
    return pd.factorize(get_batch_labels(cells, integration["batch"]))[0]


def get_batch_group_codes(
    batch_names: pd.Series, batch_groups: Sequence[Sequence[str]]
) -> np.ndarray:
    """Return each cell's index in `batch_groups`, or 0 where its batch is not listed."""
    codes = np.zeros(len(batch_names), np.intp)
    for index, names in enumerate(batch_groups):
        codes[batch_names.isin(names).to_numpy()] = index
    return codes


def group_rows_by_batch(codes: np.ndarray) -> list[np.ndarray]:
    return list(pd.Series(codes).groupby(codes).indices.values())


def validate_batch_column(cells: pd.DataFrame, integration: IntegrationSettings | None) -> None:
    """Reject a column of identifiers or measurements. A few small batches are accepted."""
    codes = encode_batches(cells, integration)
    batch_sizes = np.bincount(codes)
    if (
        integration
        and len(batch_sizes) > 1
        and np.median(batch_sizes[codes]) < MIN_MEDIAN_BATCH_SIZE
    ):
        cause = (
            f"{integration['batch']!r} has {len(batch_sizes):,} values among {len(cells):,} cells"
        )
        hint = "Use a categorical column with many cells per value, such as sample"
        raise InputError("Setting integration.batch", cause, hint)


def count_groups_by_batch(groups: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the groups-by-batches contingency table of cell counts."""
    counts = np.zeros((int(groups.max()) + 1, codes.max() + 1))
    np.add.at(counts, (groups.astype(np.intp), codes), 1)
    return counts


def compute_batch_precisions(counts: np.ndarray) -> np.ndarray:
    """Return the inverse variance of each group-versus-rest mean difference, per batch."""
    return counts * (1 - counts * compute_reciprocal(counts.sum(axis=0)))


def are_comparable_within_batches(counts: np.ndarray) -> np.ndarray:
    """Return whether each group shares batches with enough of the other cells."""
    pooled = compute_batch_precisions(counts.sum(axis=1, keepdims=True))[:, 0]
    return compute_batch_precisions(counts).sum(axis=1) > MIN_BATCH_OVERLAP * pooled


def store_batch_groups(batch_groups: Sequence[Sequence[str]]) -> dict[str, pd.DataFrame]:
    """Return the `uns` entry that `load_batch_groups` reads, if there are groups."""
    rows = [(name, index) for index, names in enumerate(batch_groups) for name in names]
    return {"batch_groups": pd.DataFrame(rows, columns=["batch", "group"])} if rows else {}


def load_batch_groups(uns: Mapping[str, Any]) -> list[list[str]]:
    if "batch_groups" not in uns:
        return []
    return [list(names) for _, names in uns["batch_groups"].groupby("group")["batch"]]
