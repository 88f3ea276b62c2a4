"""DESeq2 (Love 2014) through PyDESeq2, with its fits vectorised over features.

PyDESeq2's default inference fits one feature at a time, which takes minutes per cluster for peaks.
"""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from pydeseq2.dds import DeseqDataSet
from pydeseq2.default_inference import DefaultInference
from pydeseq2.ds import DeseqStats

from epiweave.differential.methods.glm import (
    compute_fisher_information,
    compute_irls_weights,
    compute_leverages,
    fit_coefficients,
    fit_dispersions,
    map_feature_blocks,
)
from epiweave.differential.statistics import compute_normal_p_values


def run_deseq_test(sums: np.ndarray, design: pd.DataFrame) -> pd.DataFrame:
    """Run the Wald test of the last column of `design`. `sums` is replicates x features."""
    options = {"quiet": True, "inference": _VectorisedInference(n_cpus=1)}
    pseudobulk = AnnData(sums.round().astype(np.int64))
    model = DeseqDataSet(
        adata=pseudobulk, design=design, size_factors_fit_type="poscounts", **options
    )
    model.deseq2()
    wald = DeseqStats(model, np.eye(design.shape[1])[-1], independent_filter=False, **options)
    wald.summary()
    results = wald.results_df
    # PyDESeq2 gives no p-value for a feature with an outlier replicate (Cook's distance).
    score = results["stat"].where(results["pvalue"].notna(), 0)
    return pd.DataFrame(
        {"effect": results["log2FoldChange"], "score": score, "p": results["pvalue"].fillna(1)}
    )


class _VectorisedInference(DefaultInference):  # type: ignore[misc]
    """Vectorised inference. PyDESeq2 dictates the method and parameter names."""

    def lin_reg_mu(
        self, counts: np.ndarray, size_factors: np.ndarray, design_matrix: np.ndarray, min_mu: float
    ) -> np.ndarray:
        sizes = size_factors[:, None]
        fitted = design_matrix @ np.linalg.pinv(design_matrix) @ (counts / sizes)
        return np.maximum(sizes * fitted, min_mu)

    def irls(
        self,
        counts: np.ndarray,
        size_factors: np.ndarray,
        design_matrix: np.ndarray,
        disp: np.ndarray,
        min_mu: float,
        **_: Any,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        def fit_block(block: slice) -> tuple[np.ndarray, ...]:
            betas, converged = fit_coefficients(
                counts.T[block], size_factors, design_matrix, disp[block], min_mu
            )
            means = size_factors * np.exp(betas @ design_matrix.T)
            hat_diagonals = compute_leverages(
                compute_irls_weights(np.maximum(means, min_mu), disp[block]), design_matrix
            )
            return betas, means, hat_diagonals, converged

        betas, means, hat_diagonals, converged = map_feature_blocks(fit_block, len(disp))
        return betas, means.T, hat_diagonals.T, converged

    def alpha_mle(
        self,
        counts: np.ndarray,
        design_matrix: np.ndarray,
        mu: np.ndarray,
        alpha_hat: np.ndarray,
        min_disp: float,
        max_disp: float,
        prior_disp_var: float = np.inf,
        **_: Any,
    ) -> tuple[np.ndarray, np.ndarray]:
        def fit_block(block: slice) -> tuple[np.ndarray, ...]:
            prior, bounds = (alpha_hat[block], prior_disp_var), (min_disp, max_disp)
            return (fit_dispersions(counts.T[block], mu.T[block], design_matrix, bounds, *prior),)

        (estimates,) = map_feature_blocks(fit_block, len(alpha_hat))
        # PyDESeq2's optimiser stays at `min_disp` if it starts there, which excludes these features
        # from the trend fit.
        return np.where(alpha_hat > min_disp, estimates, min_disp), np.isfinite(estimates)

    def wald_test(
        self,
        design_matrix: np.ndarray,
        disp: np.ndarray,
        lfc: np.ndarray,
        mu: np.ndarray,
        ridge_factor: np.ndarray,
        contrast: np.ndarray,
        **_: Any,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        def compute_errors(block: slice) -> tuple[np.ndarray, ...]:
            fisher_information = compute_fisher_information(
                compute_irls_weights(mu.T[block], disp[block]), design_matrix
            )
            solved = np.linalg.solve(fisher_information + ridge_factor, contrast)
            return (np.sqrt(np.einsum("fi,fij,fj->f", solved, fisher_information, solved)),)

        (standard_error,) = map_feature_blocks(compute_errors, len(disp))
        score = lfc @ contrast / standard_error
        return compute_normal_p_values(score), score, standard_error
