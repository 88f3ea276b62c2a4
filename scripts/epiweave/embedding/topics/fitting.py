"""Topic model fitting: cell sampling, selection of the topic count, and the final fit."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from epiweave.embedding.landmarks import choose_landmarks
from epiweave.embedding.topics import model_selection
from epiweave.embedding.topics.initial_embedding import InitialEmbedding
from epiweave.embedding.topics.model import (
    SHRINKAGE_PRIORS,
    BatchedCounts,
    Priors,
    TopicModel,
    fit_em,
    initialise_from_groups,
    refit_compositions,
    refit_topics,
)
from epiweave.numerics.row_blocks import RowBlocks
from epiweave.numerics.sparse import build_column_selector, cast_counts, compute_marginal_sums

MAX_TOPICS = 40
TRAINING_ENTRIES = 20_000_000
MIN_TRAINING_CELLS = 3_000
FULL_DATA_ITERATIONS = 3
# Pseudocounts from the neighbours' mean composition. They matter only for low-depth cells.
NEIGHBOUR_PSEUDOCOUNT = 100
# Added to both terms of a fold change, so that low-count features do not rank first.
ACTIVATION_PSEUDOCOUNT = 5
# EM cannot increase a proportion of 0, so the priors are weakened in stages.
ANNEALING_PRIORS = [Priors(0.03, 0.03), Priors(1e-6, 1e-6)]
# Stopping criteria: the tolerance on the gain per count, and the maximum iterations.
SEARCH_STOPPING, FINAL_STOPPING = (2e-5, 40), (2e-6, 300)


class Topics(NamedTuple):
    """A fitted topic model, with topics sorted by decreasing size.

    `compositions` is cells x topics; `topics` and `activation` are features x topics. `sizes` is
    the total count attributed to each topic. `held_out` maps each tested number of topics to its
    log-likelihood gain per count over a single topic.
    """

    compositions: np.ndarray
    topics: np.ndarray
    activation: np.ndarray
    sizes: np.ndarray
    held_out: pd.Series


def find_topics(
    counts: csr_matrix | RowBlocks,
    rng: np.random.Generator,
    *,
    n_topics: int | None = None,
    max_topics: int = MAX_TOPICS,
    batches: np.ndarray | None = None,
    shrink: bool = True,
) -> Topics:
    """Fit a topic model. `batches` holds each cell's 0-based batch code.

    If `n_topics` is None, it is selected by held-out likelihood. If `shrink` is false, the fit is
    by maximum likelihood.
    """
    rows = RowBlocks.from_matrix(counts)
    by_cell, by_feature = compute_marginal_sums(rows, 0)
    present = np.flatnonzero(by_feature)
    rows = rows.map(build_column_selector(present, rows.width), len(present)).map(cast_counts)
    codes = np.zeros(len(by_cell), int) if batches is None else batches
    cells = BatchedCounts(rows, codes, codes.max() + 1)
    sample = _sample_training_cells(by_cell, rng)
    if len(sample) == len(codes):
        cells = cells.take(sample)
    embedding = InitialEmbedding.from_cells(cells, sample, rng)
    held_out = pd.Series(dtype=float)
    if n_topics is None:
        n_topics, held_out = _choose_topic_count(
            cells, sample, embedding, min(max_topics, len(sample)), rng
        )
    model = _fit_final_model(cells, sample, embedding, n_topics, shrink)

    sizes = cells.depths @ model.compositions
    order = np.argsort(-sizes, kind="stable")
    topics = np.zeros((counts.shape[1], n_topics), np.float32)
    activation = np.full_like(topics, np.nan)
    topics[present] = model.topics[:, order]
    activation[present] = _compute_activation(topics[present], sizes[order])
    return Topics(model.compositions[:, order], topics, activation, sizes[order], held_out)


def _sample_training_cells(entries: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sample the training cells, given each cell's number of non-zero `entries`."""
    count = max(round(TRAINING_ENTRIES / entries.mean()), MIN_TRAINING_CELLS)
    return choose_landmarks(len(entries), count, int(rng.integers(2**31)))


def _choose_topic_count(
    cells: BatchedCounts,
    sample: np.ndarray,
    embedding: InitialEmbedding,
    max_topics: int,
    rng: np.random.Generator,
) -> tuple[int, pd.Series]:
    test_rows, training_rows = map(
        np.sort, np.split(rng.permutation(sample), [len(sample) // model_selection.N_FOLDS + 1])
    )
    training, folds = (
        cells.take(training_rows),
        model_selection.split_feature_folds(cells.take(test_rows), rng),
    )

    def score_count(n_topics: int) -> np.ndarray:
        initial_model = initialise_from_groups(
            training, embedding.assign_groups(training_rows, n_topics), n_topics
        )
        return model_selection.compute_held_out_scores(
            folds, fit_em(training, initial_model, SHRINKAGE_PRIORS, *SEARCH_STOPPING)
        )

    scores = model_selection.search_topic_counts(score_count, max_topics)
    gains = (scores.sum() - scores[1].sum()) / max(
        sum(fold.held_out.depths.sum() for fold in folds), 1
    )
    return model_selection.select_topic_count(scores), gains


def _fit_final_model(
    cells: BatchedCounts,
    sample: np.ndarray,
    embedding: InitialEmbedding,
    n_topics: int,
    shrink: bool,
) -> TopicModel:
    training = cells.take(sample)
    model = initialise_from_groups(training, embedding.assign_groups(sample, n_topics), n_topics)
    model = fit_em(training, model, SHRINKAGE_PRIORS, *FINAL_STOPPING)
    if shrink:
        unsmoothed = refit_compositions(cells, model, SHRINKAGE_PRIORS.cell).compositions
        pseudocounts = NEIGHBOUR_PSEUDOCOUNT * embedding.average_neighbours(unsmoothed)
        model = fit_em(
            training, model, SHRINKAGE_PRIORS._replace(cell=pseudocounts[sample]), *FINAL_STOPPING
        )
        priors = SHRINKAGE_PRIORS._replace(cell=pseudocounts)
    else:
        for priors in ANNEALING_PRIORS:
            model = fit_em(training, model, priors, *FINAL_STOPPING)
    return (
        model if len(sample) == len(cells.batches) else _extend_to_all_cells(cells, model, priors)
    )


def _extend_to_all_cells(cells: BatchedCounts, model: TopicModel, priors: Priors) -> TopicModel:
    """Extend a fit from the sample to all cells, which refines the estimates of rare features."""
    model = refit_compositions(cells, model, priors.cell)
    for _ in range(FULL_DATA_ITERATIONS):
        model = refit_topics(cells, model, priors)
    return model


def _compute_activation(topics: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Compute each feature's shrunken log2 fold change in each topic over all cells."""
    expected = np.outer(topics @ (sizes / sizes.sum()), sizes)
    return np.log2((topics * sizes + ACTIVATION_PSEUDOCOUNT) / (expected + ACTIVATION_PSEUDOCOUNT))
