"""Simulation of groups of unequal size and depth, for evaluating differential tests."""

import numpy as np
from anndata import AnnData
from scipy.sparse import csr_matrix

# The median count of a feature in a typical cell, and the negative-binomial dispersion.
COUNT_DISTRIBUTIONS = {"binary": (0.05, 0.1), "sparse": (0.05, 0.5), "deep": (1.0, 1.0)}


def simulate_counts(
    distribution: str,
    sizes: list[int],
    depths: list[float],
    n_features: int,
    seed: int,
    n_changed: int = 0,
) -> tuple[AnnData, np.ndarray]:
    """Return counts and each cell's group. The first `n_changed` features double in group 0.

    Within a group, depth varies about tenfold around the group's entry in `depths`.
    """
    rng = np.random.default_rng(seed)
    median_count, dispersion = COUNT_DISTRIBUTIONS[distribution]
    groups = np.repeat(np.arange(len(sizes)), sizes)
    depth = np.array(depths)[groups] * rng.lognormal(0, 0.6, len(groups))
    means = np.outer(depth, rng.lognormal(np.log(median_count), 1.3, n_features))
    means[groups == 0, :n_changed] *= 2
    gamma_shapes = 1 / rng.lognormal(np.log(dispersion), 0.5, n_features)
    counts = rng.poisson(rng.gamma(gamma_shapes, means / gamma_shapes))
    return AnnData(
        csr_matrix(counts > 0 if distribution == "binary" else counts, dtype=np.uint32)
    ), groups
