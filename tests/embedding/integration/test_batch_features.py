import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.sparse import csr_matrix

from epiweave.assays.atac.matrices import stack_matrices
from epiweave.assays.methylation.selection import filter_methylation_matrix
from epiweave.clustering.pairwise_features import compute_feature_moments
from epiweave.differential.batches import compare_within_batches
from epiweave.differential.comparison import TESTS, compare_groups
from epiweave.differential.markers import get_batch_strata
from epiweave.embedding.profiles import Profiles
from epiweave.errors import InputError
from epiweave.numerics.sparse import compute_marginal_sums, log_normalise
from epiweave.numerics.trends import compute_excess_variance, select_top_indices
from epiweave.qc.features.batch_selection import BatchFeatureScorer
from epiweave.qc.metadata.batches import store_batch_groups
from epiweave.simulation.batches import simulate_batches

TWO_BATCHES = pd.DataFrame({"lab": np.repeat(["a", "b"], 300)})


def build_feature_selector(features, cells=TWO_BATCHES):
    return BatchFeatureScorer.from_cells(cells, {"batch": "lab", "features": features})


def test_variable_genes_support_union_and_intersection():
    rng = np.random.default_rng(0)
    rates = np.tile(rng.lognormal(0.5, 0.5, 1000), (600, 1))
    rates[::2, :20] *= 8  # in both batches
    rates[:300:2, 20:40] *= 8  # in the first
    rates[:300, 40:60] *= 16  # between them
    log_values = log_normalise(csr_matrix(rng.poisson(rates)))
    assert set(select_top_indices(compute_excess_variance(log_values), 40)) >= set(range(40, 60))
    assert list(
        select_top_indices(
            build_feature_selector("union").score(log_values, compute_excess_variance), 40
        )
    ) == list(range(40))
    assert list(
        select_top_indices(
            build_feature_selector("intersection").score(log_values, compute_excess_variance), 20
        )
    ) == list(range(20))


def test_peak_selection_is_not_dominated_by_deep_batch():
    fractions = np.zeros((600, 300))
    fractions[:300, :200] = np.repeat([0.8, 0.4], 100)
    fractions[300:, 100:] = np.repeat([0.1, 0.2], 100)
    counts = csr_matrix(
        np.random.default_rng(0).random(fractions.shape) < fractions, dtype=np.uint16
    )
    assert (
        select_top_indices(build_feature_selector("union").score_detection_rates(counts), 200)
        >= 200
    ).sum() > 90
    n_open = compute_marginal_sums(counts, 0)[1]
    assert list(
        np.flatnonzero(build_feature_selector("intersection").compute_min_coverage(counts, n_open))
    ) == [*range(100, 200)]
    np.testing.assert_array_equal(
        build_feature_selector("union").compute_min_coverage(counts, n_open), n_open
    )


@pytest.mark.parametrize(("features", "first"), [("union", 0), ("intersection", 2)])
def test_methylation_selection_handles_batch_specific_coverage(features, first):
    sites = np.ones((600, 6))
    sites[300:, :2] = 0
    regions = pd.DataFrame({"chrom": "chr1"}, list("abcdef"))
    layers = {"sites": csr_matrix(sites)}
    data = AnnData(csr_matrix(sites), TWO_BATCHES.rename(str), regions, layers=layers)
    settings = {"min_cells": 5, "min_features": 1, "exclude_contigs": []}
    kept, _ = filter_methylation_matrix(
        data, None, settings, True, {"batch": "lab", "features": features}
    )
    assert list(kept.var_names) == list("abcdef")[first:]


def test_feature_selection_ignores_tiny_batch():
    cells = pd.DataFrame({"lab": ["a"] * 50 + ["b"] * 50 + ["c"] * 2})
    assert list(map(len, build_feature_selector("intersection", cells).batch_rows)) == [50, 50]


def build_peak_matrix(counts, *spans):
    features = pd.DataFrame(spans, columns=["chrom", "start", "end"]).rename(
        lambda n: str(spans[n])
    )
    return AnnData(csr_matrix(np.array([counts], np.uint16)), var=features)


