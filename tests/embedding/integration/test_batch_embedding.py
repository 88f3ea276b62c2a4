from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.sparse import csr_matrix
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.metrics import adjusted_rand_score, homogeneity_score

from epiweave.assays.atac.matrices import import_matrix
from epiweave.assays.atac.normalisation import normalise_accessibility_blocks
from epiweave.assays.registry import ASSAYS
from epiweave.assays.rna.matrices import import_expression
from epiweave.clustering.consensus.separability import compute_aggregate_score
from epiweave.clustering.methods import ClusteringInput, find_clusters
from epiweave.clustering.pairwise_features import resolve_criteria
from epiweave.embedding.embed import compute_components, compute_embedding
from epiweave.embedding.integration.balanced_neighbours import build_balanced_graphs
from epiweave.embedding.integration.batch_groups import find_batch_groups
from epiweave.embedding.integration.correction import select_graph_builder
from epiweave.embedding.integration.mixing import (
    compute_batch_mixing,
    compute_neighbour_preservation,
    compute_neighbour_purity,
)
from epiweave.embedding.profiles import Profiles
from epiweave.numerics.parallel import THREADS
from epiweave.numerics.row_blocks import RowBlocks
from epiweave.numerics.sparse import compute_marginal_sums, log_normalise
from epiweave.numerics.trends import compute_excess_variance, select_top_indices
from epiweave.qc.features.batch_selection import BatchFeatureScorer
from epiweave.qc.metadata.batches import get_batch_labels
from epiweave.runtime.settings.validation import complete_settings
from epiweave.simulation.batches import simulate_batches
from projects import SHARED_DATA, needs_shared_data

DEFAULTS = complete_settings({"samples": "", "integration": {"batch": "batch"}})
parametrize_methods = pytest.mark.parametrize("method", ["harmony", "bbknn"])


def simulate_accessibility(sizes, seed=2, **options):
    data = simulate_batches(sizes, seed, **options)
    cells = data.obs.assign(
        depth=compute_marginal_sums(data.X)[0], n_features=data.X.getnnz(axis=1)
    )
    return AnnData(
        normalise_accessibility_blocks(
            RowBlocks.from_matrix(data.X), method="balanced", binarise=True
        ).load(),
        cells,
    )


def build_profiles(data, method, assay="atac"):
    """Group the batches as the embedding job does."""
    settings = DEFAULTS["embedding"] | {
        "integration": method and {"batch": "batch", "method": method}
    }
    profiles, rng = Profiles.from_anndata(data, ASSAYS[assay], settings), np.random.default_rng(0)
    if profiles.n_batches == 1:
        return profiles
    unintegrated = compute_embedding(
        compute_components(profiles, rng), replace(profiles, integration=None), rng
    )
    groups = find_batch_groups(profiles, unintegrated, get_batch_labels(data.obs, "batch"))
    return Profiles.from_anndata(data, ASSAYS[assay], settings, groups)


def compute_coordinates(data, method, assay="atac"):
    profiles, rng = build_profiles(data, method, assay), np.random.default_rng(0)
    return compute_embedding(compute_components(profiles, rng), profiles, rng).coordinates


def cluster_cells(data, method, assay="atac"):
    settings = DEFAULTS["clustering"]
    criteria = resolve_criteria(ASSAYS[assay], data.obs["n_features"], settings["separability"])
    cells = ClusteringInput(
        data.obs,
        compute_coordinates(data, method, assay),
        build_profiles(data, method, assay),
        criteria,
    )
    return find_clusters(cells, settings, np.random.default_rng(0)).labels, cells.coordinates


def encode_batches_and_types(data):
    return [pd.factorize(data.obs[column])[0] for column in ("batch", "planted")]


@parametrize_methods
@pytest.mark.parametrize(
    "sizes",
    [
        pytest.param([[150, 100, 60], [150, 100, 0]], id="a type in one batch"),
        pytest.param([[150, 100, 60, 0], [150, 100, 0, 60]], id="a type in each batch"),
        pytest.param([[250, 30], [30, 250]], id="opposite fractions"),
        pytest.param([[200], [200]], id="one type"),
        pytest.param([[150, 100], [150, 100], [1, 1], [1, 0]], id="tiny batches"),
        pytest.param([[20, 15, 10]] * 30, id="more batches than subcluster components"),
    ],
)
def test_integration_removes_batches_and_preserves_types(sizes, method):
    data = simulate_accessibility(sizes)
    batches, types = encode_batches_and_types(data)
    labels, coordinates = cluster_cells(data, method)
    assert labels.max() == types.max()
    assert adjusted_rand_score(types, labels) > 0.95
    assert compute_batch_mixing(coordinates, batches, types) > 0.75


