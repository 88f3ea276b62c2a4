"""The features that change along each path from the root to a fate."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.assays.protocol import Assay
from epiweave.assays.values import compute_linear_values, compute_size_factors, get_value_scale
from epiweave.differential.batches import compare_within_batches
from epiweave.differential.comparison import resolve_test_name
from epiweave.differential.statistics import adjust_p_values, build_result_table
from epiweave.numerics.sparse import compute_reciprocal, replace_values
from epiweave.qc.features.feature_lists import mask_unmeasured
from epiweave.settings import MarkersSettings

MIN_PATH_CELLS = 9
TOP_FEATURE_COUNT = 12
COLUMNS = ["path", "feature", "pattern", "effect", "adjusted_p", "nearest_gene", "gene_distance"]
COLUMNS += ["score", "p"]


def iterate_paths(data: AnnData) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each fate and the rows of the cells on its path, in pseudotime order."""
    order = np.argsort(data.obs["pseudotime"].to_numpy(), kind="stable")
    for fate, is_on_path in data.uns["trajectory"]["paths"].items():
        branches = is_on_path.index[is_on_path]
        yield fate, order[data.obs["branch"].isin(branches).to_numpy()[order]]


def find_dynamic_features(data: AnnData, assay: Assay, thresholds: MarkersSettings) -> pd.DataFrame:
    """Return each path's significant features, by descending absolute score.

    `data.X` must hold the values that marker tests use.
    """
    tables = []
    for fate, rows in iterate_paths(data):
        table = _compare_thirds(data, assay, rows).assign(path=fate, feature=data.var_names)
        is_significant = (table["adjusted_p"] < thresholds["max_adjusted_p"]) & (
            table["effect"].abs() >= thresholds["min_effect"]
        )
        tables.append(
            table[is_significant].sort_values("score", key=abs, ascending=False, kind="stable")
        )
    gene_annotation = data.var.reindex(columns=["nearest_gene", "gene_distance"])
    changes = pd.concat(tables).join(
        gene_annotation.astype({"gene_distance": "Int64"}), on="feature"
    )
    return changes[COLUMNS].reset_index(drop=True)


def extract_top_feature_values(data: AnnData, changes: pd.DataFrame) -> AnnData:
    """Return normalised values of the top features per path and pattern; NaN if unobserved."""
    top_features = changes.groupby(["path", "pattern"], sort=False).head(TOP_FEATURE_COUNT)
    subset = data[:, top_features["feature"].unique()].copy()
    values = (
        compute_linear_values(subset).toarray()
        * compute_reciprocal(compute_size_factors(data))[:, None]
    )
    values = mask_unmeasured(values, subset.obs, subset.var)
    if get_value_scale(data) == "levels":
        values[replace_values(subset.X, np.ones(subset.X.nnz, bool)).toarray() == 0] = np.nan
    counts = pd.crosstab(changes["path"], changes["pattern"]).rename_axis(columns=None)
    uns = {"leading": top_features.reset_index(drop=True), "counts": counts}
    return AnnData(values.astype(np.float32), subset.obs[[]], subset.var[[]], uns)


def _compare_thirds(data: AnnData, assay: Assay, rows: np.ndarray) -> pd.DataFrame:
    """Test the last third against the first, and the middle against both; keep the stronger."""
    thirds = np.arange(len(rows)) * 3 // len(rows)
    if len(rows) < MIN_PATH_CELLS:
        thirds[:] = 0  # a single group gives p = 1
    is_outer, test = thirds != 1, resolve_test_name(data, assay, "auto")
    trend = _compare_rows(data, rows[is_outer], thirds[is_outer] == 2, test)
    transient = _compare_rows(data, rows, ~is_outer, test)
    is_transient = transient["score"].abs() > trend["score"].abs()
    table = trend.mask(is_transient, transient, axis=0)
    p = np.minimum(2 * table["p"].to_numpy(), 1)
    pattern_names = np.array(assay.change_patterns)
    pattern = pattern_names[is_transient.to_numpy(int), (table["score"] > 0).to_numpy(int)]
    return table.assign(p=p, adjusted_p=adjust_p_values(p), pattern=pattern)


def _compare_rows(
    data: AnnData, rows: np.ndarray, is_target: np.ndarray, test: str
) -> pd.DataFrame:
    subset = AnnData(data.X[rows], data.obs.iloc[rows], data.var, data.uns)
    single_batch = np.zeros(len(rows), int)
    return build_result_table(
        compare_within_batches(subset, is_target.astype(int), single_batch, test), -1
    )