def test_stack_matrices_keeps_all_merged_intervals():
    first = build_peak_matrix(
        [1, 2, 4, 8], *(("chr1", start, start + 100) for start in (0, 150, 500, 900))
    )
    second = build_peak_matrix([16, 32, 64], ("1", 950, 1100), ("1", 50, 200), ("1", 600, 700))
    counts, merged = stack_matrices({"one": first, "other": second})
    assert merged["start"].tolist() == [0, 500, 600, 900]
    assert merged["end"].tolist() == [250, 600, 700, 1100]
    assert counts.toarray().tolist() == [[3, 4, 0, 8], [32, 0, 64, 16]]
    with pytest.raises(InputError, match="share no feature"):
        stack_matrices({"one": first, "other": build_peak_matrix([1], ("chr2", 0, 100))})


@pytest.fixture(scope="module")
def imbalanced_batches():
    """One cell type, in two groups that differ only in batch composition."""
    data = simulate_batches([[300], [300]], 0, n_peaks=1000, effect=0.8)
    groups = np.repeat([0, 1, 0, 1], [240, 60, 60, 240])
    return data, groups, data.obs["batch"].to_numpy()


# `logistic` has no p-values, and those of `hurdle` are too small even in one batch.
@pytest.mark.parametrize("test", sorted(set(TESTS["counts"]) - {"logistic", "hurdle"}))
def test_stratified_test_is_calibrated_under_batch_imbalance(imbalanced_batches, test):
    data, groups, batches = imbalanced_batches
    assert (compare_groups(data, groups, test).p < 0.05).mean() > 0.3
    assert (compare_within_batches(data, groups, batches, test).p < 0.05).mean() < 0.07


def test_stratified_methylation_test_is_calibrated_under_batch_imbalance(imbalanced_batches):
    _, groups, batches = imbalanced_batches
    rng = np.random.default_rng(0)
    levels = np.clip(rng.normal(rng.uniform(0.2, 0.8, (2, 500))[batches], 0.1), 0.01, 1)
    levels[groups == 0, :20] += 0.1
    levels[batches == 1, :10] = 0  # never covered there
    observed = csr_matrix(levels * (rng.random(levels.shape) < 0.5))
    data = AnnData(observed, uns={"values": "levels"})
    result = compare_within_batches(data, groups, batches, "observed_t")
    assert (result.p[0, 20:] < 0.05).mean() < 0.07
    assert result.score[0, :20].min() > 2


@pytest.mark.parametrize("test", ["poisson", "logistic"])
@pytest.mark.parametrize(
    "sizes",
    [[[150, 80], [150, 0]], [[30, 16]] * 5, [[150, 80], [1, 1]]],
    ids=["in one batch", "in five", "a two-cell batch"],
)
def test_stratified_test_detects_true_markers(sizes, test):
    data = simulate_batches(sizes, 0, n_peaks=1000, effect=0.3)
    groups, batches = (data.obs[column].to_numpy() for column in ("planted", "batch"))
    result = compare_within_batches(data, groups, batches, test)
    top_indices = np.argsort(-result.score[1])[:20]
    assert data.varm["changed"][top_indices].any(axis=1).mean() >= 0.9
    assert result.effect[1, top_indices].min() > 0


def test_stratified_test_pools_confounded_group():
    data = simulate_batches([[80, 80, 0], [80, 80, 0], [0, 0, 80]], 0, n_peaks=500)
    groups, batches = (data.obs[column].to_numpy() for column in ("planted", "batch"))
    result, pooled = (
        compare_within_batches(data, groups, batches, "poisson"),
        compare_groups(data, groups, "poisson"),
    )
    np.testing.assert_array_equal(result.score[2], pooled.score[2])
    assert not np.array_equal(result.score[0], pooled.score[0])


def test_feature_moments_adjust_for_batch_composition(imbalanced_batches):
    data, groups, batches = imbalanced_batches
    unadjusted = Profiles(data.X.astype(np.float32), np.zeros(600), data.obs[[]])
    adjusted = Profiles(
        unadjusted.matrix, unadjusted.log_depth, unadjusted.covariates, batches=batches
    )
    dense = data.X.toarray().astype(float)
    design = np.column_stack([np.ones(600), groups, batches])
    expected = np.linalg.lstsq(design, dense)[0][1]
    errors = [
        np.abs(np.diff(compute_feature_moments(p, groups).means, axis=0) - expected)
        for p in (unadjusted, adjusted)
    ]
    assert errors[1].mean() < errors[0].mean() / 10


def test_marker_strata_span_batch_groups():
    uns = store_batch_groups([["a", "c"], ["b"]])
    clustered = AnnData(obs=pd.DataFrame({"batch": list("abcb")}).rename(str), uns=uns)
    assert get_batch_strata(clustered, {"batch": "batch"}).tolist() == [0, 0, 1, 0]
