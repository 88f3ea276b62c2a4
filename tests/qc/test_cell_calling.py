import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from sklearn.metrics import roc_auc_score

from epiweave.assays.atac.thresholds import build_atac_thresholds
from epiweave.errors import InputError
from epiweave.qc.cell_calling import apply_thresholds, initialise_status
from epiweave.qc.depth_model import find_depth_threshold
from epiweave.qc.doublets import build_doublet_threshold, compute_doublet_scores
from epiweave.qc.thresholds import compute_upper_threshold, find_signal_threshold
from epiweave.runtime.settings.validation import complete_settings

QC = complete_settings({"samples": "s"})["atac"]["qc"]


def sample_log_normal(median, sigma, count, seed=0):
    return np.random.default_rng(seed).lognormal(np.log(median), sigma, count)


@pytest.mark.parametrize(
    ("cell_depth", "n_cells", "background_depth", "n_empty"),
    [(10_000, 5_000, 30, 300_000), (20_000, 500, 300, 50_000), (800, 2_000, 5, 20_000)],
)
def test_depth_threshold_separates_cells_from_background(
    cell_depth, n_cells, background_depth, n_empty
):
    cells, empty = (
        sample_log_normal(cell_depth, 0.6, n_cells),
        sample_log_normal(background_depth, 0.6, n_empty),
    )
    aggregates = [100 * cell_depth] * 3
    threshold = find_depth_threshold(np.concatenate([cells, empty, aggregates]).round())
    assert (cells >= threshold).mean() > 0.98
    assert (empty >= threshold).sum() < 0.02 * n_cells


@pytest.mark.parametrize("count", [1, 20, 96, 5_000])
@pytest.mark.parametrize("median", [300, 50_000])
def test_depth_threshold_keeps_cells_without_background(count, median):
    kept_fractions = [
        (depths >= find_depth_threshold(depths)).mean()
        for depths in (sample_log_normal(median, 0.8, count, seed).round() for seed in range(20))
    ]
    assert np.mean(kept_fractions) > 0.99
    assert min(kept_fractions) >= 0.9


@pytest.mark.parametrize("background_count", [0, 100_000])
@pytest.mark.parametrize(("deep_count", "deep_median"), [(25, 2e6), (150, 5e5), (1_000, 5e4)])
def test_deeper_population_does_not_displace_cells(background_count, deep_count, deep_median):
    cells, deep = (
        sample_log_normal(6_000, 0.4, 3_000),
        sample_log_normal(deep_median, 0.3, deep_count),
    )
    background = sample_log_normal(30, 0.6, background_count)
    threshold = find_depth_threshold(np.concatenate([cells, deep, background]).round())
    assert (cells >= threshold).mean() > 0.97
    assert not (background >= threshold).any()


@pytest.mark.parametrize(
    "populations", [[(700, 7_000), (5_000, 3_000)], [(3_000, 40_000), (500_000, 10_000)]]
)
def test_filtered_matrix_with_two_depth_modes_keeps_cells(populations):
    depths = np.concatenate(
        [sample_log_normal(median, 0.35, count) for median, count in populations]
    )
    assert (depths >= find_depth_threshold(depths)).mean() > 0.999


def test_low_yield_run_drops_empty_droplets():
    cells, empty = sample_log_normal(3_000, 0.4, 300), sample_log_normal(250, 0.4, 80_000)
    depths = np.concatenate([cells, empty, np.ones(50_000)]).round()
    threshold = find_depth_threshold(depths)
    assert (cells >= threshold).mean() > 0.9
    assert (empty >= threshold).sum() < 30


def test_shallow_combinatorial_indexing_run_keeps_cells():
    cells, background = sample_log_normal(400, 0.7, 30_000), sample_log_normal(3, 0.8, 200_000)
    threshold = find_depth_threshold(np.concatenate([cells, background]).round())
    assert (cells >= threshold).mean() > 0.99
    assert (background >= threshold).sum() < 100


def test_depth_threshold_keeps_low_depth_type_and_drops_failed_wells():
    cells = np.concatenate([sample_log_normal(20_000, 0.3, 300), sample_log_normal(2_200, 0.2, 60)])
    failed = sample_log_normal(40, 0.5, 24)
    assert (
        failed.max() < find_depth_threshold(np.concatenate([cells, failed]).round()) < cells.min()
    )


def test_signal_threshold_removes_only_debris():
    cells, debris = sample_log_normal(15, 0.25, 2_000), sample_log_normal(1.5, 0.3, 1_500)
    assert (cells >= find_signal_threshold(cells)).mean() > 0.995
    for n_debris in (30, 1_500):
        threshold = find_signal_threshold(np.concatenate([cells, debris[:n_debris]]))
        assert (cells >= threshold).mean() > 0.995
        assert (debris >= threshold).mean() < 0.02
    two_types = np.concatenate([cells, cells / 2])
    assert (two_types >= find_signal_threshold(two_types)).mean() > 0.99


