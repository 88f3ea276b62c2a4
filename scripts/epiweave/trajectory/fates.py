"""Fate probabilities: absorption probabilities of a pseudotime-biased random walk."""

import numpy as np
from scipy.sparse import csr_matrix, diags, identity
from scipy.sparse.linalg import cg

from epiweave.numerics.parallel import map_ordered
from epiweave.trajectory.diffusion import build_symmetric_transitions

# Log ratio of the transition bias at pseudotime 1 to that at the root.
DRIFT = 8.0


def compute_fate_probabilities(
    graph: csr_matrix, pseudotime: np.ndarray, terminal_labels: np.ndarray
) -> np.ndarray:
    """Return cells x fates. `terminal_labels` is each absorbing cell's fate, or else -1.

    Edges are reweighted by pseudotime and none is removed. Every cell can therefore reach every
    terminal state, and the linear system is symmetric, so conjugate gradients can solve it.
    """
    order = np.argsort(pseudotime, kind="stable")
    time_bias = diags(np.exp(DRIFT * pseudotime / 2))
    transitions, scale = build_symmetric_transitions(time_bias @ graph @ time_bias)
    fates = (terminal_labels[:, None] == np.arange(terminal_labels.max() + 1)).astype(float)
    transient_rows = order[terminal_labels[order] < 0]  # pseudotime order improves memory locality
    system = (
        identity(len(transient_rows), format="csr") - transitions[transient_rows][:, transient_rows]
    )

    def solve_fate(right_hand_side: np.ndarray) -> np.ndarray:
        solution, exit_code = cg(system, right_hand_side, rtol=1e-9)
        if exit_code:
            raise ArithmeticError("the fate probabilities did not converge")
        return np.maximum(solution * scale[transient_rows], 0)

    solutions = np.array(
        list(map_ordered(solve_fate, (transitions[transient_rows] @ (fates / scale[:, None])).T))
    )
    fates[transient_rows] = (solutions / solutions.sum(axis=0)).T
    return fates
