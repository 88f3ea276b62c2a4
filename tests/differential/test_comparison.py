from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import stats
from scipy.sparse import csr_matrix

from epiweave.assays.registry import ASSAYS
from epiweave.differential.comparison import TESTS, compare_groups, resolve_test_name
from epiweave.differential.methods import wilcoxon
from epiweave.differential.methods.moderated_t import shrink_variances
from epiweave.differential.methods.negative_binomial import _compute_log_p_values
from epiweave.differential.statistics import adjust_p_values
from epiweave.errors import InputError
from epiweave.numerics.sparse import log_normalise
from epiweave.simulation.counts import simulate_counts

ALL_TESTS = list(TESTS["counts"])


def build_log_anndata(values):
    return AnnData(csr_matrix(values, dtype=np.float32), uns={"values": "log"})


@pytest.mark.parametrize("depths", [[1, 1], [3, 1], [1 / 3, 1]])
@pytest.mark.parametrize(
    ("shape", "values"),
    [
        ("binary", None),
        ("sparse", None),
        ("deep", None),
        ("sparse", "counts"),
        ("deep", "counts"),
        ("deep", "log"),
    ],
)
def test_default_test_is_calibrated(shape, values, depths):
    data, groups = simulate_counts(shape, [100, 700], depths, 1500, seed=100)
    if values:
        data = AnnData(log_normalise(data.X) if values == "log" else data.X, uns={"values": values})
    test = resolve_test_name(data, ASSAYS["rna" if values else "atac"], "auto")
    p = compare_groups(data, groups, test).p[0]
    assert 0.005 < (p < 0.05).mean() <= 0.07
    assert (adjust_p_values(p) < 0.05).sum() <= 3


@pytest.mark.parametrize("test", ["poisson", "negative_binomial", "stratified_wilcoxon"])
def test_compare_groups_is_calibrated_for_shallow_mixture(test):
    rng = np.random.default_rng(0)
    groups, cell_type = np.repeat([0, 1], [400, 800]), np.arange(1200) % 2
    depth = np.where(cell_type, 3, 1) * np.where(groups, 1, 1 / 3) * rng.lognormal(0, 0.2, 1200)
    counts = rng.poisson(depth[:, None] * rng.lognormal(-1, 1, (2, 600))[cell_type])
    assert (compare_groups(AnnData(csr_matrix(counts)), groups, test).p[0] < 0.05).mean() <= 0.07


@pytest.mark.parametrize("test", ALL_TESTS)
@pytest.mark.parametrize("sizes", [[300, 500], [300, 200, 400]])
def test_compare_groups_recovers_twofold_changes(test, sizes):
    data, groups = simulate_counts("deep", sizes, [1] * len(sizes), 600, seed=0, n_changed=20)
    result = compare_groups(data, groups, test)
    assert (np.argsort(-result.score[0])[:20] < 20).sum() >= 15
    assert np.median(result.effect[0, :20]) == pytest.approx(1, abs=0.15)
    assert np.median(result.score[1, :20]) < 0


def test_poisson_effect_is_unbiased_by_depth():
    data, groups = simulate_counts("deep", [500, 500], [6, 1], 1000, seed=0, n_changed=20)
    assert np.median(compare_groups(data, groups, "poisson").effect[0, :20]) == pytest.approx(
        1, abs=0.15
    )


@pytest.mark.parametrize("test", ALL_TESTS)
def test_compare_groups_handles_empty_rows_and_singleton_group(test):
    counts = np.random.default_rng(0).poisson(2, (40, 6))
    counts[:, 0] = counts[3] = 0
    result = compare_groups(AnnData(csr_matrix(counts)), np.repeat([0, 1, 2], [20, 19, 1]), test)
    assert np.isfinite([result.effect, result.score]).all()
    assert not result.score[:, 0].any()
    assert result.p is None or ((result.p >= 0) & (result.p <= 1)).all()


def test_poisson_test_rejects_log_values():
    with pytest.raises(InputError, match="does not support log"):
        resolve_test_name(build_log_anndata(np.eye(4)), ASSAYS["rna"], "poisson")


def test_wilcoxon_matches_scipy(monkeypatch):
    monkeypatch.setattr(wilcoxon, "_BLOCK_ENTRIES", 300)
    rng = np.random.default_rng(0)
    data, groups = build_log_anndata(rng.integers(-2, 4, (90, 25)) / 2), rng.integers(3, size=90)
    data.X.data[::7] = 0
    values, result = data.X.toarray().astype(float), compare_groups(data, groups, "wilcoxon")
    for group in range(3):
        sides = values[groups == group], values[groups != group]
        expected = stats.mannwhitneyu(*sides, use_continuity=False, method="asymptotic")
        np.testing.assert_allclose(result.p[group], expected.pvalue, rtol=1e-4)


