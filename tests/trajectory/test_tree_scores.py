"""Trajectory benchmark metrics, on small trees with known scores."""

import importlib

import numpy as np
import pytest

from projects import CHECKOUT


@pytest.fixture
def measures(monkeypatch):
    monkeypatch.syspath_prepend(CHECKOUT / "benchmarks")
    return importlib.import_module("trajectory_scores")


def build_tree(measures, parents, starts=None):
    """Build a tree with one cell per branch, 0.5 units from the branch's start."""
    starts = np.zeros(len(parents)) if starts is None else np.array(starts)
    return measures.Tree(np.array(parents), starts, np.arange(len(parents)), starts + 0.5)


@pytest.mark.parametrize(
    ("parents", "expected"),
    [([-1, 0, 0, 2, 2], 1), ([-1, 0, 1, 1, 2], 1 - 2 / 6), ([-1, 0, 0, 0], 1 - 3 / 7), ([-1], 0)],
)
def test_edge_accuracy_matches_known_values(measures, parents, expected):
    inferred = measures.simplify_tree(build_tree(measures, parents))
    assert measures.compute_edge_accuracy(
        build_tree(measures, [-1, 0, 0, 1, 1]), inferred
    ) == pytest.approx(expected)


def test_branch_f1_is_half_for_merged_branches(measures):
    assert measures.compute_branch_f1(np.array([0, 0, 1, 1]), np.zeros(4)) == 0.5


def test_tree_distances_are_geodesic(measures):
    forks = build_tree(measures, [-1, 0, 0, 1, 1], [0, 1, 1, 2, 2])
    assert measures.compute_tree_distances(forks, np.array([3])).ravel().tolist() == [2, 1, 2, 0, 1]
