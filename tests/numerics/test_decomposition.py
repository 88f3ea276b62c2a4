import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import zscore
from sklearn.manifold import trustworthiness

from clustered import embed_counts
from epiweave.assays.atac.normalisation import normalise_accessibility_blocks
from epiweave.embedding.embed import compute_components, compute_embedding, remove_nuisance_effects
from epiweave.embedding.umap import compute_umap
from epiweave.numerics import neighbours
from epiweave.numerics.decomposition import decompose_matrix
from epiweave.numerics.graphs import build_neighbour_graphs
from epiweave.numerics.row_blocks import RowBlocks
from epiweave.simulation.cell_types import (
    build_one_hot_weights,
    sample_mixture_counts,
    simulate_peak_fractions,
)

COUNTS = sample_mixture_counts(
    simulate_peak_fractions([0, 1, 2, 3], 2_000, 0), build_one_hot_weights([200] * 4), 800, 0
)
MATRIX = normalise_accessibility_blocks(
    RowBlocks.from_matrix(COUNTS), method="balanced", binarise=True
).load()


def build_dense_kernel(method):
    dense = MATRIX.toarray().astype(float)
    if method == "pca":
        dense -= dense.mean(axis=0)
    kernel = dense @ dense.T
    if method == "spectral":
        np.fill_diagonal(kernel, 0)
        kernel /= np.sqrt(np.outer(kernel.sum(axis=1), kernel.sum(axis=1)))
    return kernel


@pytest.mark.parametrize("method", ["pca", "lsi", "spectral"])
def test_decompose_matrix_matches_dense_decomposition(method):
    values, vectors = (part[..., ::-1] for part in np.linalg.eigh(build_dense_kernel(method)))
    first = int(method == "spectral")
    result = decompose_matrix(MATRIX, method, 10, np.random.default_rng(0))
    assert np.allclose(result.eigenvalues[:3], values[first : first + 3], rtol=1e-3)
    overlap = (result.vectors[:, :3] * vectors[:, first : first + 3]).sum(axis=0)
    assert np.abs(overlap).min() > 0.999


def test_embedding_has_expected_rank_and_no_depth_correlation():
    profiles, rng = embed_counts(COUNTS).profiles, np.random.default_rng(0)
    result = compute_embedding(compute_components(profiles, rng), profiles, rng)
    assert result.signal.shape[1] in (3, 4)
    depth_correlations = np.corrcoef(result.coordinates.T, profiles.log_depth)[-1, :-1]
    assert np.abs(depth_correlations).max() < 0.15


def test_nuisance_removal_corrects_depth_in_any_component():
    profiles, rng = embed_counts(COUNTS).profiles, np.random.default_rng(0)
    result = compute_components(profiles, rng)
    scores = result.vectors * np.sqrt(result.eigenvalues)
    scores[:, 7] += 2 * scores[:, 7].std() * zscore(profiles.log_depth)
    before, after = (
        np.corrcoef(values.T, profiles.log_depth)[-1, :-1]
        for values in (scores, remove_nuisance_effects(scores, profiles, rng)[0])
    )
    assert before[7] > 0.8
    assert np.abs(after).max() < 0.15


def test_cell_neighbours_match_brute_force(monkeypatch):
    points = np.random.default_rng(0).normal(size=(2_000, 5))
    expected = cdist(points, points).argsort(axis=1)[:, 1:11]
    assert (neighbours.find_cell_neighbours(points, 10).indices == expected).mean() > 0.999
    constants = {"MAX_EXACT_SEARCH_CELLS": 0, "CELLS_PER_REGION": 40, "CANDIDATE_COUNT": 1_000}
    for name, value in constants.items():
        monkeypatch.setattr(neighbours, name, value)
    assert (neighbours.find_cell_neighbours(points, 10).indices == expected).mean() > 0.95


def test_umap_preserves_neighbourhoods():
    coordinates = embed_counts(COUNTS).coordinates
    graph = build_neighbour_graphs(coordinates, 15)[0]["connectivities"]
    layout = compute_umap(graph, coordinates, np.random.default_rng(0))
    assert trustworthiness(coordinates, layout, n_neighbors=15) > 0.93
    np.testing.assert_array_equal(
        layout, compute_umap(graph, coordinates, np.random.default_rng(0))
    )


@pytest.mark.parametrize("shape", [(2, 2), (3, 1), (30, 4)])
def test_umap_accepts_few_and_identical_cells(shape):
    coordinates = np.ones(shape, np.float32)
    graph = build_neighbour_graphs(coordinates, 15)[0]["connectivities"]
    layout = compute_umap(graph, coordinates, np.random.default_rng(0))
    assert layout.shape == (shape[0], 2)
    assert np.isfinite(layout).all()