def test_moderated_t_matches_limma():
    table = pd.read_csv(Path(__file__).with_name("limma_expected.tsv"), sep="\t")
    data = build_log_anndata(table.filter(like="X").T.to_numpy())
    result = compare_groups(data, np.repeat([0, 1], [5, 9]), "moderated_t")
    np.testing.assert_allclose(result.score[0], table["t"], atol=1e-5)
    np.testing.assert_allclose(result.p[0], table["p"], rtol=1e-5)


def test_shrink_variances_recovers_prior():
    rng = np.random.default_rng(0)
    variances = 0.5 * 8 / rng.chisquare(8, 20_000) * rng.chisquare(20, 20_000) / 20
    moderated, total_df = shrink_variances(variances, 20)
    assert total_df - 20 == pytest.approx(8, rel=0.1)
    np.testing.assert_allclose(moderated, (8 * 0.5 + 20 * variances) / 28, rtol=0.1)


def test_hurdle_matches_explicit_likelihood():
    def compute_log_likelihood(values):
        positive = values[values > 0]
        detection = stats.bernoulli.logpmf(values > 0, len(positive) / len(values)).sum()
        return detection + stats.norm.logpdf(positive, *stats.norm.fit(positive)).sum()

    values = np.random.default_rng(0).poisson(np.repeat([1, 2], [20, 30]))
    ratio = 2 * (
        compute_log_likelihood(values[:20])
        + compute_log_likelihood(values[20:])
        - compute_log_likelihood(values)
    )
    result = compare_groups(
        build_log_anndata(values[:, None]), np.repeat([0, 1], [20, 30]), "hurdle"
    )
    assert result.p[0, 0] == pytest.approx(stats.chi2.sf(ratio, 3))


def test_hurdle_uses_only_detection_for_constant_values():
    values = np.array([[0, 0, 0, 2, 2, 0, 2, 2, 2, 2]]).T
    result = compare_groups(build_log_anndata(values), np.repeat([0, 1], 5), "hurdle")
    assert result.p[0, 0] == pytest.approx(stats.chi2.sf(1.72609, 1), rel=1e-4)


def test_permuted_hurdle_is_calibrated():
    data, groups = simulate_counts("sparse", [100, 700], [3, 1], 800, seed=0)
    asymptotic, permuted = (
        compare_groups(data, groups, t).p[0] for t in ("hurdle", "permuted_hurdle")
    )
    assert (asymptotic < 0.05).mean() > 0.3
    assert 0.005 < (permuted < 0.05).mean() <= 0.07


def test_negative_binomial_matches_binomial_without_dispersion():
    data = AnnData(csr_matrix([[1], [1], [4], [4]]))
    data.obs["size_factor"] = 1.0
    result = compare_groups(data, np.array([0, 0, 1, 1]), "negative_binomial")
    np.testing.assert_allclose(result.p, 0.109375)


@pytest.mark.parametrize(("observed", "total"), [(0, 40), (25, 40), (40, 40), (19_000, 20_000)])
def test_negative_binomial_tail_matches_brute_force(observed, total):
    means, overdispersion = total * np.array([0.2, 0.8]), np.array([1.5, 0.7])
    splits = np.column_stack([np.arange(total + 1), np.arange(total, -1, -1)])
    mass = stats.nbinom.logpmf(splits, means / overdispersion, 1 / (1 + overdispersion)).sum(axis=1)
    tail = mass[observed:] if observed > means[0] else mass[: observed + 1]
    expected = np.log(2) + np.logaddexp.reduce(tail) - np.logaddexp.reduce(mass)
    result = _compute_log_p_values(
        *np.array([[observed], [total]], float), means[None], overdispersion[None]
    )
    assert result[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("p", "expected"),
    [
        ([0.04, np.nan, 0.01, 0.03, 1 + 1e-12], [0.16 / 3, np.nan, 0.04, 0.16 / 3, 1]),
        ([np.nan], [np.nan]),
        ([0.2], [0.2]),
        ([], []),
    ],
)
def test_adjust_p_values_applies_benjamini_hochberg_to_tested_features(p, expected):
    np.testing.assert_allclose(adjust_p_values(np.array(p)), expected)
