"""The additive topic model, fitted by EM.

A cell's counts are multinomial. A feature's probability is proportional to `compositions @
topics.T` times the feature's bias in the cell's batch.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_matrix, csr_matrix

from epiweave.embedding.topics.kernels import (
    compute_expected_counts,
    infer_compositions,
    predict_entry_probabilities,
)
from epiweave.numerics.grouped_sums import sum_by_group
from epiweave.numerics.row_blocks import RowBlocks
from epiweave.numerics.sparse import compute_marginal_sums

BIAS_PRIOR = 1.0
MAX_MOMENTUM = 0.95
CONVERGENCE_WINDOW = 10
# The product of two such probabilities is still a normal float32.
MIN_PROBABILITY = 1e-15


class Priors(NamedTuple):
    """Pseudocounts per topic: `cell` (a scalar or cells x topics) and `feature`."""

    cell: np.ndarray | float
    feature: float


SHRINKAGE_PRIORS = Priors(0.3, 0.5)


class TopicModel(NamedTuple):
    """`compositions` is cells x topics, `topics` features x topics, `biases` batches x features."""

    compositions: np.ndarray
    topics: np.ndarray
    biases: np.ndarray


@dataclass(frozen=True)
class BatchedCounts:
    """Counts, and each cell's batch code in `range(n_batches)`."""

    counts: RowBlocks
    batches: np.ndarray
    n_batches: int

    def take(self, rows: np.ndarray) -> BatchedCounts:
        """Load the cells at `rows`, which must be sorted, into memory."""
        return BatchedCounts(
            RowBlocks.from_matrix(self.counts[rows].load()), self.batches[rows], self.n_batches
        )

    def iterate_blocks(self) -> Iterator[tuple[slice, csr_matrix]]:
        end = 0
        for block in self.counts:
            yield slice(end, end := end + block.shape[0]), block

    def sum_by_group(self, groups: np.ndarray, n_groups: int) -> np.ndarray:
        """Sum the counts into a groups x features array."""
        block_sums = (
            sum_by_group(block, groups[rows], n_groups) for rows, block in self.iterate_blocks()
        )
        return reduce(np.add, block_sums).astype(np.float32)

    @cached_property
    def depths(self) -> np.ndarray:
        return compute_marginal_sums(self.counts)[0]

    @cached_property
    def totals(self) -> np.ndarray:
        """Summed counts, as batches x features."""
        return self.sum_by_group(self.batches, self.n_batches)

    @cached_property
    def feature_fractions(self) -> np.ndarray:
        """Each feature's fraction of all counts, floored so that none is zero."""
        return normalise_probabilities(np.maximum(self.totals.sum(axis=0), 0.5), 0)

    @cached_property
    def by_feature(self) -> csc_matrix:
        return self.counts.load().tocsc()


def normalise_probabilities(weights: np.ndarray, axis: int) -> np.ndarray:
    totals = weights.sum(axis=axis, keepdims=True, dtype=float).astype(np.float32)
    return np.maximum(weights.astype(np.float32, copy=False) / totals, np.float32(MIN_PROBABILITY))


def initialise_from_groups(cells: BatchedCounts, groups: np.ndarray, n_topics: int) -> TopicModel:
    """Initialise one topic per group of cells, with a small weight on the other topics."""
    compositions = normalise_probabilities(np.eye(n_topics)[groups] + 0.1 / n_topics, 1)
    sums = cells.sum_by_group(groups, n_topics).T
    model = TopicModel(
        compositions, normalise_probabilities(sums + 1, 0), np.ones_like(cells.totals)
    )
    for _ in range(5 if cells.n_batches > 1 else 1):  # topics and biases are interdependent
        model = _update_topics(
            cells, model, sums + 0.1 * sums.mean(axis=1)[:, None], SHRINKAGE_PRIORS
        )
    return model


def fit_em(
    cells: BatchedCounts, model: TopicModel, priors: Priors, tolerance: float, max_iterations: int
) -> TopicModel:
    """Run EM with momentum in log space, resetting the momentum if the objective decreases.

    It stops when the gain per iteration and count is below `tolerance`.
    """
    extrapolated, n_improvements, history = model, 0, [-np.inf] * CONVERGENCE_WINDOW
    for _ in range(max_iterations):
        updated, objective = run_em_step(cells, extrapolated, priors)
        n_improvements = n_improvements + 1 if objective > history[-1] else 0
        gain = (
            objective - max(history[:-CONVERGENCE_WINDOW], default=-np.inf)
        ) / CONVERGENCE_WINDOW
        if n_improvements and gain < tolerance * cells.depths.sum():
            return updated
        extrapolated, model = (
            _extrapolate_model(
                model, updated, min(n_improvements / (n_improvements + 3), MAX_MOMENTUM)
            ),
            updated,
        )
        history.append(objective)
    return model


