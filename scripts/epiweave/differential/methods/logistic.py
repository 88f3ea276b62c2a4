"""Ranking by logistic regression, as in epiScanpy (Danese 2021). It gives no p-values."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from epiweave.assays.values import compute_log_values
from epiweave.differential.methods.measurements import compute_log_fold_changes
from epiweave.differential.methods.moderated_t import run_moderated_t_test
from epiweave.differential.statistics import DifferentialResult
from epiweave.numerics.sparse import normalise_rows

CANDIDATES_PER_GROUP = 500
MAX_CELLS_PER_GROUP = 300


def rank_by_logistic_regression(
    data: AnnData, groups: np.ndarray, n_groups: int
) -> DifferentialResult:
    """Score features by their coefficients in a multinomial model with a depth covariate.

    The model is fitted to a subsample of each group, on each group's features of highest t
    statistic.
    """
    from sklearn.linear_model import LogisticRegression

    rows = _subsample_groups(groups)
    sample = data[rows].copy()
    t = run_moderated_t_test(sample, groups[rows], n_groups).score
    candidates = np.unique(np.argsort(-t, axis=1, kind="stable")[:, :CANDIDATES_PER_GROUP])
    depth = np.log1p(np.diff(sample.X.indptr), dtype=np.float32)
    predictors = [
        normalise_rows(compute_log_values(sample)[:, candidates]),
        sparse.csr_matrix(depth[:, None] - depth.mean()),
    ]
    model = LogisticRegression(max_iter=200).fit(sparse.hstack(predictors, "csr"), groups[rows])
    score = np.zeros_like(t)
    score[:, candidates] = model.coef_[:, :-1] * (np.array([[-1], [1]]) if n_groups == 2 else 1)
    return DifferentialResult(compute_log_fold_changes(data, groups, n_groups), score, None)


def _subsample_groups(groups: np.ndarray) -> np.ndarray:
    """Select evenly spaced rows, so that no seed is needed and every sample contributes."""
    members = pd.Series(groups).groupby(groups).indices.values()
    return np.sort(
        np.concatenate([rows[:: -(-len(rows) // MAX_CELLS_PER_GROUP)] for rows in members])
    )