def test_batch_effect_splits_types_without_integration():
    data = simulate_accessibility([[150, 100, 60], [150, 100, 0]])
    assert adjusted_rand_score(data.obs["planted"], cluster_cells(data, None)[0]) < 0.8


@parametrize_methods
def test_integration_preserves_types_without_batch_effect(method):
    data = simulate_accessibility([[200, 30, 60], [30, 200, 0]], effect=0)
    assert adjusted_rand_score(data.obs["planted"], cluster_cells(data, method)[0]) > 0.95


@parametrize_methods
def test_integration_is_identity_for_single_batch(method):
    data = simulate_accessibility([[60, 40]])
    np.testing.assert_allclose(
        compute_coordinates(data, method), compute_coordinates(data, None), atol=1e-5
    )


@parametrize_methods
def test_integration_handles_few_cells(method):
    labels, coordinates = cluster_cells(simulate_accessibility([[5, 5], [5, 5]]), method)
    assert len(labels) == 20
    assert np.isfinite(coordinates).all()


@parametrize_methods
def test_integration_is_thread_count_invariant(method):
    data = simulate_accessibility([[150, 100], [150, 100]])
    serial, token = compute_coordinates(data, method), THREADS.set(3)
    threaded = compute_coordinates(data, method)
    THREADS.reset(token)
    np.testing.assert_array_equal(serial, threaded)


@parametrize_methods
def test_integration_handles_missing_methylation_values(method):
    rng = np.random.default_rng(0)
    batches, types = np.repeat([0, 1], 150), np.append(np.arange(150) % 3, np.arange(150) % 2)
    logits = rng.normal(0, 0.8, (3, 2000))[types] + rng.normal(0, 0.8, (2, 2000))[batches]
    is_observed = rng.random(logits.shape) < rng.uniform(0.1, 0.3, (300, 1))
    values = csr_matrix(
        ((rng.random(logits.shape) < expit(logits)) - 0.5) * is_observed, dtype=np.float32
    )
    cells = {
        "batch": batches,
        "depth": is_observed.sum(axis=1),
        "n_features": is_observed.sum(axis=1),
    }
    data = AnnData(values, pd.DataFrame(cells).rename(str), uns={"missing_values": True})
    labels, coordinates = cluster_cells(data, method, "methylation")
    assert (
        compute_batch_mixing(compute_coordinates(data, None, "methylation"), batches, types) < 0.1
    )
    assert compute_batch_mixing(coordinates, batches, types) > 0.75
    assert adjusted_rand_score(types, labels) > 0.95


def read_cell_lines(query="demuxlet_cls == 'SNG'"):
    directory = SHARED_DATA / "rna/mixology_3cl"
    data = import_expression(directory / "matrix.mtx.gz", "mtx", "counts")
    cells = data.obs.join(pd.read_csv(directory / "cells.tsv", sep="\t", index_col=0))
    cells = cells.assign(planted=cells["cell_line_demuxlet"], depth=cells["n_counts"])
    is_kept = ((cells["demuxlet_cls"] == "SNG") & cells.eval(query)).to_numpy()
    cells, log_values = cells[is_kept], log_normalise(data.X[is_kept])
    scores = BatchFeatureScorer.from_cells(cells, DEFAULTS["integration"]).score(
        log_values, compute_excess_variance
    )
    columns = select_top_indices(scores, DEFAULTS["rna"]["n_variable"])
    return AnnData(log_values[:, columns], cells, uns={"values": "counts"})


def read_disjoint_progenitors():
    directory = SHARED_DATA / "atac/bonemarrow_facs"
    data = import_matrix(directory / "matrix.mtx.gz", "mtx")
    labels = pd.read_csv(directory / "cells.tsv", sep="\t", index_col=0)["label"][data.obs_names]
    data.obs = data.obs.assign(batch=labels.isin(["HSC", "MPP"]), depth=data.obs["n_counts"])
    data = data[labels.isin(["HSC", "MPP", "MEP", "CLP"])]
    return AnnData(
        normalise_accessibility_blocks(
            RowBlocks.from_matrix(data.X.copy()), method="balanced", binarise=True
        ).load(),
        data.obs.copy(),
    )


