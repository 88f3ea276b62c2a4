"""Selection of accessibility features for the embedding."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from epiweave.assays.atac.normalisation import estimate_background_cell_count
from epiweave.genome.contigs import normalise_contig_name
from epiweave.genome.feature_space import FeatureSpace
from epiweave.genome.intervals import has_coordinates, mark_overlapping
from epiweave.numerics.row_blocks import RowBlocks
from epiweave.numerics.sparse import build_column_selector, compute_marginal_sums
from epiweave.settings import AtacFilterSettings


def select_features(
    features: pd.DataFrame,
    n_accessible: np.ndarray,
    n_cells: int,
    blacklist: pd.DataFrame | None,
    settings: AtacFilterSettings,
    cell_fractions: np.ndarray | None = None,
) -> tuple[np.ndarray, dict[str, int]]:
    """Return the column indices to keep, and the number of features removed per reason.

    Features are ranked by the fraction of cells in which they are accessible, or by
    `cell_fractions` if given.
    """
    exclusions = {"open in too few cells": n_accessible < settings["min_cells"]}
    if has_coordinates(features):
        chrom = pd.Categorical(features["chrom"])
        excluded_contigs = {
            normalise_contig_name(str(name)) for name in settings["exclude_contigs"]
        }
        is_excluded_contig = np.array(
            [normalise_contig_name(name) in excluded_contigs for name in chrom.categories]
        )
        exclusions["on an excluded contig"] = is_excluded_contig[chrom.codes]
        if blacklist is not None and "strand" not in features:
            exclusions["blacklisted"] = mark_overlapping(features, blacklist)
    is_eligible, removed = np.ones(len(features), bool), {}
    for reason, is_excluded in exclusions.items():
        removed[f"features {reason}"] = int((is_eligible & is_excluded).sum())
        is_eligible &= ~is_excluded
    candidates = np.flatnonzero(is_eligible)
    fraction = (
        n_accessible[candidates] / n_cells if cell_fractions is None else cell_fractions[candidates]
    )
    score = fraction if settings["rank_by"] == "coverage" else 1 - 2 * np.abs(fraction - 0.5)
    keep = settings["keep"]
    top_indices = _select_top_with_even_ties(
        score, int(np.ceil(keep * len(score))) if keep <= 1 else int(keep)
    )
    removed["features ranked too low"] = len(candidates) - len(top_indices)
    return candidates[top_indices], removed


def find_enrichment_threshold(n_accessible: np.ndarray, space: FeatureSpace) -> float:
    """Return the cell count that exceeds the background by three standard deviations."""
    background = estimate_background_cell_count(np.bincount(n_accessible), space)
    return max(background + 3 * np.sqrt(background), 2)


def select_doublet_features(
    counts: RowBlocks,
    features: pd.DataFrame,
    blacklist: pd.DataFrame | None,
    space: FeatureSpace,
) -> csr_matrix:
    """Return the count matrix for doublet scoring, with fixed feature filter settings."""
    n_accessible = compute_marginal_sums(counts, 0)[1].astype(np.int32)
    min_cells = find_enrichment_threshold(n_accessible, space)
    settings: AtacFilterSettings = {
        "min_cells": int(np.ceil(min_cells)),
        "min_features": 0,
        "exclude_contigs": (),
        "rank_by": "coverage",
        "keep": 100_000,
    }
    columns = select_features(features, n_accessible, counts.shape[0], blacklist, settings)[0]
    return counts.map(build_column_selector(columns, len(n_accessible)), len(columns)).load()


def _select_top_with_even_ties(score: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of the top `count` scores.

    Ties at the cutoff are sampled evenly along the genome, to avoid a bias towards the first
    contigs.
    """
    if count >= len(score):
        return np.arange(len(score))
    cutoff = np.partition(score, -count)[-count]
    above, tied = np.flatnonzero(score > cutoff), np.flatnonzero(score == cutoff)
    tie_indices = np.arange(count - len(above)) * len(tied) // (count - len(above))
    return np.sort(np.concatenate([above, tied[tie_indices]]))
