"""Motif enrichment in peak sets, against peaks matched for GC content and width.

Peaks are divided into small strata. Under the null, a set's hit count in each stratum is
hypergeometric, and the distribution of their sum is approximated from its first three cumulants.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix
from scipy.special import gammaincc

from epiweave.differential.statistics import adjust_p_values
from epiweave.numerics.sparse import compute_reciprocal, replace_values
from epiweave.regulation.motifs.hits import has_sequence

# This size matches closely even at extreme GC content, and loses 10% of the information.
STRATUM_SIZE = 10
WIDTH_BIN_RATIO = 1.2
MAX_ADJUSTED_P = 0.05
MAX_SIMILAR_FACTORS = 4
_MIN_SKEWNESS = 0.01


def compute_motif_enrichment(
    hits: AnnData, sets: Mapping[str, np.ndarray], column: str, universe: np.ndarray | bool = True
) -> pd.DataFrame:
    """Test each peak mask in `sets` against the rest of `universe`.

    Set names go in `column`, and rows are sorted by p-value within each set.
    """
    rows = np.flatnonzero(has_sequence(hits) & universe)
    hit_matrix = hits.X[rows].astype(np.float32)
    set_masks = np.array(list(sets.values()), np.float32).reshape(-1, hits.n_obs)[:, rows].T
    observed = (hit_matrix.T @ set_masks).T.astype(float)
    expected, variance, third_cumulant = _compute_null_cumulants(
        hit_matrix, set_masks, _build_strata(hits.obs.iloc[rows])
    )
    p = _compute_upper_tail(observed, expected, variance, third_cumulant).ravel()
    table = pd.DataFrame(
        {
            column: np.repeat(np.array(list(sets), object), hits.n_vars),
            "motif": np.tile(hits.var_names, len(sets)),
            "factor": np.tile(hits.var["factor"].astype(str), len(sets)),
            "family": np.tile(hits.var["family"].astype(str), len(sets)),
            "fold_enrichment": np.where(
                expected > 0, observed * compute_reciprocal(expected), 1
            ).ravel(),
            "adjusted_p": adjust_p_values(p),
            "p": p,
            "score": ((observed - expected) * compute_reciprocal(np.sqrt(variance))).ravel(),
            "n_peaks": np.repeat(np.count_nonzero(set_masks, axis=0), hits.n_vars),
            "with_motif": observed.astype(np.int64).ravel(),
            "expected": expected.ravel(),
        }
    )
    order = np.lexsort([-table["score"], p, pd.factorize(table[column])[0]])
    return table.iloc[order].reset_index(drop=True)


def select_top_motifs(table: pd.DataFrame, count: int) -> pd.DataFrame:
    """Select each set's top `count` significant motifs, at most one per family.

    The `alike` column lists the next significant factors of the same family.
    """
    column, significant = table.columns[0], table[table["adjusted_p"] < MAX_ADJUSTED_P]
    factors_by_family = (
        significant["factor"]
        .astype(object)
        .groupby([significant[column], significant["family"]], observed=True)
    )
    top_motifs = (
        significant.drop_duplicates([column, "family"]).groupby(column, observed=True).head(count)
    )
    members = (
        factors_by_family.get_group(key).unique()
        for key in zip(top_motifs[column], top_motifs["family"], strict=True)
    )
    return top_motifs.assign(
        alike=[", ".join(family_factors[1 : 1 + MAX_SIMILAR_FACTORS]) for family_factors in members]
    )


def _build_strata(peaks: pd.DataFrame) -> csr_matrix:
    """Build a strata x peaks matrix: consecutive GC ranks within each width bin."""
    widths = np.log(peaks["width"].clip(lower=1)) / np.log(WIDTH_BIN_RATIO)
    bin_labels = (widths - widths.median()).round()
    if "gc" in peaks:
        gc_bin = (peaks["gc"].groupby(bin_labels).rank(method="first") - 1) // STRATUM_SIZE
        bin_labels = gc_bin.groupby([bin_labels, gc_bin]).ngroup()
    stratum, names = pd.factorize(bin_labels)
    ones = np.ones(len(peaks), np.float32)
    return csr_matrix((ones, (stratum, np.arange(len(peaks)))), (len(names), len(peaks)))


def _compute_null_cumulants(
    hit_matrix: csr_matrix, set_masks: np.ndarray, strata: csr_matrix
) -> list[np.ndarray]:
    """Compute sets x motifs cumulants. Each factorises into a set term and a motif term."""
    size = strata.getnnz(axis=1).astype(float)
    hit_counts = (strata @ hit_matrix).astype(float)
    motif_terms = _compute_bernoulli_cumulants(
        hit_counts.data / np.repeat(size, hit_counts.getnnz(axis=1))
    )
    set_terms = _compute_bernoulli_cumulants((strata @ set_masks).T / size)
    factors = [
        size,
        size**2 * compute_reciprocal(size - 1),
        size**3 * compute_reciprocal((size - 1) * (size - 2)),
    ]
    return [
        (set_term * factor) @ replace_values(hit_counts, motif_term)
        for set_term, factor, motif_term in zip(set_terms, factors, motif_terms, strict=True)
    ]


def _compute_bernoulli_cumulants(probability: np.ndarray) -> list[np.ndarray]:
    return [
        probability,
        probability * (1 - probability),
        probability * (1 - probability) * (1 - 2 * probability),
    ]


def _compute_upper_tail(
    observed: np.ndarray, mean: np.ndarray, variance: np.ndarray, third_cumulant: np.ndarray
) -> np.ndarray:
    """Use a shifted gamma distribution: a normal tail is too light at low expected counts."""
    inverse_sd = compute_reciprocal(np.sqrt(variance))
    shape = 4 / np.maximum(third_cumulant * inverse_sd**3, _MIN_SKEWNESS) ** 2
    gamma_quantile = shape + np.sqrt(shape) * (observed - 0.5 - mean) * inverse_sd
    return np.where(variance > 0, gammaincc(shape, np.maximum(gamma_quantile, 0)), 1)
