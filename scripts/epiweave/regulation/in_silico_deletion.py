"""Probabilistic in-silico deletion: LITE's loss of likelihood without a factor's peaks."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix, hstack
from scipy.special import ndtr

from epiweave.differential.methods.measurements import assign_depth_strata
from epiweave.differential.methods.wilcoxon import compute_rank_z_scores
from epiweave.differential.statistics import adjust_p_values
from epiweave.numerics.parallel import map_ordered
from epiweave.regulation.potential.accessibility import Accessibility
from epiweave.regulation.potential.fitting import compute_nb_log_likelihood

N_DECOYS = 48
MIN_QUERY_GENES = 5
# A peak with a smaller fraction of a gene's potential does not affect the prediction.
MIN_POTENTIAL_FRACTION = 1e-3
COLUMNS = ["query", "n_genes", "motif", "mean_loss", "mean_loss_elsewhere", "score", "p"]


def compute_deletion_losses(models: AnnData, hits: csr_matrix) -> np.ndarray:
    """Compute the fraction of LITE's likelihood gain that is lost, as genes x `hits` columns."""
    accessibility = Accessibility(**models.uns["accessibility"])
    weights = models.varm["weights"]
    by_pool = [models.varm[key] for key in ("lite", "counts", "expected", "shapes")]

    def compute_for_gene(gene: int) -> np.ndarray:
        gene_weights = weights[gene]
        is_relevant = (
            gene_weights.data * accessibility.means[gene_weights.indices] > MIN_POTENTIAL_FRACTION
        )
        peaks = gene_weights.indices[is_relevant]
        terms = gene_weights.data[is_relevant, None] * accessibility.predict_peaks(peaks)
        return _compute_gene_losses(
            terms, hits[peaks].toarray().T > 0, *(rows[gene] for rows in by_pool)
        )

    return np.array(list(map_ordered(compute_for_gene, range(models.n_vars))), np.float32)


def _compute_gene_losses(
    terms: np.ndarray,
    is_bound: np.ndarray,
    log_rates: np.ndarray,
    counts: np.ndarray,
    expected: np.ndarray,
    shapes: np.ndarray,
) -> np.ndarray:
    """Compute one gene's losses. `terms` is peaks x pools; `is_bound` is factors x peaks.

    The fitted rates are reassigned to the pools by the rank of their remaining potential.
    """
    rates = np.append(np.sort(np.exp(log_rates)), counts.sum() / expected.sum())
    by_rank = compute_nb_log_likelihood(counts, rates[:, None] * expected, shapes).astype(float)
    bound_factors = np.flatnonzero(is_bound.any(axis=1))
    is_retained = np.vstack([np.ones(len(terms), bool), ~is_bound[bound_factors]])
    order = np.argsort(is_retained.astype(np.float32) @ terms.astype(np.float32), axis=1)
    log_likelihoods, null_likelihood = (
        by_rank[np.arange(len(counts)), order].sum(axis=1),
        by_rank[-1].sum(),
    )
    # Fall back on the intercept-only model if no peak remains, or if it fits better.
    log_likelihoods = np.where(
        is_retained.any(axis=1), np.maximum(log_likelihoods, null_likelihood), null_likelihood
    )
    losses = np.zeros(len(is_bound))
    losses[bound_factors] = (log_likelihoods[0] - log_likelihoods[1:]) / (
        log_likelihoods[0] - null_likelihood + 1
    )
    return losses


def find_drivers(
    models: AnnData, hits: AnnData, queries: Mapping[str, np.ndarray], rng: np.random.Generator
) -> pd.DataFrame:
    """Rank the motifs for each query, which is a boolean mask of the modelled genes.

    A well-predicted gene loses likelihood under any deletion. Genes are therefore stratified by
    their loss to decoys, which are real motifs' hits permuted across peaks.
    """
    is_bound = csr_matrix(hits.X, dtype=bool)
    losses = compute_deletion_losses(
        models, hstack([is_bound, _sample_decoy_hits(is_bound, rng)], format="csr")
    )
    losses, strata = losses[:, :-N_DECOYS], assign_depth_strata(losses[:, -N_DECOYS:].mean(axis=1))
    tables = [
        _test_losses(losses, in_query, strata).assign(query=name, motif=hits.var_names)[COLUMNS]
        for name, in_query in queries.items()
        if MIN_QUERY_GENES <= in_query.sum() < len(in_query)
    ]
    ranked = [table.sort_values("score", ascending=False, kind="stable") for table in tables]
    table = pd.concat(ranked, ignore_index=True) if ranked else pd.DataFrame(columns=COLUMNS)
    table.insert(3, "factor", table["motif"].map(hits.var["factor"].astype(str)))
    return table.assign(adjusted_p=adjust_p_values(table["p"].to_numpy(float)))


def _sample_decoy_hits(is_bound: csr_matrix, rng: np.random.Generator) -> csr_matrix:
    sampled_hits = is_bound[:, rng.integers(is_bound.shape[1], size=N_DECOYS)].toarray()
    return csr_matrix(rng.permuted(sampled_hits, axis=0))


def _test_losses(losses: np.ndarray, in_query: np.ndarray, strata: np.ndarray) -> pd.DataFrame:
    data = AnnData(csr_matrix(losses), uns={"values": "normalised"})
    score = compute_rank_z_scores(data, in_query.astype(int), 2, strata)[1]
    columns = {
        "n_genes": in_query.sum(),
        "mean_loss": losses[in_query].mean(axis=0),
        "mean_loss_elsewhere": losses[~in_query].mean(axis=0),
    }
    return pd.DataFrame(columns | {"score": score, "p": ndtr(-score.astype(float))})
