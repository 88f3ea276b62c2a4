"""Joint embedding of several assays of the same cells, with signal-weighted components."""

from collections.abc import Sequence

import numpy as np

from epiweave.embedding.embed import Embedding
from epiweave.numerics.decomposition import compute_principal_axes
from epiweave.numerics.neighbours import find_cell_neighbours
from epiweave.numerics.sparse import compute_reciprocal

MAX_CELLS = 3_000
NEIGHBOUR_COUNT = 15
FOLD_COUNT = 5
MAX_R_SQUARED = 0.95


def compute_component_weights(
    assays: Sequence[np.ndarray], rng: np.random.Generator
) -> list[np.ndarray]:
    """Return the variance of each assay's components in the joint embedding; the total is 1.

    A component's weight is the information, -log(1 - r²), with which a cell's neighbours in the
    other components predict it. Its fraction of its assay's variance is added, to retain structure
    that only this component shows.
    """
    fractions = np.concatenate(
        [assay.var(axis=0) / (assay.var(axis=0).sum() + 1e-12) for assay in assays]
    )
    points = _scale_to_variances(np.hstack(assays), fractions)[
        rng.permutation(len(assays[0]))[:MAX_CELLS]
    ]
    fold, correlations = np.arange(len(fractions)) % FOLD_COUNT, np.zeros(len(fractions))
    for is_held_out in (fold == fold_index for fold_index in np.unique(fold)):
        neighbours = find_cell_neighbours(
            points[:, ~is_held_out], min(NEIGHBOUR_COUNT, len(points) // 2)
        )
        observed, predicted = (
            points[:, is_held_out],
            points[:, is_held_out][neighbours.indices].mean(axis=1),
        )
        correlations[is_held_out] = (
            _scale_to_variances(observed, 1) * _scale_to_variances(predicted, 1)
        ).mean(axis=0)
    weights = fractions - np.log1p(-np.minimum(correlations.clip(0) ** 2, MAX_R_SQUARED))
    return np.split(weights / weights.sum(), np.cumsum([assay.shape[1] for assay in assays])[:-1])


def compute_joint_coordinates(
    assays: Sequence[np.ndarray], weights: Sequence[np.ndarray]
) -> np.ndarray:
    """Concatenate the weighted assays, and rotate to principal axes, preserving distances."""
    points = _scale_to_variances(np.hstack(assays), np.concatenate(weights))
    return (points @ compute_principal_axes(points)).astype(np.float32)


def compute_joint_embedding(assays: Sequence[Embedding], rng: np.random.Generator) -> Embedding:
    """Combine the embeddings that have at least one signal component."""
    informative = [assay for assay in assays if assay.signal.size] or assays[:1]
    if len(informative) == 1:
        return informative[0]
    coordinates = [assay.coordinates for assay in informative]
    weights = compute_component_weights(coordinates, rng)
    signals = [
        _scale_to_variances(assay.signal, assay_weights[: assay.signal.shape[1]])
        for assay, assay_weights in zip(informative, weights, strict=True)
    ]
    return Embedding(compute_joint_coordinates(coordinates, weights), np.hstack(signals))


def _scale_to_variances(points: np.ndarray, variances: np.ndarray | float) -> np.ndarray:
    return (
        (points - points.mean(axis=0)) * compute_reciprocal(points.std(axis=0)) * np.sqrt(variances)
    )
