"""The `filter` step of ATAC: selection of features, then of the cells that cover them."""

from typing import NamedTuple, NotRequired, ReadOnly, TypedDict

import numpy as np
import pandas as pd

from epiweave.assays.atac.selection import select_features
from epiweave.numerics.row_blocks import RowBlocks
from epiweave.numerics.sparse import build_column_selector, compute_marginal_sums
from epiweave.qc.features.batch_selection import BatchFeatureScorer
from epiweave.qc.features.feature_lists import take_shared_columns
from epiweave.settings import AtacFilterSettings, IntegrationSettings


class AtacFilterStepSettings(TypedDict):
    filter: ReadOnly[AtacFilterSettings]
    filter_cells: ReadOnly[bool]
    integration: NotRequired[ReadOnly[IntegrationSettings]]


class FilteredCounts(NamedTuple):
    """`features` is indexed by input column. `coverage` counts features by accessible cells."""

    matrix: RowBlocks
    cells: pd.DataFrame
    features: pd.DataFrame
    coverage: np.ndarray
    removed: dict[str, int]


def filter_accessibility(
    counts: RowBlocks,
    cells: pd.DataFrame,
    features: pd.DataFrame,
    blacklist: pd.DataFrame | None,
    settings: AtacFilterStepSettings,
) -> FilteredCounts:
    cell_counts = compute_marginal_sums(counts, 0)[1].astype(np.int32)
    scorer = BatchFeatureScorer.from_cells(cells, settings.get("integration"))
    coverage = scorer.compute_min_coverage(counts, cell_counts)
    columns, removed = select_features(
        features,
        coverage,
        len(cells),
        blacklist,
        settings["filter"],
        scorer.score_detection_rates(counts),
    )
    features = features.iloc[columns].assign(n_cells=cell_counts[columns]).set_axis(columns)
    matrix = counts.map(build_column_selector(columns, len(cell_counts)), len(columns)).load()
    cells = cells.assign(
        depth=compute_marginal_sums(take_shared_columns(matrix, features))[0].astype(np.int64),
        n_features=matrix.getnnz(axis=1),
    )
    min_features = settings["filter"]["min_features"] * settings["filter_cells"]
    is_retained = cells["n_features"].to_numpy() >= min_features
    removed["cells with too few features"] = (~is_retained).sum()
    rows = RowBlocks.from_matrix(matrix)[np.flatnonzero(is_retained)]
    return FilteredCounts(rows, cells[is_retained], features, np.bincount(cell_counts), removed)
