import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from epiweave.clustering import core_resolutions
from epiweave.clustering.core_resolutions import (
    choose_resolution,
    compute_stability_table,
    run_core_clustering,
)
from projects import SHARED_DATA, needs_shared_data


def simulate_blobs(sizes, rng):
    truth = np.repeat(np.arange(len(sizes)), sizes)
    return 30 * np.eye(8)[truth] + rng.normal(size=(len(truth), 8)), truth


@needs_shared_data
@pytest.mark.parametrize(
    ("case", "conservative", "height"),
    [("r_expected", False, 0.3), ("r_expected_192cells", True, 1.0)],
)
def test_core_matches_ascend(case, conservative, height):
    pca, table, labels = (
        pd.read_csv(SHARED_DATA / "rna/ascend_rgc" / case / f"{name}.tsv", sep="\t", index_col=0)
        for name in ("pca", "core_key_stats", "core_clustering_matrix")
    )
    rng = np.random.default_rng(0)
    result = run_core_clustering(pca.to_numpy()[:, :20], rng, conservative=conservative)
    np.testing.assert_allclose(result.table, table.reset_index())
    np.testing.assert_array_equal(result.labels + 1, labels.loc[pca.index].drop(columns="REF"))
    assert result.table["height"][result.chosen_index] == height


@pytest.mark.parametrize(
    ("run_lengths", "conservative", "n_clusters"),
    [
        ([4, 12, 12, 12], True, 3),
        ([4, 12, 12, 12], False, 4),
        ([4, 6, 6, 24], False, 2),
        ([20, 6, 6, 8], False, 2),
    ],
)
def test_choose_resolution_maximises_stability(run_lengths, conservative, n_clusters):
    partitions = np.arange(60)[:, None] % np.repeat([6, 4, 3, 2], run_lengths)
    table = compute_stability_table(partitions, partitions[:, 0])
    assert table["n_clusters"][choose_resolution(table, conservative)] == n_clusters


def test_core_reembeds_after_outlier_removal():
    rng = np.random.default_rng(0)
    points, truth = simulate_blobs([60, 60, 60, 2], rng)
    points[truth == 3] *= 20
    embedded_rows = []
    result = run_core_clustering(
        points, rng, embed_rows=lambda r: embedded_rows.append(r) or points[r]
    )
    np.testing.assert_array_equal(result.outliers, truth == 3)
    np.testing.assert_array_equal(embedded_rows, [np.arange(180)])
    assert adjusted_rand_score(truth, result.labels[:, 20]) == 1


def test_core_assigns_cells_outside_subsample(monkeypatch):
    monkeypatch.setattr(core_resolutions, "MAX_TREE_CELLS", 200)
    rng = np.random.default_rng(0)
    points, truth = simulate_blobs([900, 700, 500], rng)
    result = run_core_clustering(points.astype(np.float32), rng)
    np.testing.assert_array_equal(result.labels[:, 20], truth)


@pytest.mark.parametrize("points", [np.zeros((1, 3)), np.eye(30), np.zeros((100, 3))])
def test_core_returns_one_cluster_for_degenerate_input(points):
    assert not run_core_clustering(points, np.random.default_rng(0)).labels.any()
