from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from scipy.spatial.distance import pdist, squareform

from epiweave.assays.rna.pooling import compute_pooled_factors
from epiweave.assays.rna.size_factors import compute_batch_factors, compute_rle_factors
from epiweave.clustering.preclustering import compute_preliminary_clusters
from epiweave.embedding.mds import compute_mds
from epiweave.numerics.sparse import log_normalise
from epiweave.numerics.trends import compute_excess_variance, select_top_indices
from epiweave.simulation.rna import simulate_expression

TEST_DIRECTORY = Path(__file__).parent


def test_rle_factors_match_worked_example():
    counts = csr_matrix(np.transpose([[1, 4, 0], [2, 0, 8], [3, 3, 3]]))
    np.testing.assert_allclose(compute_rle_factors(counts, np.ones(3)), [0.5, 1.5, 1.5])


def test_batch_factors_count_unlabelled_cells_as_a_batch():
    batches = pd.Series(["a", "a", "b", None], dtype="category")
    assert list(compute_batch_factors(pd.Series([10, 30, 40, 80]), batches)) == [0.5, 0.5, 1, 2]


@pytest.mark.parametrize("column", ["together", "by_group"])
def test_pooled_factors_match_scran(column):
    counts = pd.read_csv(TEST_DIRECTORY / "pooling_counts.tsv.gz", sep="\t", index_col=0).T
    groups = counts.index.str.startswith("A") * (column == "by_group")
    expected = pd.read_csv(TEST_DIRECTORY / "scran_factors.tsv", sep="\t")[column]
    np.testing.assert_allclose(
        compute_pooled_factors(csr_matrix(counts), groups), expected, rtol=1e-5
    )


@pytest.mark.parametrize("n_cells", [8, 21, 150])
def test_pooling_recovers_noise_free_factors(n_cells):
    rng = np.random.default_rng(0)
    sizes = rng.lognormal(0, 1, n_cells)
    counts = csr_matrix(np.outer(sizes, rng.lognormal(1, 1, 80)))
    np.testing.assert_allclose(
        compute_pooled_factors(counts, np.zeros(n_cells)), sizes / sizes.mean(), 1e-4
    )


def test_preclusters_are_pure_and_meet_min_size():
    data = simulate_expression([1, 1], 600, 600, 0)
    groups = compute_preliminary_clusters(101, log_normalise(data.X), np.random.default_rng(0))
    table = pd.crosstab(groups, data.obs["planted"].to_numpy())
    assert table.sum(axis=1).min() >= 101
    assert table.max(axis=1).sum() > 590


def test_variable_genes_match_simulated_modules():
    data = simulate_expression([1], 800, 3_000, 0, cycle=1.0, module=0.7)
    selected_genes = data.var_names[
        select_top_indices(compute_excess_variance(log_normalise(data.X)), 150)
    ]
    assert selected_genes.str.match("Cycle|Module").mean() > 0.9


def test_mds_matches_classical_scaling():
    points = np.random.default_rng(0).normal(size=(30, 5))
    centring = np.eye(30) - 1 / 30
    values, vectors = np.linalg.eigh(-centring @ squareform(pdist(points)) ** 2 @ centring / 2)
    np.testing.assert_allclose(
        pdist(compute_mds(points)), pdist(vectors[:, -2:] * np.sqrt(values[-2:]))
    )
