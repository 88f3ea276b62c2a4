"""Batched posterior modes of small negative-binomial models, by damped Fisher scoring."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

# Maps gene rows and their parameters (genes x fits x parameters) to log rates (genes x fits x
# pools) and their Jacobian (genes x fits x parameters x pools).
Model = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
# Maps the same arguments to additional unit-variance residuals and their Jacobian.
Penalty = Model

MAX_ITERATIONS = 40
MAX_STEP_SIZE = 1.5
TOLERANCE = 0.01
MAX_LOG_RATE = 12


class PoolSums(NamedTuple):
    """Genes x fits x pools arrays.

    `expected` is the count at a log rate of 0, and `shapes` is r in the variance mean + mean² / r.
    """

    counts: np.ndarray
    expected: np.ndarray
    shapes: np.ndarray


class Prior(NamedTuple):
    """Independent normal distributions."""

    means: np.ndarray
    sds: np.ndarray


class Fit(NamedTuple):
    parameters: np.ndarray
    log_rates: np.ndarray
    log_posterior: np.ndarray
    gradient: np.ndarray
    information: np.ndarray


def fit_posterior_modes(
    model: Model, prior: Prior, sums: PoolSums, penalty: Penalty | None = None
) -> Fit:
    """Fit all genes. A gene converges when no fit's predicted gain exceeds `TOLERANCE`."""

    def evaluate(rows: np.ndarray, parameters: np.ndarray) -> Fit:
        fit = _evaluate(model, rows, parameters, prior, sums)
        return _add_penalty(fit, *penalty(rows, parameters)) if penalty else fit

    rows, identity = np.arange(len(sums.counts)), np.eye(len(prior.means))
    best = evaluate(rows, np.tile(prior.means, (*sums.counts.shape[:2], 1)))
    damping = np.ones(best.log_posterior.shape)
    for _ in range(MAX_ITERATIONS):
        curvature = best.information[rows] + damping[rows, :, None, None] * identity
        steps = np.linalg.solve(curvature, best.gradient[rows, ..., None])[..., 0]
        is_active = (steps * best.gradient[rows]).sum(axis=2).max(axis=1) > TOLERANCE
        rows, steps = rows[is_active], steps[is_active]
        if not len(rows):
            break
        steps /= np.maximum(np.abs(steps).max(axis=2, keepdims=True) / MAX_STEP_SIZE, 1)
        candidate = evaluate(rows, best.parameters[rows] + steps)
        is_better = candidate.log_posterior > best.log_posterior[rows]
        gene, fit = np.nonzero(is_better)
        for best_array, candidate_array in zip(best, candidate, strict=True):
            best_array[rows[gene], fit] = candidate_array[gene, fit]
        damping[rows] = np.where(is_better, damping[rows] / 3, damping[rows] * 8 + 1)
    return best


def build_linear_model(covariates: np.ndarray) -> Model:
    """Build a log-linear model. `covariates` is genes x fits x parameters x pools."""

    def predict(rows: np.ndarray, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gene_covariates = covariates[rows]
        return (parameters[:, :, None] @ gene_covariates)[:, :, 0], gene_covariates

    return predict


def compute_nb_log_likelihood(
    counts: np.ndarray, means: np.ndarray, shapes: np.ndarray
) -> np.ndarray:
    """Compute the log-likelihood, omitting terms that do not depend on `means`."""
    return counts * np.log(means + 1e-30) - (counts + shapes) * np.log1p(means / shapes)


def _evaluate(
    model: Model, rows: np.ndarray, parameters: np.ndarray, prior: Prior, sums: PoolSums
) -> Fit:
    counts, expected, shapes = (array[rows] for array in sums)
    log_rates, jacobian = model(rows, parameters)
    log_rates = log_rates.clip(-MAX_LOG_RATE, MAX_LOG_RATE)
    means = expected * np.exp(log_rates)
    weights = shapes / (shapes + means)
    prior_z_scores = (parameters - prior.means) / prior.sds
    return Fit(
        parameters,
        log_rates,
        compute_nb_log_likelihood(counts, means, shapes).sum(axis=2)
        - np.square(prior_z_scores).sum(axis=2) / 2,
        (jacobian @ (weights * (counts - means))[..., None])[..., 0] - prior_z_scores / prior.sds,
        (jacobian * (weights * means)[:, :, None]) @ jacobian.mT + np.diag(prior.sds**-2.0),
    )


def _add_penalty(fit: Fit, residuals: np.ndarray, jacobian: np.ndarray) -> Fit:
    return fit._replace(
        log_posterior=fit.log_posterior - np.square(residuals).sum(axis=2) / 2,
        gradient=fit.gradient - (jacobian @ residuals[..., None])[..., 0],
        information=fit.information + jacobian @ jacobian.mT,
    )
