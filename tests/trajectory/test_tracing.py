import numpy as np
import pytest
from scipy.sparse import csr_matrix, diags
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr

from epiweave.errors import InputError
from epiweave.numerics.graphs import build_neighbour_graphs
from epiweave.numerics.neighbours import find_cell_neighbours
from epiweave.numerics.parallel import THREADS
from epiweave.runtime.settings.validation import complete_settings
from epiweave.simulation.lineages import simulate_lineages
from epiweave.trajectory.diffusion import build_affinity_graph, compute_diffusion_map
from epiweave.trajectory.fates import DRIFT, compute_fate_probabilities
from epiweave.trajectory.layout import compute_force_directed_layout
from epiweave.trajectory.local_maxima import (
    build_maximin_tree,
    compute_saddle_times,
    find_pseudotime_maxima,
)
from epiweave.trajectory.paga import compute_paga_connectivities, compute_paga_positions
from epiweave.trajectory.tracing import infer_trajectory

SETTINGS = complete_settings({"samples": "", "trajectory": {}})["trajectory"]
FORK, TWO_FORKS = [-1, 0, 0], [-1, 0, 0, 1, 1]


def run_trajectory(coordinates, is_root=None, terminal_masks=None):
    is_root = np.arange(len(coordinates)) == 0 if is_root is None else is_root
    return infer_trajectory(
        coordinates, is_root, terminal_masks or {}, SETTINGS, np.random.default_rng(0)
    )


def build_path_graph(length):
    return csr_matrix(diags([1.0, 1.0], [-1, 1], (length, length)))


def test_fate_probabilities_match_gamblers_ruin():
    fates = compute_fate_probabilities(
        build_path_graph(11), np.zeros(11), np.array([0, *[-1] * 9, 1])
    )
    np.testing.assert_allclose(fates[:, 1], np.arange(11) / 10, atol=1e-7)


def test_fate_probabilities_match_dense_matrix_power():
    coordinates, truth = simulate_lineages(TWO_FORKS, 300, 0)
    graph, times = build_affinity_graph(coordinates, 15), truth["time"].to_numpy() / 3
    last = [truth["time"][truth["branch"] == leaf].idxmax() for leaf in (2, 3, 4)]
    terminal_labels = np.full(300, -1)
    terminal_labels[last] = range(3)
    transitions = graph.toarray() * np.exp(DRIFT * times / 2)
    transitions[last] = np.eye(300)[last]
    expected = np.linalg.matrix_power(transitions / transitions.sum(axis=1, keepdims=True), 2**24)[
        :, last
    ]
    np.testing.assert_allclose(
        compute_fate_probabilities(graph, times, terminal_labels), expected, atol=1e-5
    )


def test_diffusion_map_matches_dense_eigenpairs():
    graph = build_affinity_graph(simulate_lineages(FORK, 200, 0)[0], 15)
    result = compute_diffusion_map(graph, 5, np.random.default_rng(0))
    transitions = graph.toarray() / graph.toarray().sum(axis=1, keepdims=True)
    np.testing.assert_allclose(
        result.eigenvalues, np.sort(np.linalg.eigvals(transitions).real)[:-7:-1]
    )
    np.testing.assert_allclose(
        transitions @ result.vectors, result.vectors * result.eigenvalues, atol=1e-4
    )


def test_maxima_and_saddles_match_known_profile():
    times = np.array([0.9, 0.6, 0.3, 0.4, 0.5, 0.45, 0.48, 0.0, 0.7, 1.0])
    maximin_tree = build_maximin_tree(build_path_graph(10), times)
    assert find_pseudotime_maxima(maximin_tree, times, 0.01, 1) == [9, 0, 4, 6]
    assert find_pseudotime_maxima(maximin_tree, times, 0.1, 1) == [9, 0, 4]
    assert find_pseudotime_maxima(maximin_tree, times, 0.01, 5) == [9, 0]
    assert compute_saddle_times(maximin_tree, times, [0, 4, 9]).tolist() == [
        [0.9, 0.3, 0],
        [0.3, 0.5, 0],
        [0, 0, 1],
    ]


@pytest.mark.parametrize("seed", range(3))
def test_trajectory_recovers_simulated_tree(seed):
    coordinates, truth = simulate_lineages(TWO_FORKS, 1_500, seed)
    result = run_trajectory(coordinates)
    leaves = truth["branch"].to_numpy()[result.terminals]
    assert sorted(leaves) == [2, 3, 4]
    branch_by_leaves = {(2, 3, 4): 0, (3, 4): 1, (2,): 2, (3,): 3, (4,): 4}
    branches = np.array(
        [branch_by_leaves[tuple(sorted(leaves[mask]))] for mask in result.tree.fates]
    )
    assert (branches[result.tree.branches] == truth["branch"]).mean() > 0.75
    assert spearmanr(result.pseudotime, truth["time"]).statistic > 0.9
    assert (result.pseudotime[result.root], result.pseudotime.max()) == (0, 1)


@pytest.mark.parametrize("seed", range(3))
def test_trajectory_has_one_fate_for_linear_data(seed):
    result = run_trajectory(simulate_lineages([-1, 0, 1], 1_000, seed)[0])
    assert result.tree.parents.tolist() == [-1]
    np.testing.assert_allclose(result.fates, 1)


