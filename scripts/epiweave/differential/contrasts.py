"""User-defined two-group contrasts, tested in all cells and within each cluster."""

import logging

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.assays.protocol import Assay
from epiweave.differential.comparison import compare_groups, resolve_test_name
from epiweave.differential.feature_blocks import FeatureBlock, split_feature_blocks
from epiweave.differential.pseudobulk import (
    MIN_PSEUDOBULK_CELLS,
    has_replicates,
    run_pseudobulk_test,
)
from epiweave.differential.statistics import adjust_p_values, build_result_table
from epiweave.numerics.sparse import compute_marginal_sums
from epiweave.qc.metadata.contrast_groups import assign_contrast_groups, encode_replicates
from epiweave.settings import ContrastSettings

log = logging.getLogger(__name__)

ALL_CELLS = "all"
MIN_DETECTIONS = 3
COLUMNS = ["cluster", "feature", "effect", "adjusted_p", "nearest_gene", "score", "p", "test"]
COLUMNS += ["feature_id"]


def compute_contrast_table(
    data: AnnData, assay: Assay, name: str, contrast: ContrastSettings, test: str
) -> pd.DataFrame:
    """Return all tested features per cluster, by descending absolute score.

    A positive effect means higher in group `a`. If the contrast has replicates, a cluster with too
    few is skipped; it never falls back to a cell-level test.
    """
    sides = assign_contrast_groups(data.obs, name, contrast)
    replicates = encode_replicates(data.obs, name, contrast)
    is_replicated = has_replicates(sides, replicates)
    cell_test = resolve_test_name(data, assay, "auto" if test == "logistic" else test)
    clusters = data.obs["cluster"].cat
    blocks = list(split_feature_blocks(data))
    tables = []
    for code, cluster in enumerate([ALL_CELLS, *clusters.categories], -1):
        cluster_sides = np.where((clusters.codes == code) | (code < 0), sides, -1)
        results = [
            _test_block(block, cluster_sides, replicates, None if is_replicated else cell_test)
            for block in blocks
        ]
        if tested := [result for result in results if result is not None]:
            tables.append(_annotate_results(pd.concat(tested), data.var).assign(cluster=cluster))
        else:
            log.info("skipping cluster %s: too few cells or replicates in one group", cluster)
    return pd.concat(tables or [pd.DataFrame()], ignore_index=True).reindex(columns=COLUMNS)


def _test_block(
    block: FeatureBlock, sides: np.ndarray, replicates: np.ndarray, cell_test: str | None
) -> pd.DataFrame | None:
    """Compare replicates unless `cell_test` is given. Return None if a side is too small."""
    sides, replicates = sides[block.rows], replicates[block.rows]
    if cell_test is None and has_replicates(sides, replicates):
        table = run_pseudobulk_test(block.data, sides, replicates)
    elif cell_test and min((sides == 0).sum(), (sides == 1).sum()) >= MIN_PSEUDOBULK_CELLS:
        table = _run_cell_level_test(block.data, sides, cell_test)
    else:
        return None
    table = table[table.index < len(block.columns)]
    return table.set_axis(block.columns[table.index])


def _run_cell_level_test(data: AnnData, sides: np.ndarray, test: str) -> pd.DataFrame:
    rows = sides >= 0
    cells = AnnData(data.X[rows], data.obs[rows], uns=data.uns)
    table = build_result_table(compare_groups(cells, sides[rows], test), 0)
    return table[compute_marginal_sums(cells.X, 0)[1] >= MIN_DETECTIONS].assign(test=test)


def _annotate_results(results: pd.DataFrame, features: pd.DataFrame) -> pd.DataFrame:
    """Add feature names and adjusted p-values to `results`, indexed by feature position."""
    table = results.sort_values("score", key=np.abs, ascending=False, kind="stable")
    tested = (
        features.filter(["nearest_gene", "feature_id"])
        .iloc[table.index]
        .reset_index(names="feature")
    )
    table = table.assign(adjusted_p=adjust_p_values(table["p"].to_numpy()))
    return table.reset_index(drop=True).join(tested)
