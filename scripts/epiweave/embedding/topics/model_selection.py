"""Selection of the number of topics by held-out likelihood.

Cells are held out of the fit, and then features are held out of each such cell. Count splitting
would put a gene's transcriptional bursts in both halves, and favour topics that fit noise.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from epiweave.embedding.topics.model import (
    SHRINKAGE_PRIORS,
    BatchedCounts,
    TopicModel,
    compute_log_likelihoods,
    refit_compositions,
)
from epiweave.numerics.row_blocks import RowBlocks
from epiweave.numerics.sparse import scale_matrix

N_FOLDS = 5
GROWTH_FACTOR = 1.25
MAX_STALLED_STEPS = 2
# Penalty per topic, as a fraction of the total gain. Without it, deep data would support
# arbitrarily many small topics.
MIN_GAIN_FRACTION = 0.01


class Fold(NamedTuple):
    """The test cells' counts, split into observed and held-out features."""

    is_held_out: np.ndarray
    observed: BatchedCounts
    held_out: BatchedCounts


def split_feature_folds(cells: BatchedCounts, rng: np.random.Generator) -> list[Fold]:
    def mask_features(features: np.ndarray) -> BatchedCounts:
        counts = scale_matrix(cells.counts.load(), None, features)
        counts.eliminate_zeros()
        return BatchedCounts(RowBlocks.from_matrix(counts), cells.batches, cells.n_batches)

    n_folds = min(N_FOLDS, cells.counts.shape[1])
    folds = rng.permutation(cells.counts.shape[1]) % n_folds
    return [
        Fold(folds == n, mask_features(folds != n), mask_features(folds == n))
        for n in range(n_folds)
    ]


def compute_held_out_scores(folds: list[Fold], model: TopicModel) -> np.ndarray:
    """Compute each cell's log-likelihood of every fold's counts given the other folds."""

    def score_fold(fold: Fold) -> np.ndarray:
        masked_model = model._replace(biases=model.biases * ~fold.is_held_out)
        inferred_model = refit_compositions(fold.observed, masked_model, SHRINKAGE_PRIORS.cell)
        return compute_log_likelihoods(
            fold.held_out, inferred_model._replace(biases=model.biases * fold.is_held_out)
        )

    return np.sum([score_fold(fold) for fold in folds], axis=0)


def search_topic_counts(score: Callable[[int], np.ndarray], max_topics: int) -> pd.DataFrame:
    """Return the scores as test cells x topic counts.

    The count grows geometrically until the score stalls, and is then refined by bisection.
    """
    scores, n_topics, n_stalled = pd.DataFrame({1: score(1)}), 1, 0
    while n_topics < max_topics and n_stalled < MAX_STALLED_STEPS:
        n_topics = min(max(n_topics + 1, round(n_topics * GROWTH_FACTOR)), max_topics)
        scores[n_topics] = score(n_topics)
        n_stalled = (scores.columns > select_topic_count(scores)).sum()
    while (midpoint := _find_untested_count(scores)) is not None:
        scores[midpoint] = score(midpoint)
    return scores.sort_index(axis=1)


def select_topic_count(scores: pd.DataFrame) -> int:
    """Select the smallest count within one standard error of the best penalised score."""
    penalty = MIN_GAIN_FRACTION * (scores.mean().max() - scores[1].mean())
    scores = scores - penalty * scores.columns.to_numpy()
    deficit = scores.rsub(scores[scores.sum().idxmax()], axis=0)
    is_within_error = deficit.mean() <= deficit.sem().fillna(0)
    return int(scores.columns[is_within_error].min())


def _find_untested_count(scores: pd.DataFrame) -> int | None:
    """Return the midpoint of an untested interval adjacent to the selected count, if any."""
    tested = sorted(map(int, scores.columns))
    index = tested.index(best := select_topic_count(scores))
    distant_neighbours = [
        count for count in tested[max(index - 1, 0) : index + 2] if abs(count - best) > 1
    ]
    return (best + distant_neighbours[0]) // 2 if distant_neighbours else None
