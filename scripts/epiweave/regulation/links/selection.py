"""Link calling: significant correlations with a low FDR against distant decoy peaks."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from epiweave.differential.statistics import adjust_p_values
from epiweave.numerics.sparse import compute_reciprocal
from epiweave.settings import LinksSettings

# Nearby pairs are linked more often, so each distance bin has separate thresholds.
BAND_STARTS = np.array([0, 2, 10, 25, 50, 100, 250, 500]) * 1_000


def call_links(pairs: pd.DataFrame, settings: LinksSettings) -> pd.DataFrame:
    """Add `band`, `adjusted_p`, `chance` and `is_link` columns.

    `pairs` must have `distance`, `score` and `decoy_score`.
    """
    score, decoy_score = pairs["score"].to_numpy(), pairs["decoy_score"].to_numpy()
    band = np.searchsorted(BAND_STARTS[1:], pairs["distance"].abs())
    adjusted_p, decoy_fdr = np.ones((2, len(pairs)))
    for rows in (band == band_index for band_index in np.unique(band)):
        adjusted_p[rows] = adjust_p_values(ndtr(-score[rows]))
        decoy_fdr[rows] = estimate_decoy_fdr(score[rows], decoy_score[rows])
    is_link = (adjusted_p <= settings["max_adjusted_p"]) & (decoy_fdr <= settings["max_chance"])
    return pairs.assign(band=band, adjusted_p=adjusted_p, chance=decoy_fdr, is_link=is_link)


def estimate_decoy_fdr(scores: np.ndarray, decoy_scores: np.ndarray) -> np.ndarray:
    """Compute q-values: the minimum decoy-to-target ratio over thresholds that a score passes.

    The decoy count gets a pseudocount of 1, which controls the FDR when few pairs pass (Barber and
    Candès 2015).
    """
    order = np.argsort(scores)
    thresholds = scores[order]
    n_targets, n_decoys = (
        len(sorted_scores) - np.searchsorted(sorted_scores, thresholds)
        for sorted_scores in (thresholds, np.sort(decoy_scores))
    )
    fdr = np.empty(len(scores))
    fdr[order] = np.minimum.accumulate(
        np.minimum((1 + n_decoys) * compute_reciprocal(n_targets), 1)
    )
    return fdr


def summarise_by_distance(pairs: pd.DataFrame, settings: LinksSettings) -> pd.DataFrame:
    """Count the tested, correlated and linked pairs in each distance bin."""
    is_correlated = pairs["adjusted_p"] <= settings["max_adjusted_p"]
    thresholds = pairs["score"].where(is_correlated).groupby(pairs["band"]).transform("min")
    flags = {
        "pairs": True,
        "correlated": is_correlated,
        "correlated_decoys": pairs["decoy_score"] >= thresholds,
        "links": pairs["is_link"],
    }
    table = pd.DataFrame(flags).groupby(pairs["band"]).sum()
    ends = np.append(BAND_STARTS[1:], np.inf).clip(max=settings["max_distance"])
    return table.assign(start=BAND_STARTS[table.index], end=ends[table.index])
