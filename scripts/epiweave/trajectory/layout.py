"""A force-directed layout, with the forces of ForceAtlas2 (Jacomy 2014)."""

import numpy as np
from scipy.sparse import csr_matrix, diags

from epiweave.numerics.sparse import compute_reciprocal

N_STEPS = 300
REPULSION_SAMPLE_COUNT = 10
MOMENTUM = 0.8
# Connected components do not attract each other, so without a floor they collapse to points.
MIN_TENSION = 0.002


def compute_force_directed_layout(
    graph: csr_matrix, initial_positions: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Lay out `graph` with linear attraction along edges and 1 / distance repulsion.

    Repulsion is estimated from `REPULSION_SAMPLE_COUNT` random pairings per step.
    """
    transitions = (diags(compute_reciprocal(graph.sum(axis=1).A1)) @ graph).astype(np.float32)
    order = rng.permutation(len(initial_positions))  # so that a rolled copy pairs cells at random
    transitions = transitions[order][:, order]
    positions = (initial_positions - initial_positions.mean(axis=0)) / (
        initial_positions.std() or 1
    ) + rng.normal(0, 0.1, initial_positions.shape)
    positions = np.ascontiguousarray(positions[order].T, np.float32)
    velocity = np.zeros_like(positions)
    for step in range(N_STEPS):
        attraction = np.array([transitions @ axis for axis in positions]) - positions
        repulsion = _compute_repulsion(positions, rng)
        # Balance the radial work of the two forces, so that the layout's scale is stable.
        tension = max(-np.vdot(attraction, positions), MIN_TENSION * positions.size)
        repulsion_scale = tension / np.vdot(repulsion, positions)
        velocity = MOMENTUM * velocity + (1 - step / N_STEPS) * (
            attraction + repulsion_scale * repulsion
        )
        positions += velocity
        positions = (positions - positions.mean(axis=1, keepdims=True)) / positions.std()
    return positions.T[np.argsort(order)]


def _compute_repulsion(positions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    repulsion = np.zeros_like(positions)
    for shift in rng.integers(1, positions.shape[1], REPULSION_SAMPLE_COUNT):
        displacements = positions - np.roll(positions, shift, axis=1)
        force = displacements / (np.square(displacements).sum(axis=0) + 1e-3)
        repulsion += force - np.roll(force, -shift, axis=1)
    return repulsion