def test_trajectory_uses_medoid_root_and_drops_upstream_maxima():
    coordinates, truth = simulate_lineages(FORK, 900, 0)
    result = run_trajectory(coordinates, (truth["branch"] == 0).to_numpy())
    assert 0.3 < truth["time"][result.root] < 0.7
    assert sorted(truth["branch"][result.terminals]) == [1, 2]


def test_terminal_states_are_robust_to_mislabelled_cell():
    coordinates, truth = simulate_lineages(TWO_FORKS, 1_000, 0)
    short, long = (truth["branch"].to_numpy() == leaf for leaf in (2, 3))
    short[truth["time"].idxmax()] = True
    result = run_trajectory(coordinates, terminal_masks={"short": short, "long": long})
    assert truth["branch"][result.terminals].tolist() == [2, 3]
    assert np.median(result.fates[truth["branch"] == 4, 1]) > 0.8


def test_trajectory_excludes_disconnected_cells():
    coordinates, truth = simulate_lineages(FORK, 700, 0)
    is_far = np.arange(700) >= 600
    coordinates[is_far] += 10
    result = run_trajectory(coordinates)
    assert result.cells.tolist() == list(range(600))
    assert sorted(truth["branch"][result.terminals]) == [1, 2]
    with pytest.raises(InputError, match=r"terminal_states\.far: not connected to the root"):
        run_trajectory(coordinates, terminal_masks={"far": is_far})


def test_trajectory_rejects_duplicate_terminal_cells():
    coordinates, rows = simulate_lineages(FORK, 200, 0)[0], np.arange(200)
    with pytest.raises(InputError, match="same cell as the root"):
        run_trajectory(coordinates, terminal_masks={"a": rows == 0})
    with pytest.raises(InputError, match="same cell as 'a'"):
        run_trajectory(coordinates, terminal_masks={"a": rows == 5, "b": rows == 5})


def test_trajectory_handles_few_or_duplicate_cells():
    coordinates = simulate_lineages([-1], 20, 0, noise=0.01)[0]
    for cells in (coordinates, np.repeat(coordinates, 15, axis=0), np.ones((40, 3))):
        result = run_trajectory(cells)
        assert np.isfinite(result.pseudotime).all()
        np.testing.assert_allclose(result.fates.sum(axis=1), 1)
    with pytest.raises(InputError, match="requires at least 15 cells; got 9"):
        run_trajectory(coordinates[:9])


def test_trajectory_is_thread_count_invariant():
    coordinates = simulate_lineages(TWO_FORKS, 2_000, 0)[0]
    serial, token = run_trajectory(coordinates), THREADS.set(3)
    threaded = run_trajectory(coordinates)
    THREADS.reset(token)
    np.testing.assert_array_equal(serial.fates, threaded.fates)


def test_paga_matches_dense_edge_counts():
    coordinates, truth = simulate_lineages(TWO_FORKS, 500, 0)
    graph, groups = build_neighbour_graphs(coordinates, 15)[0]["distances"], truth["branch"]
    membership = np.eye(5)[groups]
    observed = membership.T @ (graph.toarray() > 0) @ membership
    null = np.outer(observed.sum(axis=1), membership.sum(axis=0)) / 499
    expected = np.minimum((observed + observed.T) / (null + null.T), 1) * (1 - np.eye(5))
    np.testing.assert_allclose(compute_paga_connectivities(graph, groups.to_numpy()), expected)


@pytest.mark.parametrize("n_groups", [1, 3])
def test_paga_of_disconnected_groups_is_zero(n_groups):
    groups = np.arange(120) % n_groups
    coordinates = np.random.default_rng(0).normal(size=(120, 10)) + 50 * np.eye(10)[groups]
    graph = build_neighbour_graphs(coordinates, 15)[0]["distances"]
    np.testing.assert_array_equal(
        compute_paga_connectivities(graph, groups), np.zeros((n_groups, n_groups))
    )


def test_layout_preserves_branch_structure():
    coordinates, truth = simulate_lineages(TWO_FORKS, 1_000, 0)
    graphs, rng = build_neighbour_graphs(coordinates, 15)[0], np.random.default_rng(0)
    groups = truth["branch"].to_numpy()
    start = compute_paga_positions(compute_paga_connectivities(graphs["distances"], groups), rng)[
        groups
    ]
    layout = compute_force_directed_layout(graphs["connectivities"], start, rng)
    layout_neighbours = find_cell_neighbours(layout, 5).indices
    embedding_neighbours = find_cell_neighbours(coordinates, 5).indices
    layout_purity, embedding_purity = (
        (groups[n] == groups[:, None]).mean() for n in (layout_neighbours, embedding_neighbours)
    )
    assert layout_purity > 0.9 * embedding_purity
    for branch in range(5):  # each starts at one point, so any order comes from the forces
        mask = groups == branch
        assert spearmanr(pdist(layout[mask]), pdist(truth[["time"]][mask])).statistic > 0.6


def test_layout_does_not_collapse_disconnected_groups():
    rng, groups = np.random.default_rng(0), np.arange(120) % 3
    coordinates = rng.normal(size=(120, 10)) + 50 * np.eye(10)[groups]
    graph = build_neighbour_graphs(coordinates, 15)[0]["connectivities"]
    layout = compute_force_directed_layout(graph, coordinates[:, :2], rng)
    assert 0.01 < layout[groups == 0].std(axis=0).mean() / layout.std() < 0.3
