import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.cluster import hierarchy
from sklearn.metrics import silhouette_samples

from clustered import cluster_cells, embed_counts
from epiweave.assays.registry import ASSAYS
from epiweave.clustering.annotation import annotate_clusters, drop_clusters
from epiweave.clustering.consensus.coclustering import CoClustering
from epiweave.clustering.consensus.separability import compute_aggregate_score
from epiweave.clustering.dendrogram import compute_coarse_clusters
from epiweave.clustering.flags import flag_clusters
from epiweave.clustering.large_datasets import ClusteringResult
from epiweave.clustering.pairwise_features import compute_feature_score, find_pairwise_markers
from epiweave.clustering.scores import (
    compare_with_labels,
    compute_mean_cluster_distances,
    compute_silhouettes,
)
from epiweave.errors import InputError
from epiweave.numerics.cluster_gaps import (
    NORMAL_SPLIT_GAP,
    UNIFORM_SPLIT_GAP,
    ClusterMoments,
    merge_tail_clusters,
)
from epiweave.simulation.cell_types import (
    build_one_hot_weights,
    sample_mixture_counts,
    simulate_peak_fractions,
)

FRACTIONS = simulate_peak_fractions(
    [0, 1, 0, 1], 3_000, 0, lineage_fraction=0.3, type_fraction=0.05
)
TYPES = np.repeat(range(4), 80)


@pytest.fixture(scope="module")
def cells():
    return embed_counts(
        sample_mixture_counts(FRACTIONS, build_one_hot_weights([80] * 4), 3_000, 0), "rna"
    )


@pytest.fixture(scope="module")
def result(cells):
    obs = pd.DataFrame({"type": TYPES}, list(map(str, range(len(TYPES)))))
    data = AnnData(obs=obs, obsm={"X_embedding": cells.coordinates})
    clustering = ClusteringResult(cluster_cells(cells), np.arange(len(TYPES)), cells.profiles)
    return annotate_clusters(data, clustering, np.random.default_rng(0))


def test_coclustering_affinity_matches_dense_matrix():
    rng = np.random.default_rng(0)
    runs, labels = rng.integers(4, size=(7, 30)), np.arange(30) % 3
    dense = (runs[:, :, None] == runs[:, None, :]).mean(axis=0)
    expected = np.column_stack([dense[:, labels == k].mean(axis=1) for k in range(3)])
    assert np.allclose(CoClustering(runs).compute_affinity(labels), expected)


def test_consensus_recovers_labels_from_noisy_runs():
    rng = np.random.default_rng(0)
    runs = np.where(rng.random((20, len(TYPES))) < 0.15, rng.integers(4, size=(20, 320)), TYPES)
    labels = CoClustering(runs).compute_consensus()
    assert np.array_equal(pd.factorize(labels)[0], TYPES)


@pytest.mark.parametrize(
    ("shape", "threshold"), [("normal", NORMAL_SPLIT_GAP), ("uniform", UNIFORM_SPLIT_GAP)]
)
def test_gap_thresholds_match_median_splits(shape, threshold):
    points = getattr(np.random.default_rng(0), shape)(size=(200_000, 1))
    halves = (points[:, 0] > np.median(points)).astype(int)
    assert ClusterMoments(points, halves).compute_gaps(0)[1] == pytest.approx(threshold, abs=0.04)


def test_merge_tail_clusters_keeps_small_type():
    rng = np.random.default_rng(0)
    background = rng.normal(size=(3_000, 1))
    assert merge_tail_clusters(background, (background[:, 0] > 1).astype(int)).max() == 0
    mixture = np.vstack([background, rng.normal(5, 1, (30, 1))])
    assert merge_tail_clusters(mixture, (mixture[:, 0] > 3.3).astype(int)).max() == 1


def test_aggregate_score_is_calibrated_and_detects_types(cells):
    rng, type_rows = np.random.default_rng(0), np.flatnonzero(TYPES == 0)
    null = [
        compute_aggregate_score(cells.profiles, *np.split(rng.permutation(type_rows), 2))
        for _ in range(40)
    ]
    assert abs(np.mean(null)) < 0.5
    assert (
        max(null)
        < 3.5
        < compute_aggregate_score(cells.profiles, type_rows, np.flatnonzero(TYPES == 2))
    )