@needs_shared_data
@parametrize_methods
@pytest.mark.parametrize(
    ("assay", "read_data"),
    [
        ("rna", lambda: read_cell_lines("(batch == 'sc_celseq2') == (planted == 'H1975')")),
        ("atac", read_disjoint_progenitors),
    ],
    ids=["cell lines", "progenitors"],
)
def test_integration_keeps_disjoint_batches_separate(assay, read_data, method):
    data = read_data()
    batches = pd.factorize(data.obs["batch"])[0]
    assert len(set(build_profiles(data, method, assay).batch_groups)) == 2
    assert compute_batch_mixing(compute_coordinates(data, method, assay), batches) < 0.1


@parametrize_methods
def test_integration_stays_within_batch_groups(method):
    data = simulate_accessibility([[100, 80, 0, 0], [80, 100, 0, 0], [0, 0, 100, 80]])
    batches, types = encode_batches_and_types(data)
    profiles, coordinates = build_profiles(data, method), compute_coordinates(data, method)
    np.testing.assert_array_equal(profiles.batch_groups, batches == 2)
    assert compute_neighbour_purity(coordinates, types) > 0.98
    assert compute_batch_mixing(coordinates, batches, types) > 0.75
    for graph in select_graph_builder(profiles)(coordinates, 15)[:2]:
        heads, tails = graph.nonzero()
        assert set(heads) == set(range(len(batches)))
        np.testing.assert_array_equal(batches[heads] == 2, batches[tails] == 2)


@needs_shared_data
@parametrize_methods
def test_integration_mixes_cell_lines_across_platforms(method):
    data = read_cell_lines()
    cells = data.obs
    labels, coordinates = cluster_cells(data, method, "rna")
    assert homogeneity_score(cells["planted"], labels) >= 0.95
    assert compute_batch_mixing(coordinates, *encode_batches_and_types(data)) > 0.8
    assert pd.crosstab(labels, cells["batch"]).min(axis=None) > 0


def test_aggregate_score_adjusts_for_batch_composition():
    profiles = build_profiles(simulate_accessibility([[200], [200]]), "harmony")
    mostly_first = np.r_[0:150, 200:250]
    sides = mostly_first, np.setdiff1d(np.arange(400), mostly_first)
    assert compute_aggregate_score(replace(profiles, batches=None), *sides) > 10
    assert compute_aggregate_score(profiles, *sides) < 3.5


def test_balanced_graph_matches_brute_force():
    rng = np.random.default_rng(0)
    points, batches = rng.normal(size=(90, 5)), rng.permutation(np.repeat([0, 1], [60, 30]))
    distances, expected = cdist(points, points), np.zeros((90, 90))
    for batch in range(2):
        nearest = np.argsort(np.where(batches == batch, distances, np.inf))[:, :4]
        np.put_along_axis(expected, nearest, np.take_along_axis(distances, nearest, 1), 1)
    np.testing.assert_allclose(
        build_balanced_graphs(points, 8, batches).distances.toarray(), expected, atol=1e-5
    )


@pytest.mark.parametrize("sizes", [[60, 30, 2], [60, 10, 1], [4, 3, 2]])
def test_balanced_graph_has_no_hubs_in_small_batches(sizes):
    batches = np.repeat(range(3), sizes)
    points = np.random.default_rng(0).normal(size=(len(batches), 5))
    distances = build_balanced_graphs(points, 15, batches).distances
    assert distances.getnnz(axis=1).min() >= 8
    assert distances.getnnz(axis=0)[batches == 2].max() < 40


def test_integration_metrics_reach_extreme_values():
    rng = np.random.default_rng(0)
    points, batches = rng.normal(size=(2000, 4)), (rng.random(2000) < 0.2).astype(int)
    separated = points + 50 * batches[:, None]
    assert compute_batch_mixing(points, batches) == pytest.approx(1, abs=0.05)
    assert compute_batch_mixing(separated, batches) == 0
    assert compute_neighbour_purity(separated, batches) == 1
    assert compute_neighbour_preservation(separated, points, batches) == 1
    assert compute_neighbour_preservation(separated, rng.permutation(points), batches) < 0.1
