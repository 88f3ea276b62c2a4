import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn.metrics import adjusted_rand_score

from clustered import cluster_cells, embed_counts
from epiweave.numerics.parallel import THREADS
from epiweave.simulation.cell_types import (
    build_one_hot_weights,
    sample_mixture_counts,
    simulate_peak_fractions,
)

SIZES = [150, 120, 80, 50]
TYPES = np.repeat(range(4), SIZES)
NESTED_FRACTIONS = simulate_peak_fractions([0, 0, 1, 2], 3_000, 0, type_fraction=0.08)
COUNTS = sample_mixture_counts(NESTED_FRACTIONS, build_one_hot_weights(SIZES), 1_500, 0)
ASSAYS = ["atac", "rna"]


@pytest.fixture(scope="module")
def cells():
    return embed_counts(COUNTS, obs={"lineage": np.array([0, 0, 1, 1])[TYPES], "type": TYPES})


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"split": "ward"},
        {"method": "leiden"},
        {"method": "louvain"},
        {"method": "kmeans"},
        {"method": "ward"},
        {"method": "leiden", "search": {}},
    ],
    ids=str,
)
def test_clustering_recovers_simulated_types(cells, settings):
    result = cluster_cells(cells, **settings)
    assert adjusted_rand_score(TYPES, result.labels) > 0.95
    assert np.median(result.confidence) > 0.8


def test_core_does_not_overcluster(cells):
    result = cluster_cells(cells, method="core")
    assert adjusted_rand_score(TYPES, result.resolutions[:, 0]) > 0.95
    assert result.tables["stability"]["chosen"].sum() == 1
    assert 2 <= result.labels.max() + 1 <= 4


def test_core_honours_remove_outliers(cells):
    coordinates = cells.coordinates.copy()
    coordinates[:3] += 100
    with_outliers = cells._replace(coordinates=coordinates)
    assert (cluster_cells(with_outliers, method="core").labels[:3] == -1).all()
    assert (
        cluster_cells(with_outliers, method="core", core={"remove_outliers": False}).labels.min()
        == 0
    )


def test_module_dimensions_recover_simulated_rna_types():
    result = cluster_cells(embed_counts(COUNTS, "rna"), dimensions="modules")
    assert adjusted_rand_score(TYPES, result.labels) > 0.9


@pytest.mark.parametrize("method", ["consensus", "core", "leiden", "louvain", "kmeans", "ward"])
@pytest.mark.parametrize("count", [1, 3, 7])
def test_clustering_honours_n_clusters(cells, method, count):
    labels = cluster_cells(cells, method=method, n_clusters=count).labels
    assert set(labels) - {-1} == set(range(count))


def test_start_from_splits_without_merging(cells):
    halves = np.arange(len(TYPES)) % 2
    result = cluster_cells(cells._replace(obs=cells.obs.assign(half=halves)), start_from="half")
    assert adjusted_rand_score(TYPES * 2 + halves, result.labels) > 0.9


def test_grid_search_maximises_label_agreement(cells):
    grid = {"resolution": [0.001, 1, 20], "n_neighbours": [150], "labels": "lineage"}
    trials = cluster_cells(cells, method="leiden", search=grid).tables["search"]
    assert trials["score"][trials["chosen"]].item() == trials["score"].max() > trials["score"].min()


@pytest.mark.parametrize("assay", ASSAYS)
@pytest.mark.parametrize("seed", range(3))
def test_clustering_returns_one_cluster_under_null(assay, seed):
    counts = sample_mixture_counts(
        simulate_peak_fractions([0], 4_000, seed), build_one_hot_weights([300]), 1_000, seed
    )
    assert cluster_cells(embed_counts(counts, assay, seed), seed).labels.max() == 0


@pytest.mark.parametrize("assay", ASSAYS)
def test_clustering_detects_rare_type(assay):
    sizes = [1_200, 790, 10]
    counts = sample_mixture_counts(
        simulate_peak_fractions([0, 1, 2], 4_000, 1), build_one_hot_weights(sizes), 2_000, 1
    )
    labels = cluster_cells(embed_counts(counts, assay)).labels
    assert (labels == labels[-1]).sum() == (labels[-10:] == labels[-1]).sum() == 10


@pytest.mark.parametrize("assay", ASSAYS)
def test_clustering_has_low_confidence_on_continuum(assay):
    position = np.linspace(0, 1, 800)
    weights = np.column_stack([position, 1 - position])
    result = cluster_cells(
        embed_counts(
            sample_mixture_counts(simulate_peak_fractions([0, 1], 4_000, 2), weights, 2_000, 2),
            assay,
        )
    )
    assert result.labels.max() == 0 or np.median(result.confidence) < 0.55


@pytest.mark.parametrize("assay", ASSAYS)
@pytest.mark.parametrize("fold", [4, 10])
@pytest.mark.parametrize("n_types", [1, 2])
def test_clustering_is_robust_to_depth_differences(assay, fold, n_types):
    weights = build_one_hot_weights([200, 200]) * [1, fold]
    fractions = simulate_peak_fractions([0, 1], 4_000, 0)[[0, n_types - 1]]
    labels = cluster_cells(
        embed_counts(sample_mixture_counts(fractions, weights, 600, 0), assay)
    ).labels
    assert adjusted_rand_score(np.repeat([0, n_types - 1], 200), labels) > 0.95


def test_batch_covariate_removes_batch_split():
    counts = sample_mixture_counts(
        NESTED_FRACTIONS[:2], build_one_hot_weights([150, 150]), 1_500, 3
    )
    obs = {"batch": np.repeat(["a", "b"], 150)}
    assert cluster_cells(embed_counts(counts, obs=obs)).labels.max() == 1
    assert cluster_cells(embed_counts(counts, obs=obs, covariates=["batch"])).labels.max() == 0


def test_high_min_score_merges_clusters():
    strict = embed_counts(COUNTS, "rna", separability={"min_score": 10**6})
    assert cluster_cells(strict).labels.max() == 0


def test_clustering_is_thread_count_invariant():
    serial = cluster_cells(embed_counts(COUNTS))
    token = THREADS.set(2)
    threaded = cluster_cells(embed_counts(COUNTS))
    THREADS.reset(token)
    assert np.array_equal(serial.labels, threaded.labels)
    assert np.array_equal(serial.confidence, threaded.confidence)


@pytest.mark.parametrize("method", ["consensus", "core", "leiden", "kmeans", "ward"])
@pytest.mark.parametrize("n_cells", [4, 20])
def test_clustering_handles_few_cells(method, n_cells):
    counts = sample_mixture_counts(NESTED_FRACTIONS[:1], build_one_hot_weights([n_cells]), 1_000, 0)
    result = cluster_cells(embed_counts(counts), method=method)
    assert len(result.labels) == n_cells
    assert np.isfinite(result.confidence).all()


@pytest.mark.parametrize(
    ("fold", "aggregate", "expected"), [(1.5, "auto", 2), (1.5, None, 1), (1, "auto", 1)]
)
def test_aggregate_fallback_separates_graded_states(fold, aggregate, expected):
    rng, states = np.random.default_rng(0), np.arange(200) % 2
    means = 10 * fold ** np.outer(states, rng.random(3_000) < 0.1)
    counts = csr_matrix(rng.poisson(means * rng.lognormal(0, 0.2, (200, 1))))
    labels = cluster_cells(
        embed_counts(counts, "rna", separability={"min_aggregate_score": aggregate})
    ).labels
    assert adjusted_rand_score(states % expected, labels) == 1