def run_em_step(
    cells: BatchedCounts, model: TopicModel, priors: Priors
) -> tuple[TopicModel, float]:
    """Return the updated model, and the penalised log-likelihood of the input `model`."""
    by_cell, by_feature, total = compute_expected_counts(
        cells.by_feature, model.compositions, model.topics
    )
    objective = (
        total + _compute_batch_terms(cells, model) + _compute_log_prior(cells, model, priors)
    )
    compositions = normalise_probabilities(
        (by_cell + priors.cell) / _compute_topic_capture_rates(cells, model), 1
    )
    updated = model._replace(compositions=compositions)
    return _update_topics(cells, updated, by_feature, priors), objective


def refit_compositions(
    cells: BatchedCounts, model: TopicModel, prior: np.ndarray | float
) -> TopicModel:
    """Infer the compositions of `cells`. `prior` holds pseudocounts, scalar or per cell."""
    capture_rates = _compute_topic_capture_rates(cells, model)
    priors = np.broadcast_to(prior, capture_rates.shape)
    block_compositions = [
        infer_compositions(block, model.topics, priors[rows], capture_rates[rows])
        for rows, block in cells.iterate_blocks()
    ]
    return model._replace(compositions=np.concatenate(block_compositions))


def refit_topics(cells: BatchedCounts, model: TopicModel, priors: Priors) -> TopicModel:
    """Run one EM step on the topics only, streaming the counts in blocks."""
    block_sums = (
        compute_expected_counts(block, model.compositions[rows], model.topics)[1]
        for rows, block in cells.iterate_blocks()
    )
    return _update_topics(cells, model, reduce(np.add, block_sums), priors)


def compute_log_likelihoods(cells: BatchedCounts, model: TopicModel) -> np.ndarray:
    """Compute each cell's log-likelihood, omitting the constant multinomial coefficient."""
    entries = cells.by_feature.tocoo()
    log_probabilities = np.log(
        predict_entry_probabilities(entries, model.compositions, model.topics)
    )
    log_probabilities += np.log(model.biases[cells.batches[entries.row], entries.col])
    sums = np.bincount(entries.row, entries.data * log_probabilities, len(cells.batches))
    return sums - cells.depths * np.log(_compute_cell_capture_rates(cells, model))


def _compute_topic_capture_rates(cells: BatchedCounts, model: TopicModel) -> np.ndarray:
    """Compute the mean bias of each topic's features in each cell's batch, as cells x topics."""
    return (model.biases @ model.topics)[cells.batches]


def _compute_cell_capture_rates(cells: BatchedCounts, model: TopicModel) -> np.ndarray:
    return np.einsum("ik,ik->i", model.compositions, _compute_topic_capture_rates(cells, model))


def _update_topics(
    cells: BatchedCounts, model: TopicModel, by_feature: np.ndarray, priors: Priors
) -> TopicModel:
    """Update topics and batch biases, with gamma priors on fold changes and on biases.

    Fold changes are relative to the pooled cells.
    """
    sizes = cells.depths / _compute_cell_capture_rates(cells, model)
    weighted = model.compositions * sizes[:, None]
    exposure = np.array(
        [
            np.bincount(cells.batches, topic_weights, cells.n_batches)
            for topic_weights in weighted.T
        ],
        np.float32,
    ).T
    prior_exposure = priors.feature / cells.feature_fractions[:, None]
    topics = normalise_probabilities(
        (by_feature + priors.feature) / (np.dot(model.biases.T, exposure) + prior_exposure), 0
    )
    if cells.n_batches == 1:
        return model._replace(topics=topics)
    biases = (cells.totals + BIAS_PRIOR) / (exposure @ topics.T + BIAS_PRIOR)
    # Biases average 1, so that the topics are those of the average batch.
    return TopicModel(
        model.compositions,
        topics,
        biases / (normalise_probabilities(exposure.sum(axis=1), 0) @ biases),
    )


def _compute_batch_terms(cells: BatchedCounts, model: TopicModel) -> float:
    if cells.n_batches == 1:
        return 0.0
    bias_term = (cells.totals * np.log(model.biases)).sum(dtype=float)
    return float(bias_term - cells.depths @ np.log(_compute_cell_capture_rates(cells, model)))


def _compute_log_prior(cells: BatchedCounts, model: TopicModel, priors: Priors) -> float:
    fold_changes = model.topics / cells.feature_fractions[:, None]
    return float(
        (priors.cell * np.log(model.compositions)).sum(dtype=float)
        + priors.feature * (np.log(fold_changes) - fold_changes).sum(dtype=float)
        + BIAS_PRIOR * (np.log(model.biases) - model.biases).sum(dtype=float)
    )


def _extrapolate_model(previous: TopicModel, current: TopicModel, momentum: float) -> TopicModel:
    compositions, topics = (
        new * np.exp(momentum * np.log(new / old))
        for old, new in zip(previous[:2], current[:2], strict=True)
    )
    return TopicModel(
        normalise_probabilities(compositions, 1), normalise_probabilities(topics, 0), current.biases
    )