def test_thresholds_keep_all_cells_for_constant_metric():
    for value in (0.0, 3.0):
        assert (
            find_signal_threshold(np.full(50, value))
            <= value
            <= compute_upper_threshold(np.full(50, value))
        )


def test_upper_threshold_removes_only_outliers():
    inliers = sample_log_normal(0.03, 0.3, 1_000)
    assert (
        np.quantile(inliers, 0.995) < compute_upper_threshold(np.append(inliers, [0.6] * 50)) < 0.6
    )


@pytest.fixture
def barcodes():
    columns = {"n_fragments": [900, 800, 700, 10, 0], "tss_enrichment": [9.0, 1, 9, 1, 0]}
    return pd.DataFrame(columns, ["a-1", "b-1", "c-1", "d-1", "e-1"])


def call_statuses(barcodes, listed_path=None, **qc):
    cells = initialise_status(barcodes, "n_fragments", listed_path)
    return apply_thresholds(cells, build_atac_thresholds("n_fragments", 0), QC | qc, "s")[0][
        "status"
    ].to_dict()


def test_status_records_first_failed_threshold(barcodes):
    statuses = call_statuses(barcodes, min_fragments=700, max_fragments=800, min_tss_enrichment=4)
    reasons = ["too many fragments", "low TSS enrichment", "kept", "too few fragments", "empty"]
    assert list(statuses.values()) == reasons
    assert list(call_statuses(barcodes, filter_cells=False).values()) == ["kept"] * 4 + ["empty"]


def test_status_covers_failing_and_absent_listed_barcodes(barcodes, tmp_path):
    (tmp_path / "list").write_text("barcode,well\na,1\nd,2\nz,3\n")
    assert call_statuses(barcodes, tmp_path / "list", min_fragments=100) == {
        **dict.fromkeys(["b-1", "c-1", "e-1"], "not listed"),
        "a-1": "kept",
        "d-1": "too few fragments",
        "z": "not in the data",
    }
    (tmp_path / "list").write_text("x\ny\n")
    with pytest.raises(InputError, match=r"'x', 'y'.*'a-1'"):
        call_statuses(barcodes, tmp_path / "list")


@pytest.mark.parametrize(
    ("qc", "message"),
    [
        ({"min_fragments": 1_000}, "min_fragments = 1000; n_fragments ranges from 10 to 900"),
        ({"min_fragments": 0, "max_fragments": 5}, "max_fragments = 5; n_fragments ranges from 10"),
    ],
)
def test_error_names_threshold_that_removes_all_cells(barcodes, qc, message):
    with pytest.raises(InputError, match=message):
        call_statuses(barcodes, **qc)


def simulate_counts(n_types, n_doublets, n_cells=600, n_features=4_000):
    """Simulate counts in which the first `n_doublets` cells are heterotypic doublets."""
    rng = np.random.default_rng(0)
    proportions = rng.lognormal(0, 1, n_features) * rng.choice(
        [1, 1, 1, 1, 8], (n_types, n_features)
    )
    proportions /= proportions.sum(axis=1, keepdims=True)
    types, depths = np.arange(n_cells) % n_types, rng.lognormal(6.5, 0.4, (2, n_cells, 1))
    means = proportions[types] * depths[0]
    partner_types = (types + rng.integers(1, max(n_types, 2), n_cells)) % n_types
    means[:n_doublets] += (proportions[partner_types] * depths[1])[:n_doublets]
    return csr_matrix(rng.poisson(means).astype(np.uint16))


def detect_doublets(counts):
    scores = compute_doublet_scores(counts, np.random.default_rng(0))
    return scores, scores > build_doublet_threshold(QC["max_doublet_rate"]).estimate(scores)


def test_doublet_scores_detect_simulated_doublets():
    scores, removed = detect_doublets(simulate_counts(4, 36))
    assert roc_auc_score(np.arange(600) < 36, scores) > 0.97
    assert removed[:36].mean() > 0.7
    assert removed[36:].mean() < 0.01


@pytest.mark.parametrize("n_types", [1, 4])
def test_doublet_filter_has_low_false_positive_rate(n_types):
    assert detect_doublets(simulate_counts(n_types, 0))[1].mean() < 0.02


def test_doublet_threshold_respects_max_rate():
    scores = np.linspace(0.6, 1, 1_000)
    assert 95 <= (scores > build_doublet_threshold(0.1).estimate(scores)).sum() <= 100


def test_doublet_filter_skips_small_samples():
    scores = compute_doublet_scores(simulate_counts(2, 0, n_cells=20), np.random.default_rng(0))
    cells = pd.DataFrame({"doublet_score": scores, "status": "kept"})
    assert np.isnan(scores).all()
    assert (
        apply_thresholds(cells, [build_doublet_threshold(0.1)], QC, "s")[0]["status"] == "kept"
    ).all()
