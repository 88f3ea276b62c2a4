"""Gene pairs and modules with residual correlation after accounting for a programme."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from epiweave.covariation.permutation import ShuffleResult
from epiweave.numerics.moments import compute_correlation_z_scores
from epiweave.numerics.sparse import compute_reciprocal

MAX_FWER = 0.05
MIN_RESIDUAL_CORRELATION = 0.05
MIN_MODULE_SIZE = 3


def estimate_retention(result: ShuffleResult) -> float:
    """Estimate the fraction of the feature genes' correlation that is retained on shuffling.

    Neighbours are noisy, so even correlation that the programme fully explains is attenuated.
    """
    feature_genes = np.flatnonzero(result.genes["is_feature"])
    first, second = (feature_genes[indices] for indices in np.triu_indices(len(feature_genes), 1))
    observed, shuffled = result.observed[first, second], result.shuffled[first, second]
    return float(np.clip(observed @ shuffled / (observed @ observed), 0.1, 1))


def compute_residual_correlations(result: ShuffleResult) -> np.ndarray:
    """Compute the genes x genes correlation that remains after subtracting the programme's."""
    return result.observed - np.maximum(result.shuffled, 0) / estimate_retention(result)


def find_residual_pairs(result: ShuffleResult) -> pd.DataFrame:
    """Find significant gene index pairs whose residual exceeds half of r, largest first."""
    residuals = compute_residual_correlations(result)
    first, second = np.nonzero(
        np.triu((residuals > MIN_RESIDUAL_CORRELATION) & (residuals > result.observed / 2), 1)
    )
    skewness, n_pairs = (
        result.genes["skewness"].to_numpy(),
        len(residuals) * (len(residuals) - 1) / 2,
    )
    skews = skewness[first] * skewness[second]
    p = ndtr(
        -compute_correlation_z_scores(
            residuals[first, second].astype(float), skews, result.n_cells - 1
        )
    )
    pairs = pd.DataFrame(
        {
            "gene_a": first,
            "gene_b": second,
            "observed": result.observed[first, second],
            "shuffled": result.shuffled[first, second],
            "unexplained": residuals[first, second],
            "adjusted_p": p * n_pairs,
        }
    )
    significant = pairs[pairs["adjusted_p"] < MAX_FWER]
    return significant.sort_values("unexplained", ascending=False, kind="stable", ignore_index=True)


def find_residual_modules(result: ShuffleResult, pairs: pd.DataFrame) -> np.ndarray:
    """Return each gene's module: 1 for the strongest, 0 for none.

    The genes in `pairs` are clustered by average linkage, cut at half the residual correlation of
    the weakest pair. Modularity optimisation would split an isolated module.
    """
    from scipy.cluster import hierarchy

    modules, genes = np.zeros(len(result.genes), int), np.unique(pairs[["gene_a", "gene_b"]])
    if len(genes) < MIN_MODULE_SIZE:
        return modules
    first, second = np.triu_indices(len(genes), 1)
    residuals = compute_residual_correlations(result)[genes[first], genes[second]]
    min_correlation = max(pairs["unexplained"].min() / 2, MIN_RESIDUAL_CORRELATION)
    groups = hierarchy.fcluster(
        hierarchy.average(np.maximum(1 - residuals, 0)), 1 - min_correlation, "distance"
    )
    sizes = np.bincount(groups)
    strength = np.bincount(groups[first], residuals * (groups[first] == groups[second]), len(sizes))
    strength *= (sizes >= MIN_MODULE_SIZE) * compute_reciprocal(sizes)
    module_numbers = np.argsort(np.argsort(-strength, kind="stable")) + 1
    modules[genes] = np.where(strength > 0, module_numbers, 0)[groups]
    return modules
