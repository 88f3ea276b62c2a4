"""Tests of cluster separability on features that were held out from clustering."""

from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np

from epiweave.assays.separability import SeparabilityCriteria
from epiweave.clustering.pairwise_features import (
    compute_feature_moments,
    compute_feature_score,
    find_differential_features,
)
from epiweave.embedding.covariates import compute_residuals
from epiweave.embedding.profiles import Profiles
from epiweave.numerics.decomposition import build_gram_operator
from epiweave.numerics.grouped_sums import renumber_labels
from epiweave.numerics.parallel import map_ordered
from epiweave.numerics.sparse import compute_marginal_sums, take_columns

HOLDOUT_PERIOD = 5
# Adjacent features can count the same fragment, so they are held out in contiguous blocks.
FEATURE_BLOCK_COUNT = 1_000
NULL_SAMPLE_COUNT = 47
MAX_ENTRIES_PER_CLUSTER = 200_000
MIN_SAMPLED_CELLS = 100


def split_held_out_features(profiles: Profiles) -> tuple[Profiles, Profiles]:
    """Split the features into a training set for clustering and a held-out set for testing."""
    width = profiles.matrix.shape[1]
    is_held_out = np.arange(width) // max(width // FEATURE_BLOCK_COUNT, 1) % HOLDOUT_PERIOD == 2
    training, held_out = (
        replace(profiles, matrix=take_columns(profiles.matrix, np.flatnonzero(columns)))
        for columns in (~is_held_out, is_held_out)
    )
    return training, held_out


def compute_aggregate_score(
    profiles: Profiles, first_rows: np.ndarray, second_rows: np.ndarray
) -> float:
    """Return the z-score of the difference between two sets of cells over all features.

    The null distribution randomly flips the sign of each cell's contrast coefficient. This
    preserves per-cell noise and feature correlations, and removes only the signal shared within a
    set.
    """
    rng = np.random.default_rng(0)
    sampled_rows = [_subsample_rows(profiles, rows, rng) for rows in (first_rows, second_rows)]
    pair = profiles.select_cells(np.concatenate(sampled_rows))
    signs = np.repeat([1.0, -1.0], list(map(len, sampled_rows)))
    nuisance = pair.build_nuisance_design(signs > 0)
    contrast = compute_residuals(signs[:, None], nuisance)
    flipped = compute_residuals(
        contrast * rng.choice([-1, 1], (len(signs), NULL_SAMPLE_COUNT)), nuisance
    )
    contrasts = np.column_stack([contrast, flipped])
    mean = compute_marginal_sums(pair.matrix)[1] / len(signs)
    diagonal = (
        compute_marginal_sums(pair.matrix, 2)[0]
        - 2 * (pair.matrix @ mean.astype(np.float32))
        + mean @ mean
    )
    off_diagonal_sums = (contrasts * build_gram_operator(pair.matrix)(contrasts)).sum(
        axis=0
    ) - diagonal @ contrasts**2
    ratios = off_diagonal_sums / (np.square(contrasts).sum(axis=0) + 1e-9)
    return float((ratios[0] - ratios[1:].mean()) / (ratios[1:].std() + 1e-12))


def _subsample_rows(profiles: Profiles, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    entries_per_cell = profiles.matrix.nnz / profiles.matrix.shape[0] + 1
    return rng.permutation(rows)[
        : max(int(MAX_ENTRIES_PER_CLUSTER / entries_per_cell), MIN_SAMPLED_CELLS)
    ]


@dataclass
class SeparabilityTest:
    """Scores cluster pairs on held-out features.

    A pair is separable if it reaches `min_score` or `min_aggregate_score`.
    """

    held_out: Profiles
    criteria: SeparabilityCriteria
    _score_cache: dict[tuple[int, int], float] = field(default_factory=dict)

    def merge_inseparable_clusters(self, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Merge the least separable pair until every pair is separable."""
        while labels.max() > 0:
            ratios = self._compute_score_ratios(rows, labels)
            target, source = min(ratios, key=ratios.__getitem__)
            if ratios[target, source] >= 1:
                break
            labels = renumber_labels(np.where(labels == source, target, labels))
        return labels

    def _compute_score_ratios(
        self, rows: np.ndarray, labels: np.ndarray
    ) -> dict[tuple[int, int], float]:
        """Return each pair's larger ratio of score to threshold."""
        criteria, pairs = self.criteria, list(combinations(range(labels.max() + 1), 2))
        has_no_threshold = criteria.min_score is None and criteria.min_aggregate_score is None
        ratios = dict.fromkeys(pairs, np.inf if has_no_threshold else -np.inf)
        if criteria.min_score is not None:
            cluster_moments = compute_feature_moments(self.held_out.select_cells(rows), labels)
            for pair in pairs:
                score = HOLDOUT_PERIOD * compute_feature_score(
                    find_differential_features(cluster_moments, *pair, criteria)
                )
                ratios[pair] = (score + 1e-9) / (criteria.min_score + 1e-9)
        if criteria.min_aggregate_score is not None:
            unresolved_pairs = [pair for pair in pairs if ratios[pair] < 1]
            members = [rows[labels == cluster] for cluster in range(labels.max() + 1)]
            scores = map_ordered(
                lambda pair: self._compute_cached_score(*(members[k] for k in pair)),
                unresolved_pairs,
            )
            for pair, score in zip(unresolved_pairs, scores, strict=True):
                ratios[pair] = max(ratios[pair], score / max(criteria.min_aggregate_score, 1e-9))
        return ratios

    def _compute_cached_score(self, first_rows: np.ndarray, second_rows: np.ndarray) -> float:
        first_rows, second_rows = sorted((first_rows, second_rows), key=lambda rows: rows[0])
        key = hash(first_rows.tobytes()), hash(second_rows.tobytes())
        if key not in self._score_cache:
            self._score_cache[key] = compute_aggregate_score(self.held_out, first_rows, second_rows)
        return self._score_cache[key]