def test_feature_score_caps_each_feature():
    assert compute_feature_score(
        pd.DataFrame({"adjusted_p": [1e-30, 1e-5, 1e-3]})
    ) == pytest.approx(28)


def test_silhouettes_match_scikit_learn(cells):
    expected = silhouette_samples(cells.coordinates, TYPES)
    assert np.allclose(
        compute_silhouettes(compute_mean_cluster_distances(cells.coordinates, TYPES), TYPES),
        expected,
        atol=1e-4,
    )


def test_dendrogram_orders_siblings_adjacently(result):
    by_cluster = result.obs.groupby("cluster", observed=True)
    lineages = by_cluster["type"].median().to_numpy() % 2
    assert lineages[0] == lineages[1] != lineages[2] == lineages[3]
    merges = result.uns["clusters"]["dendrogram"]
    assert list(hierarchy.leaves_list(merges.iloc[:, :4].to_numpy())) == [0, 1, 2, 3]
    assert merges["support"].min() > 0.95


@pytest.mark.parametrize(
    ("positions", "groups"), [([0, 3, 30, 33], [0, 0, 1, 1]), ([0, 30, 60, 90], [0, 1, 2, 3])]
)
def test_coarse_clusters_merge_only_close_clusters(positions, groups):
    centres = np.array(positions, float)[:, None]
    points = np.random.default_rng(0).normal(centres[TYPES])
    coarse_labels = compute_coarse_clusters(
        hierarchy.average(centres), compute_mean_cluster_distances(points, TYPES), TYPES
    )
    assert list(coarse_labels) == groups


def test_pairwise_markers_match_simulated_differences(cells, result):
    pairs = find_pairwise_markers(
        cells.profiles, result.obs["cluster"], pd.RangeIndex(3_000), cells.criteria
    )
    cell_type = result.obs.groupby("cluster", observed=True)["type"].median().astype(int)
    high, low = (
        FRACTIONS[cell_type[pairs[side]], pairs["feature"]] for side in ("cluster", "against")
    )
    assert len(set(map(frozenset, zip(pairs["cluster"], pairs["against"], strict=True)))) == 6
    assert (high > 2 * low).all()


def test_drop_clusters_counts_cells_and_preserves_names(result):
    kept, removed = drop_clusters(result, [2])
    assert list(kept.obs["cluster"].cat.categories) == ["1", "3", "4"]
    assert removed == {"dropped cluster": 80}
    assert len(kept.uns["left_out"]) == 80
    with pytest.raises(InputError, match="unknown cluster 9"):
        drop_clusters(result, [9])
    with pytest.raises(InputError, match="all clusters are dropped"):
        drop_clusters(result, [1, 2, 3, 4])


def test_flag_clusters_assigns_each_flag():
    cells = pd.DataFrame(
        {
            "cluster": pd.Categorical([*"11111", *"2345"]),
            "depth": [1000] * 5 + [2000, 100, 1000, 1000],
            "doublet_score": [0.05] * 5 + [0.6, 0.05, 0.05, 0.05],
            "mito_fraction": [0.01] * 5 + [0.01, 0.01, 0.05, 0.4],
            "cluster_confidence": [0.9] * 5 + [0.9, 0.9, 0.3, 0.9],
        }
    )
    assert list(flag_clusters(cells, ASSAYS["atac"].qc_metrics)) == [
        "",
        "doublets",
        "poor cells",
        "uncertain",
        "poor cells",
    ]


def test_compare_with_labels_names_clusters():
    cells = pd.DataFrame({"cluster": pd.Categorical([*"112233"]), "Type": [*"BBTTT", None]})
    names, scores = compare_with_labels(cells, "type")
    assert list(names) == ["B", "B", "T 1", "T 1", "T 2", "T 2"]
    assert scores["homogeneity"] == pytest.approx(1)
    assert scores["ari"] < 1


def test_compare_with_labels_accepts_numeric_labels_with_nan():
    cells = pd.DataFrame({"cluster": pd.Categorical([*"1122"]), "type": [7, 7, 8, np.nan]})
    assert list(compare_with_labels(cells, "type")[0]) == ["7", "7", "8", "8"]
