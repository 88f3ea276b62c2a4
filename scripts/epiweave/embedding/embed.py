"""The cell embedding: covariate-corrected components, truncated and weighted by signal."""

from typing import NamedTuple

import numpy as np

from epiweave.embedding.covariates import (
    build_design_matrix,
    centre_within_groups,
    compute_residuals,
    fit_within_group_slopes,
)
from epiweave.embedding.integration.correction import count_batch_components, integrate_batches
from epiweave.embedding.missing_values import decompose_observed
from epiweave.embedding.profiles import Profiles
from epiweave.embedding.separated_groups import find_separated_populations
from epiweave.numerics.decomposition import Components, decompose_matrix, estimate_noise_edge
from epiweave.numerics.neighbours import compute_coarse_partition
from epiweave.numerics.sparse import compute_reciprocal, normalise_rows

COMPUTED_COMPONENT_COUNT = 56
MIN_COMPONENTS = 10
MAX_DEPTH_GROUPS = 15
CELLS_PER_DEPTH_GROUP = 30
# Groupings per round. The first round's slopes improve the groups of the second.
DEPTH_GROUPING_COUNTS = (4, 16)


class Embedding(NamedTuple):
    """`coordinates` are L2-normalised, which improves neighbours but distorts distances.

    `signal` preserves distances: it has only the components above the noise edge, divided by each
    cell's depth-dependent signal scale.
    """

    coordinates: np.ndarray
    signal: np.ndarray


def compute_components(
    profiles: Profiles,
    rng: np.random.Generator,
    n_components: int | None = None,
    computed_count: int = COMPUTED_COMPONENT_COUNT,
) -> Components:
    """Compute more components than are kept; the surplus is used to estimate the noise edge."""
    count = max(computed_count, (n_components or 0) + 8) + count_batch_components(profiles)
    if profiles.missing_values:
        return decompose_observed(profiles.matrix, count, rng)
    # Without L2 normalisation, cells with more detected genes would have more weight.
    matrix = normalise_rows(profiles.matrix) if profiles.log_expression else profiles.matrix
    return decompose_matrix(matrix, profiles.method, count, rng)


def compute_embedding(
    decomposition: Components,
    profiles: Profiles,
    rng: np.random.Generator,
    n_components: int | None = None,
    min_signal_count: int = 0,
) -> Embedding:
    scores, centred_depth = remove_nuisance_effects(
        decomposition.vectors * np.sqrt(decomposition.eigenvalues), profiles, rng
    )
    weighted, n_signal = _weight_components(scores, n_components)
    n_signal = max(n_signal, min_signal_count)
    signal = weighted[:, :n_signal] / _estimate_depth_scaling(weighted, profiles, centred_depth)
    if profiles.missing_values:  # signal is already uniform; L2 normalisation amplifies noise
        median_norm = np.median(np.linalg.norm(weighted, axis=1)) + 1e-12
        return Embedding((weighted / median_norm).astype(np.float32), signal)
    return Embedding(normalise_coordinates(weighted), signal)


def remove_nuisance_effects(
    scores: np.ndarray, profiles: Profiles, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Remove covariate, depth and batch effects from `scores`.

    Also return the depth terms, centred within groups of similar cells. Cell types differ in depth,
    so the depth slope is estimated within coarse groups, and never across well-separated
    populations. Several random groupings are averaged to reduce variance.
    """
    scores, depth = (
        compute_residuals(scores, build_design_matrix(profiles.covariates)),
        profiles.build_depth_design(),
    )
    n_groups = min(len(scores) // CELLS_PER_DEPTH_GROUP, MAX_DEPTH_GROUPS)
    weighted, n_signal = _weight_components(scores, None)
    strata = profiles.stratify_by_batch(
        find_separated_populations(weighted[:, :n_signal], depth[:, :1], n_groups, rng)
    )
    centred_depth = centre_within_groups(depth, strata)
    for n_groupings in DEPTH_GROUPING_COUNTS:
        corrected = scores - depth @ fit_within_group_slopes(scores, depth, centred_depth)
        coordinates = normalise_coordinates(_weight_components(corrected, None)[0])
        groupings = (
            compute_coarse_partition(coordinates, n_groups, rng) for _ in range(n_groupings)
        )
        stratified = (groups * len(strata) + strata for groups in groupings)
        centred_depth = np.mean(
            [centre_within_groups(depth, groups) for groups in stratified], axis=0
        )
    scores = scores - depth @ fit_within_group_slopes(scores, depth, centred_depth)
    if profiles.integration and profiles.n_batches > 1:
        weighted = _weight_components(scores, None)[0]
        depth_scaling = _estimate_depth_scaling(weighted, profiles, centred_depth)
        scores = integrate_batches(scores, weighted, depth_scaling, profiles, rng)
    return scores, centred_depth


def normalise_coordinates(coordinates: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(coordinates, axis=1, keepdims=True)
    return (coordinates * compute_reciprocal(norms)).astype(np.float32)


def _estimate_depth_scaling(
    weighted: np.ndarray, profiles: Profiles, centred_depth: np.ndarray
) -> np.ndarray:
    log_norms = np.log(np.linalg.norm(weighted, axis=1, keepdims=True) + 1e-12)
    depth = profiles.build_depth_design()[:, :1]
    return np.exp(depth @ fit_within_group_slopes(log_norms, depth, centred_depth[:, :1]))


def _weight_components(scores: np.ndarray, n_components: int | None) -> tuple[np.ndarray, int]:
    """Return shrunken principal component scores, and the number of signal components.

    Each component is scaled by its eigenvalue's excess over the first discarded one. Weak signal
    leaks into the components just below the noise edge, so about twice as many are kept.
    """
    eigenvalues, axes = np.linalg.eigh(scores.T @ scores)
    eigenvalues, axes = np.maximum(eigenvalues[::-1], 0), axes[:, ::-1]
    n_signal = int((eigenvalues > estimate_noise_edge(eigenvalues)).sum())
    default_count = min(max(2 * n_signal + 5, MIN_COMPONENTS), len(eigenvalues) * 4 // 5)
    count = min(n_components or max(default_count, 2), len(eigenvalues))
    floor = eigenvalues[count] if count < len(eigenvalues) else 0
    shrinkage = np.sqrt(np.maximum(1 - floor * compute_reciprocal(eigenvalues[:count]), 0))
    return scores @ axes[:, :count] * shrinkage, min(n_signal, count)
