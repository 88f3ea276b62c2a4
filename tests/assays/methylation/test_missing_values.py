import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import stats

from epiweave.assays.methylation.normalisation import centre_and_impute, compute_weighted_residuals
from epiweave.assays.methylation.selection import filter_methylation_matrix
from epiweave.assays.methylation.thresholds import (
    compute_max_level,
    compute_max_mccc,
    compute_min_level,
    find_sites_threshold,
)
from epiweave.differential.methods.observed_t import run_observed_t_test
from epiweave.differential.statistics import adjust_p_values
from epiweave.embedding.missing_values import decompose_observed
from epiweave.numerics.decomposition import estimate_noise_edge
from methylomes import to_dense_with_nan, to_sparse_observed


def simulate_two_types(n_flipped, seed=0):
    """Coverage varies tenfold, and the global level by a third, regardless of type."""
    rng = np.random.default_rng(seed)
    types, depth = np.arange(300) % 2, np.exp(rng.uniform(np.log(0.2), np.log(2), 300))
    scale, levels = rng.uniform(0.65, 1, 300), np.tile(rng.uniform(0.05, 0.95, 3_000), (300, 1))
    levels[types == 1, :n_flipped] = 1 - levels[0, :n_flipped]
    sites = rng.poisson(depth[:, None], levels.shape)
    site_counts = np.where(sites > 0, sites, np.nan)
    observed = rng.binomial(sites, levels * scale[:, None]) / site_counts
    data = AnnData(to_sparse_observed(observed), layers={"sites": to_sparse_observed(site_counts)})
    return data, types, depth, scale / 2


def compute_components(matrix):
    return decompose_observed(matrix, 56, np.random.default_rng(0))


def test_first_component_tracks_type_not_coverage_or_global_level():
    data, types, depth, level = simulate_two_types(600)
    vectors, eigenvalues, _ = compute_components(compute_weighted_residuals(data, level))
    assert abs(np.corrcoef(vectors[:, 0], types)[0, 1]) > 0.95
    assert abs(np.corrcoef(np.abs(vectors[:, 0]), depth)[0, 1]) < 0.2
    assert eigenvalues[1] < 1.05 * estimate_noise_edge(eigenvalues) < eigenvalues[0] / 2
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(56), atol=1e-4)


def test_global_level_correction_leaves_only_noise_for_one_type():
    data, _, _, level = simulate_two_types(0)
    corrected, raw = (
        compute_components(compute_weighted_residuals(data, global_levels))
        for global_levels in (level, None)
    )
    assert corrected.eigenvalues[0] < 1.05 * estimate_noise_edge(corrected.eigenvalues)
    assert abs(np.corrcoef(raw.vectors[:, 0], level)[0, 1]) > 0.8


def test_components_ignore_missingness_pattern():
    rng = np.random.default_rng(0)
    values, batch = 5 + rng.normal(size=(200, 2_000)), np.arange(200) % 2
    values[
        rng.random(values.shape) < np.where(batch[:, None] == np.arange(2_000) % 2, 0.8, 0.4)
    ] = np.nan
    values[0] = np.nan
    vectors = compute_components(to_sparse_observed(values)).vectors
    assert np.abs(np.corrcoef(batch, vectors[:, :5].T)[0, 1:]).max() < 0.3


def test_mean_imputation_uses_observed_mean():
    centred = centre_and_impute(to_sparse_observed(np.array([[1], [np.nan], [0.5], [np.nan]])))
    assert (centred.toarray().ravel() + 0.75).tolist() == [1, 0.75, 0.5, 0.75]


def test_filter_distinguishes_zeros_from_missing_values():
    levels = np.full((7, 4), np.nan)
    levels[:6, [0, 2, 3]], levels[6, 1] = 0, 1
    features = pd.DataFrame({"chrom": ["1", "1", "Y", "1"], "start": range(4), "end": range(1, 5)})
    data = AnnData(
        to_sparse_observed(levels),
        var=features.rename(str),
        layers={"sites": to_sparse_observed(levels + 2)},
    )
    settings = {"min_cells": 10, "exclude_contigs": ["chrY"], "min_features": 1}
    kept, removed = filter_methylation_matrix(data, features.tail(1), settings, filter_cells=True)
    assert to_dense_with_nan(kept.X).tolist() == [[0]] * 6
    assert kept.obs["depth"].tolist() == [2] * 6
    assert list(removed.values()) == [1] * 4


def test_markers_use_observed_values_only():
    data, types, _, _ = simulate_two_types(100)
    result, levels = run_observed_t_test(data, types, 2), to_dense_with_nan(data.X)
    welch = stats.ttest_ind(
        levels[types == 0], levels[types == 1], equal_var=False, nan_policy="omit"
    )
    np.testing.assert_allclose(result.score[0, 100:], welch.statistic[100:], rtol=0.15, atol=0.01)
    assert (np.abs(result.score[0]) <= np.abs(welch.statistic) + 1e-4).all()
    is_significant = adjust_p_values(result.p[0]) < 0.05
    assert is_significant[:100].sum() > 60 > 10 * is_significant[100:].sum()
    assert (
        np.sign(result.effect[0, is_significant]) == np.sign(welch.statistic[is_significant])
    ).all()


@pytest.mark.parametrize("small_group_size", [0, 8, 150])
def test_markers_ignore_coverage_differences(small_group_size):
    data, _, depth, _ = simulate_two_types(0)
    groups = (stats.rankdata(depth) <= small_group_size).astype(int)
    p = run_observed_t_test(data, groups, groups.max() + 1).p
    assert min(adjust_p_values(row).min() for row in p) > 0.05


def test_thresholds_drop_outliers_and_keep_populations():
    rng = np.random.default_rng(0)
    levels = np.concatenate([rng.normal(0.75, 0.02, 80), rng.normal(0.3, 0.02, 20), [0.02, 0.99]])
    passing = (levels >= compute_min_level(levels)) & (levels <= compute_max_level(levels))
    assert passing.tolist() == [True] * 100 + [False] * 2
    sites = np.concatenate([rng.lognormal(13, 0.3, 60), rng.lognormal(6, 0.5, 70)])
    assert (sites >= find_sites_threshold(sites)).tolist() == [True] * 60 + [False] * 70
    assert 0.02 < compute_max_mccc(rng.normal(0.005, 0.001, 50)) < 0.05


@pytest.mark.parametrize("fold", [4, 30])
@pytest.mark.parametrize(("deep_count", "shallow_count"), [(288, 96), (24, 12)])
def test_sites_threshold_keeps_shallow_plate_and_drops_empty_wells(fold, deep_count, shallow_count):
    rng = np.random.default_rng(0)
    deep, shallow = rng.lognormal(14, 0.2, deep_count), rng.lognormal(14, 0.2, shallow_count) / fold
    empty = rng.lognormal(6, 0.5, 10)
    threshold = find_sites_threshold(np.concatenate([deep, shallow, empty]).round())
    assert empty.max() < threshold
    assert (shallow >= threshold).mean() > 0.9
