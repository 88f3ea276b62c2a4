import numpy as np
import pytest
from scipy.sparse import csr_matrix

from epiweave.clustering.consensus import eigengenes
from epiweave.clustering.consensus.eigengenes import (
    compute_module_eigengenes,
    compute_topological_overlap,
)


def simulate_log_counts(rates, rng):
    return csr_matrix(np.log1p(rng.poisson(rates)), dtype=np.float32)


def test_eigengenes_recover_simulated_modules_from_subsample(monkeypatch):
    monkeypatch.setattr(eigengenes, "MAX_CELLS", 300)
    monkeypatch.setattr(eigengenes, "MAX_FEATURES", 150)
    rng = np.random.default_rng(0)
    active = rng.random((900, 3)) < [0.5, 0.3, 0.1]
    rates = np.full((900, 400), 0.3)
    rates[:, 310:] += 15 * np.repeat(active, [45, 30, 15], axis=1)
    scores = compute_module_eigengenes(simulate_log_counts(rates, rng), rng)
    assert scores.shape == (900, 3)
    assert np.diag(np.corrcoef(scores.T, active.T)[:3, 3:]).min() > 0.97


@pytest.mark.parametrize("rate", [0, 2])
def test_eigengenes_are_empty_for_independent_features(rate):
    rng = np.random.default_rng(0)
    assert compute_module_eigengenes(
        simulate_log_counts(np.full((300, 200), rate), rng), rng
    ).shape == (300, 0)


def test_topological_overlap_matches_definition():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(30, 6)) + rng.normal(size=(30, 1))
    adjacency = np.corrcoef(values.T) ** 4 - np.eye(6)
    shared = sum(adjacency[1, other] * adjacency[other, 4] for other in range(6))
    expected = (shared + adjacency[1, 4]) / (
        min(adjacency[1].sum(), adjacency[4].sum()) + 1 - adjacency[1, 4]
    )
    assert compute_topological_overlap(values - values.mean(axis=0))[1, 4] == pytest.approx(
        expected
    )
