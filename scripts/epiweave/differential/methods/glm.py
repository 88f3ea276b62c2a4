"""Negative-binomial GLMs with a shared design. Arrays are features x replicates."""

from collections.abc import Callable

import numpy as np
from scipy.special import betaln

from epiweave.numerics.parallel import map_ordered, split_into_blocks

RIDGE = 1e-6
MAX_COEFFICIENT = 30
MAX_ITERATIONS, TOLERANCE = 100, 1e-6
# Grid search over log dispersion, refined by halving the step down to about 0.1%.
GRID_POINTS, BISECTION_COUNT = 9, 11
_FEATURE_BLOCK_SIZE = 1_000


def map_feature_blocks(
    fit: Callable[[slice], tuple[np.ndarray, ...]], n_features: int
) -> list[np.ndarray]:
    """Apply `fit` to blocks of features in threads, and concatenate the results.

    Blocks bound memory use: in a paired design, each feature has a large information matrix.
    """
    block_results = map_ordered(fit, split_into_blocks(n_features, _FEATURE_BLOCK_SIZE))
    return [np.concatenate(results) for results in zip(*block_results, strict=True)]


def compute_irls_weights(means: np.ndarray, dispersion: np.ndarray) -> np.ndarray:
    return means / (1 + means * dispersion[:, None])


def compute_fisher_information(weights: np.ndarray, design: np.ndarray) -> np.ndarray:
    """Return Xᵀ W X for each feature."""
    return np.tensordot(weights, design[:, :, None] * design[:, None, :], 1)


def compute_leverages(weights: np.ndarray, design: np.ndarray) -> np.ndarray:
    inverse = np.linalg.inv(
        compute_fisher_information(weights, design) + RIDGE * np.eye(design.shape[1])
    )
    return weights * np.tensordot(inverse, design.T[:, None, :] * design.T[None, :, :], 2)


def fit_coefficients(
    counts: np.ndarray,
    size_factors: np.ndarray,
    design: np.ndarray,
    dispersion: np.ndarray,
    min_mean: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Fit by IRLS, with means of at least `min_mean`; also return a convergence mask."""
    betas = np.log(counts / size_factors + 0.1) @ np.linalg.pinv(design).T
    unconverged, ridge = np.arange(len(counts)), RIDGE * np.eye(design.shape[1])
    for _ in range(MAX_ITERATIONS):
        means = np.maximum(size_factors * np.exp(betas[unconverged] @ design.T), min_mean)
        irls_weights, working = (
            compute_irls_weights(means, dispersion[unconverged]),
            np.log(means / size_factors) - 1,
        )
        target = (irls_weights * (working + counts[unconverged] / means)) @ design
        solved = np.linalg.solve(
            compute_fisher_information(irls_weights, design) + ridge, target[..., None]
        )[..., 0]
        step = solved.clip(-MAX_COEFFICIENT, MAX_COEFFICIENT) - betas[unconverged]
        max_step = np.abs(step).max(axis=1)
        betas[unconverged] += step / np.maximum(max_step, 1)[:, None]  # a long step can overshoot
        if not len(unconverged := unconverged[max_step > TOLERANCE]):
            break
    return betas, ~np.isin(np.arange(len(counts)), unconverged)


def fit_dispersions(
    counts: np.ndarray,
    means: np.ndarray,
    design: np.ndarray,
    bounds: tuple[float, float],
    prior_dispersion: np.ndarray,
    prior_variance: float,
) -> np.ndarray:
    """Return MAP dispersions under a log-normal prior centred on `prior_dispersion`."""
    grid, step = np.linspace(np.log(bounds[0]), np.log(bounds[1]), GRID_POINTS, retstep=True)

    def compute_log_posterior(log_dispersion: np.ndarray) -> np.ndarray:
        likelihood = _compute_cox_reid_likelihood(counts, means, design, np.exp(log_dispersion))
        return likelihood - np.square(log_dispersion - np.log(prior_dispersion)) / (
            2 * prior_variance
        )

    grid_posteriors = np.array(
        [compute_log_posterior(np.full(len(counts), point)) for point in grid]
    )
    best, max_posterior = grid[grid_posteriors.argmax(axis=0)], grid_posteriors.max(axis=0)
    for bisection in range(1, BISECTION_COUNT + 1):
        for log_dispersion in (best + np.array([[-step], [step]]) / 2**bisection).clip(
            grid[0], grid[-1]
        ):
            log_posterior = compute_log_posterior(log_dispersion)
            best, max_posterior = (
                np.where(log_posterior > max_posterior, log_dispersion, best),
                np.maximum(log_posterior, max_posterior),
            )
    return np.exp(best)


def _compute_cox_reid_likelihood(
    counts: np.ndarray, means: np.ndarray, design: np.ndarray, dispersion: np.ndarray
) -> np.ndarray:
    """Return the adjusted profile log-likelihood (Cox and Reid 1987)."""
    shape = 1 / dispersion[:, None]
    log_binomial = -betaln(counts + 1, shape) - np.log(counts + shape)
    log_pmf = log_binomial - shape * np.log1p(means / shape) - counts * np.log1p(shape / means)
    log_determinant = np.linalg.slogdet(
        compute_fisher_information(compute_irls_weights(means, dispersion), design)
    )[1]
    return log_pmf.sum(axis=1) - log_determinant / 2
