"""Per-cell covariates: their correlation with components, and their removal by regression."""

import numpy as np
import pandas as pd

from epiweave.errors import InputError
from epiweave.numerics.decomposition import Components
from epiweave.numerics.sparse import compute_reciprocal
from epiweave.qc.metadata.column_types import MAX_LEVELS

TECHNICAL_COLUMNS = [
    "sample",
    "tss_enrichment",
    "nucleosome_signal",
    "mito_fraction",
    "doublet_score",
]
TECHNICAL_COLUMNS += ["mCG", "mCH", "mCCC"]


def build_design_matrix(covariates: pd.DataFrame) -> np.ndarray:
    """Build standardised columns: one per numeric covariate, one per level of a categorical.

    Missing values are imputed with the mean.
    """
    columns = [np.empty((len(covariates), 0))]
    for name, values in covariates.items():
        if values.dtype.kind not in "iuf":
            if values.nunique() > MAX_LEVELS:
                cause = f"non-numeric column with {values.nunique():,} distinct values"
                raise InputError(
                    f"Covariate {name!r}", cause, "Fix or clear the non-numeric values"
                )
            values = pd.get_dummies(values.astype(object))
        numbers = pd.DataFrame(values).astype(float)
        columns.append(((numbers - numbers.mean()) / numbers.std().clip(lower=1e-9)).fillna(0))
    return np.hstack(columns)


def compute_residuals(scores: np.ndarray, design: np.ndarray) -> np.ndarray:
    centred = scores - scores.mean(axis=0)
    return centred - design @ np.linalg.lstsq(design, centred, rcond=1e-6)[0]


def centre_within_groups(design: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Subtract each group's mean from its rows of `design`."""
    return design - pd.DataFrame(design).groupby(groups).transform("mean").to_numpy()


def fit_within_group_slopes(
    scores: np.ndarray, design: np.ndarray, centred_design: np.ndarray
) -> np.ndarray:
    """Regress `scores` on `design`, using only within-group variation."""
    return np.linalg.lstsq(centred_design.T @ design, centred_design.T @ scores, rcond=1e-9)[0]


def compute_covariate_correlations(scores: np.ndarray, covariates: pd.DataFrame) -> pd.DataFrame:
    """Return components x covariates: |r| if numeric, multiple correlation if categorical."""
    inverse_variance = compute_reciprocal(scores.var(axis=0))
    columns = {}
    for name in covariates:
        unexplained = (
            compute_residuals(scores, build_design_matrix(covariates[[name]])).var(axis=0)
            * inverse_variance
        )
        columns[name] = np.sqrt(np.clip(1 - unexplained, 0, 1)) * (inverse_variance > 0)
    return pd.DataFrame(columns, index=range(scores.shape[1]))


def select_technical_columns(cells: pd.DataFrame) -> pd.DataFrame:
    """Select the technical covariates in `cells` that are not constant."""
    technical = cells.filter(TECHNICAL_COLUMNS)
    return technical.loc[:, technical.nunique() > 1]


def build_component_tables(
    decomposition: Components, covariates: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    return {
        "spectrum": pd.DataFrame(
            {"variance_share": decomposition.eigenvalues / (decomposition.total or 1)}
        ),
        "correlations": compute_covariate_correlations(decomposition.vectors, covariates),
    }
