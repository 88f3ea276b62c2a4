import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.sparse import csr_matrix
from scipy.stats import rankdata, spearmanr

from epiweave.covariation.correlation import (
    compute_gene_correlations,
    correlate_columns,
    rank_columns,
)
from epiweave.covariation.downsampling import choose_target_depth, downsample_counts
from epiweave.covariation.graph import (
    balance_links,
    build_correlation_links,
    to_transition_matrix,
    to_weighted_graph,
)
from epiweave.covariation.graph_cover import compute_graph_cover
from epiweave.covariation.metacells import UNSAMPLED, build_coclustering_graph, compute_footprints
from epiweave.numerics.neighbours import restrict_neighbours


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def simulate_correlated_counts(rng, n_cells, n_genes):
    return rng.poisson(rng.lognormal(0, 1, (n_cells, 1)) * rng.random(n_genes) * 3)


@pytest.mark.parametrize("row", [[30, 70], [30] + [1] * 70])
def test_downsampling_is_hypergeometric(rng, row):
    counts = csr_matrix(np.tile(row, (4_000, 1)))
    downsampled = downsample_counts(counts, 20, rng).toarray()
    assert (downsampled.sum(axis=1) == 20).all()
    assert (downsampled <= row).all()
    assert (downsampled[:, 0].mean(), downsampled[:, 0].var()) == pytest.approx(
        (6, 3.394), rel=0.06
    )
    assert not np.array_equal(downsampled[:1_000], downsampled[1_000:2_000])
    assert (counts.toarray() == row).all()


@pytest.mark.parametrize(("scale", "depth"), [(10, 500), (100, 750), (1_000, 5_000)])
def test_choose_target_depth_clamps_fifth_percentile(scale, depth):
    assert choose_target_depth(np.arange(101) * scale) == depth


def test_correlations_match_scipy_and_numpy(rng):
    counts = simulate_correlated_counts(rng, 200, 6)
    actual = compute_gene_correlations(rank_columns(csr_matrix(counts)))
    np.testing.assert_allclose(actual, spearmanr(counts).statistic, atol=1e-5)
    actual = correlate_columns(csr_matrix(counts), counts[:, :2])
    np.testing.assert_allclose(actual, np.corrcoef(counts.T)[:, :2], atol=1e-5)


def test_expected_correlation_matches_sampled_shuffles(rng):
    counts = simulate_correlated_counts(rng, 400, 4)
    counts = counts[np.argsort(counts[:, 0] + rng.random(400))]
    links = np.clip(np.arange(400)[:, None] + [-2, -1, 1, 2, 3], 0, 399)
    samples = (np.take_along_axis(links, rng.integers(5, size=counts.shape), 1) for _ in range(200))
    shuffled = [
        spearmanr(np.take_along_axis(counts, source_cells, 0)).statistic for source_cells in samples
    ]
    actual = compute_gene_correlations(
        rank_columns(csr_matrix(counts)), to_transition_matrix(links)
    )
    np.testing.assert_allclose(actual, np.mean(shuffled, axis=0), atol=0.01)


def test_random_neighbours_divide_correlation_by_neighbour_count(rng):
    values = csr_matrix(rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 20_000))
    neighbour_weights = to_transition_matrix(rng.integers(20_000, size=(20_000, 20)))
    assert compute_gene_correlations(values, neighbour_weights)[0, 1] == pytest.approx(
        0.04, abs=0.003
    )
    identity_weights = to_transition_matrix(np.arange(20_000)[:, None])
    np.testing.assert_allclose(
        compute_gene_correlations(values, identity_weights), compute_gene_correlations(values)
    )


def test_balance_links_matches_worked_example():
    points = np.array([0, 1, 3, 7])
    links = balance_links(np.argsort(np.abs(points - points[:, None])), 2)
    assert links.tolist() == [[1, 2], [0, 2], [1, 3], [2, 1]]
    assert to_weighted_graph(links, 2).toarray()[3].tolist() == [0, 0.5, 1, 0]


def test_balanced_graph_matches_dense_reference(rng):
    values, k = rng.lognormal(size=(150, 8)), 4
    rank = rankdata(-np.corrcoef(values), axis=1)
    product = np.where(np.maximum(rank, rank.T) <= 10 * k, rank * rank.T, np.inf)
    product[(product > 10 * k**2) | np.eye(150, dtype=bool)] = np.inf
    product[rankdata(product, "ordinal", axis=0) > 3 * k] = np.inf
    best = np.argsort(product, axis=1, kind="stable")[:, :k]
    expected = np.where(np.isfinite(np.take_along_axis(product, best, 1)), best, -1)
    links = build_correlation_links(np.vstack([values, np.zeros(8)]), k)
    np.testing.assert_array_equal(links, np.vstack([expected, [-1] * k]))


def test_links_are_restricted_to_retained_cells():
    links = np.array([[1, 2, 3], [0, -1, -1], [1, -1, -1], [2, 1, 0]])
    assert restrict_neighbours(links[[0, 2, 3]], np.array([0, 2, 3]), len(links), 2).tolist() == [
        [1, 2],
        [-1, -1],
        [1, 0],
    ]


def test_graph_cover_recovers_cliques(rng):
    clique = 1 - np.eye(60)
    groups = compute_graph_cover(
        csr_matrix(block_diag(clique, clique, 0), dtype=np.float32), 50, rng
    )
    assert list(groups) == [groups[0]] * 60 + [1 - groups[0]] * 60 + [-1]


def test_graph_cover_is_locally_optimal(rng):
    graph = to_weighted_graph(build_correlation_links(rng.normal(size=(600, 5)), 30), 30)
    groups = compute_graph_cover(graph, 15, rng)
    members = groups[:, None] == np.arange(groups.max() + 1)
    scores = (graph @ members) * (graph.T @ members) / (members.sum(axis=0) + ~members) ** 2
    assert groups.min() == 0
    assert groups.max() > 10
    assert (scores.argmax(axis=1) == groups).mean() > 0.995  # inertia stops a few


def test_coclustering_graph_matches_dense_count(rng):
    covers = rng.integers(UNSAMPLED, 4, (40, 30))
    coclustering = ((covers[:, None] == covers) & (covers >= 0)).sum(axis=2) * (1 - np.eye(40))
    fractions = coclustering / ((covers[:, None] != UNSAMPLED) & (covers != UNSAMPLED)).sum(axis=2)
    threshold = np.sort(fractions, axis=1)[:, -6]
    expected = fractions * (2 * fractions > np.minimum.outer(threshold, threshold) + 1e-9)
    np.testing.assert_allclose(build_coclustering_graph(covers, 5).toarray(), expected, rtol=1e-6)


def test_footprints_match_worked_example():
    gene = np.array([0, 3, 1, 7, 3, 15, 99])
    counts = csr_matrix(np.column_stack([gene, 100 - gene]))
    fold_changes, detected = compute_footprints(counts, np.array([0, 0, 1, 1, 2, 2, -1]))
    np.testing.assert_allclose(fold_changes[:, 0], [0.3548, 1, 2.2903], atol=1e-4)
    assert list(detected[:, 0]) == [0.5, 1, 1]
