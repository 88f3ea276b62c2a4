from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from sklearn.metrics import adjusted_rand_score, roc_auc_score

from clustered import build_clustering_settings
from epiweave.assays.atac.normalisation import normalise_accessibility_blocks
from epiweave.assays.registry import ASSAYS
from epiweave.clustering.label_propagation import propagate_labels
from epiweave.clustering.large_datasets import OutOfCoreClusterer, select_representative_rows
from epiweave.clustering.methods import ClusteringInput
from epiweave.clustering.pairwise_features import resolve_criteria
from epiweave.clustering.partition import Partition
from epiweave.embedding.embed import compute_components, compute_embedding
from epiweave.embedding.landmarks import (
    choose_landmarks,
    compute_landmark_count,
    project_non_landmarks,
)
from epiweave.embedding.profiles import Profiles
from epiweave.numerics.neighbours import find_cell_neighbours
from epiweave.numerics.row_blocks import RowBlocks
from epiweave.numerics.sparse import log_normalise, replace_values
from epiweave.simulation.cell_types import (
    build_one_hot_weights,
    sample_mixture_counts,
    simulate_peak_fractions,
)

WEIGHTS = build_one_hot_weights([700, 450, 250, 100])
TYPES = WEIGHTS.argmax(axis=1)
COUNTS = sample_mixture_counts(simulate_peak_fractions([0, 1, 2, 3], 6_000, 0), WEIGHTS, 900, 0)
LANDMARKS = choose_landmarks(len(TYPES), 600, 0)
IS_LANDMARK = np.isin(np.arange(len(TYPES)), LANDMARKS)
BALANCED = Profiles(
    normalise_accessibility_blocks(
        RowBlocks.from_matrix(COUNTS), method="balanced", binarise=True
    ).load(),
    np.log1p(COUNTS.sum(axis=1).A1),
    pd.DataFrame(index=range(len(TYPES))),
)


def simulate_observed_levels() -> csr_matrix:
    rng = np.random.default_rng(0)
    levels = rng.normal(0, 0.25, (4, COUNTS.shape[1]))
    cells, features = COUNTS.nonzero()
    values = levels[TYPES[cells], features] + rng.normal(0, 1, len(cells))
    return replace_values(COUNTS, values.astype(np.float32))


CASES = {
    "pca": BALANCED,
    "lsi": replace(BALANCED, method="lsi"),
    "spectral": replace(BALANCED, method="spectral"),
    "expression": replace(BALANCED, matrix=log_normalise(COUNTS), log_expression=True),
    "missing": replace(BALANCED, matrix=simulate_observed_levels(), missing_values=True),
}


def compute_projected_coordinates(profiles):
    rng, fitted = np.random.default_rng(0), profiles.select_cells(LANDMARKS)
    decomposition = project_non_landmarks(
        compute_components(fitted, rng), fitted, RowBlocks.from_matrix(profiles.matrix), LANDMARKS
    )
    return compute_embedding(decomposition, profiles, rng).coordinates


@pytest.mark.parametrize("case", CASES)
def test_projection_mixes_cells_with_same_type_landmarks(case):
    neighbours = find_cell_neighbours(compute_projected_coordinates(CASES[case]), 15).indices
    assert (TYPES[neighbours] == TYPES[:, None]).mean() > 0.9
    assert roc_auc_score(IS_LANDMARK, IS_LANDMARK[neighbours].mean(axis=1)) < 0.6


def run_label_propagation(coordinates, labels, initial_labels=None):
    partition = Partition(labels[LANDMARKS], np.linspace(0.5, 1, len(LANDMARKS)))
    matrix = RowBlocks.from_matrix(BALANCED.matrix)
    return propagate_labels(
        partition, LANDMARKS, [(BALANCED.matrix[LANDMARKS], matrix)], coordinates, initial_labels
    )


def test_propagate_labels_handles_uninformative_embedding():
    noise = np.random.default_rng(0).normal(0, 0.3, (len(TYPES), 10))
    partition = run_label_propagation(noise, TYPES)
    assert adjusted_rand_score(TYPES[~IS_LANDMARK], partition.labels[~IS_LANDMARK]) > 0.95
    np.testing.assert_array_equal(partition.labels[LANDMARKS], TYPES[LANDMARKS])
    assert 0.5 <= partition.confidence.min() <= partition.confidence.max() <= 1


def test_propagate_labels_respects_initial_labels():
    initial_labels = np.arange(len(TYPES)) % 2
    partition = run_label_propagation(
        compute_projected_coordinates(BALANCED), TYPES * 2 + initial_labels, initial_labels
    )
    np.testing.assert_array_equal(partition.labels % 2, initial_labels)


def test_choose_landmarks_subsamples_only_large_data():
    assert len(choose_landmarks(20_000, compute_landmark_count(20_000, 130_000_000), 0)) == 20_000
    assert len(choose_landmarks(10**6, compute_landmark_count(10**6, 5 * 10**8), 0)) == 100_000


def cluster_out_of_core(sizes, lineages):
    weights = build_one_hot_weights(sizes)
    counts = sample_mixture_counts(
        simulate_peak_fractions(lineages, 6_000, 0, type_fraction=0.12), weights, 1_500, 0
    )
    cells, rng = pd.DataFrame(index=range(len(weights))), np.random.default_rng(0)
    values = normalise_accessibility_blocks(
        RowBlocks.from_matrix(counts), method="balanced", binarise=True
    ).load()
    profiles = Profiles(values, np.log1p(counts.sum(axis=1).A1), cells)
    coordinates = compute_embedding(compute_components(profiles, rng), profiles, rng).coordinates
    settings = build_clustering_settings(n_runs=5)
    criteria = resolve_criteria(
        ASSAYS["atac"], pd.Series(counts.getnnz(axis=1)), settings["separability"]
    )
    stored = ClusteringInput(cells, coordinates, replace(profiles, matrix=None), criteria)
    landmarks = np.arange(0, sum(sizes[:3]), 3)
    partition = (
        OutOfCoreClusterer(stored, [RowBlocks.from_matrix(values)], settings, rng)
        .cluster(landmarks)
        .partition
    )
    return weights.argmax(axis=1), partition, landmarks


def test_out_of_core_clustering_detects_type_without_landmarks():
    true_labels, partition, landmarks = cluster_out_of_core([900, 700, 200, 50], [0, 1, 2, 2])
    assert adjusted_rand_score(true_labels, partition.labels) > 0.99
    assert partition.labels.max() == 3
    assert set(partition.labels[select_representative_rows(landmarks, partition.labels)]) == {
        0,
        1,
        2,
        3,
    }
