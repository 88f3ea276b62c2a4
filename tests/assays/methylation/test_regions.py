import os
from resource import RLIMIT_NOFILE, getrlimit, setrlimit

import numpy as np
import pandas as pd
import pytest

from epiweave.assays.methylation.counting import aggregate_calls
from epiweave.assays.methylation.regions.differential import (
    compute_permutation_fdr,
    find_differential_regions,
)
from epiweave.assays.methylation.regions.sliding_windows import SlidingWindows
from epiweave.assays.methylation.regions.variable import (
    compute_window_variances,
    find_variable_regions,
)
from epiweave.genome.intervals import mark_overlapping, name_by_position
from epiweave.numerics.parallel import THREADS
from epiweave.simulation.genome import simulate_genome
from epiweave.simulation.methylation import simulate_cells, simulate_methylomes, write_cells
from methylomes import (
    UNFILTERED_SETTINGS,
    import_methylomes,
    simulate_calls,
    to_dense_with_nan,
    write_coverage_files,
)

LENGTHS = {"chr2": 6_000, "chr10": 4_000, "un_placed-1": 300}
SCAN_SETTINGS = {"width": 2_000, "share": 0.05, "min_cells": 6, "max_regions": 100}
CONTRAST_SETTINGS = {"share": 0.02, "min_cells": 6}


def build_features(*rows):
    return name_by_position(pd.DataFrame(rows, columns=["chrom", "start", "end"]))


def build_store(tmp_path, *rows):
    calls = pd.DataFrame(rows, columns=["cell", "chrom", "position", "m", "c"])
    return import_methylomes(write_coverage_files(tmp_path / "in", calls), tmp_path)[1]()


def test_import_handles_more_files_than_descriptor_limit(tmp_path):
    calls = simulate_calls(100, LENGTHS, 1, seed=0)
    directory, limits = write_coverage_files(tmp_path / "in", calls), getrlimit(RLIMIT_NOFILE)
    setrlimit(RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 20, limits[1]))
    try:
        sample, _ = import_methylomes(directory, tmp_path)
    finally:
        setrlimit(RLIMIT_NOFILE, limits)
    assert sample.obs["n_sites"].tolist() == [3] * 100


@pytest.fixture
def small_store(tmp_path, monkeypatch):
    """Unsorted calls with brute-force residuals, and a store with small pages and blocks."""
    monkeypatch.setattr("epiweave.assays.methylation.calls.pages.PAGE_CALLS", 7)
    monkeypatch.setattr("epiweave.assays.methylation.calls.store.BLOCK_CALLS", 150)
    calls = simulate_calls(9, LENGTHS, 40, seed=0)
    sample, open_cell_store = import_methylomes(
        write_coverage_files(tmp_path / "in", calls), tmp_path
    )
    calls = calls.query("cell != 'c03'").assign(level=lambda table: table.m / table.c)
    means = calls.groupby(["chrom", "position"])["level"].mean()

    def compute_smoothed_mean(call):
        distance = np.abs(means[call.chrom].index.to_numpy() - call.position) / 500
        return np.average(means[call.chrom], weights=np.maximum(1 - distance**3, 0) ** 3)

    calls["residual"] = calls.level - calls.apply(compute_smoothed_mean, axis=1)
    return calls, open_cell_store(sample.obs_names.drop("c03"))


def group_calls_in_interval(calls, chrom, start, end):
    return calls[(calls.chrom == chrom) & calls.position.between(start, end - 1)].groupby("cell")


@pytest.mark.parametrize("residuals", [False, True])
def test_aggregate_calls_matches_brute_force(small_store, residuals):
    calls, store = small_store
    rng = np.random.default_rng(1)
    spans = [(c, s, s + rng.integers(1, 700)) for c in LENGTHS for s in rng.choice(LENGTHS[c], 15)]
    edges = [
        (c.chrom, c.position + n, c.position + n + 1)
        for c in calls[:3].itertuples()
        for n in (0, 1)
    ]
    features = build_features(*spans, *edges, ("chr2", 0, 10**6))
    data = aggregate_calls(store, features, UNFILTERED_SETTINGS, residuals=residuals)
    layers = {name: to_dense_with_nan(data.layers[name]) for name in filter(None, data.layers)}
    assert sorted(data.var_names) == sorted(features.index)
    for column, feature in enumerate(data.var.itertuples(index=False)):
        grouped = group_calls_in_interval(calls, *feature)
        expected = {
            "methylated": grouped.m.sum(),
            "covered": grouped.c.sum(),
            "sites": grouped.size(),
        }
        expected |= {
            "residual": grouped.residual.sum() / (grouped.size() + 1),
            "level": grouped["level"].mean(),
        }
        for name, values in (layers | {"level": to_dense_with_nan(data.X)}).items():
            expected_values = expected[name].reindex(calls.cell.unique())
            np.testing.assert_allclose(values[:, column], expected_values, atol=1e-5)


def test_window_variances_match_brute_force(small_store):
    calls, store = small_store
    actual = compute_window_variances(store, SlidingWindows(400, 100), min_cells=6)
    for chrom, offset in zip(store.axis.names, store.axis.offsets, strict=False):
        for start in range(0, LENGTHS[chrom], 100):
            residuals = group_calls_in_interval(calls, chrom, start, start + 400).residual
            shrunken = residuals.sum() / (residuals.size() + 1)
            noise = residuals.agg(lambda values: (values**2).sum()) / (residuals.size() + 1) ** 2
            n = len(shrunken)
            expected = shrunken.var(ddof=0) - noise.mean() * (n - 1) / n if n >= 6 else np.nan
            np.testing.assert_allclose(actual[(offset + start) // 100], expected, atol=1e-6)


def test_aggregate_calls_applies_level_method_and_min_coverage(tmp_path):
    reads = [(1, 1), (0, 1), (3, 4)]
    store = build_store(tmp_path, *(("a", "1", n, *counts) for n, counts in enumerate(reads)))

    def compute_level(**settings):
        data = aggregate_calls(
            store, build_features(("1", 0, 9)), UNFILTERED_SETTINGS | settings, residuals=False
        )
        return to_dense_with_nan(data.X).item()

    assert compute_level(min_sites=3, min_reads=6) == pytest.approx(0.583, abs=1e-3)
    assert compute_level(level="pooled") == pytest.approx(0.667, abs=1e-3)
    assert np.isnan([compute_level(min_sites=4), compute_level(min_reads=7)]).all()


def test_residual_matches_worked_example_beyond_int32_coordinates(tmp_path):
    position = 2**31 - 300
    other_calls = [("a", name, position, 1, 1) for name in "12"]
    store = build_store(
        tmp_path, *other_calls, ("a", "3", position, 1, 1), ("b", "3", position + 250, 0, 1)
    )
    data = aggregate_calls(
        store, build_features(("3", position, position + 251)), UNFILTERED_SETTINGS, residuals=True
    )
    assert data.layers["residual"].data == pytest.approx([0.2006, -0.2006], abs=1e-4)


@pytest.fixture(scope="module")
def simulated_dmrs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("simulated")
    genome = simulate_genome({"chr1": 5_000_000, "chr2": 3_000_000}, n_genes=10, seed=0)
    methylomes = simulate_methylomes(genome, [0, 0], n_regions=5_000, seed=1, flips=(0, 30))
    cells = simulate_cells([1, 1], 60, median_sites=10_000, seed=2)
    write_cells(directory / "in", methylomes, cells, seed=3)
    difference = methylomes.levels[0] - methylomes.levels[1]
    runs = methylomes.regions.assign(difference=difference)[difference != 0]
    return import_methylomes(directory / "in", directory)[1](), cells["type"].to_numpy() == 0, runs


def test_variable_regions_recover_truth_for_any_thread_count(simulated_dmrs):
    store, _, runs = simulated_dmrs
    regions = find_variable_regions(store, SCAN_SETTINGS)
    assert mark_overlapping(runs, regions).mean() > 0.8
    assert len(regions) == 100
    assert (regions.end - regions.start).sum() < 0.1 * 8_000_000
    token = THREADS.set(3)
    pd.testing.assert_frame_equal(find_variable_regions(store, SCAN_SETTINGS), regions)
    THREADS.reset(token)


def test_differential_regions_recover_truth_and_direction(simulated_dmrs):
    store, in_a, runs = simulated_dmrs
    significant = find_differential_regions(store, in_a, CONTRAST_SETTINGS, seed=0).query(
        "adjusted_p < 0.05"
    )
    for sign in (1, -1):
        true, called = (
            runs[sign * runs.difference > 0],
            significant[sign * significant.difference > 0],
        )
        assert mark_overlapping(true, called).mean() > 0.8
        assert mark_overlapping(called, true).mean() > 0.85
    assert (np.sign(significant.t) == np.sign(significant.difference)).all()


@pytest.mark.parametrize("seed", range(5))
def test_differential_regions_are_not_significant_for_permuted_labels(simulated_dmrs, seed):
    store, in_a, _ = simulated_dmrs
    shuffled = np.random.default_rng(seed).permutation(in_a)
    candidates = find_differential_regions(store, shuffled, CONTRAST_SETTINGS, seed=0)
    assert len(candidates) > 100
    assert candidates.adjusted_p.min() > 0.05


def test_permutation_fdr_is_positive():
    fdr = compute_permutation_fdr(np.array([5.0, 1, 4, 3]), np.array([0.5, 2, 3.5, 1.5, 0, 0, 0]))
    assert fdr == pytest.approx([0.25, 0.5, 0.25, 1 / 3])


def test_differential_regions_are_empty_for_single_cell_group(simulated_dmrs):
    store, in_a, _ = simulated_dmrs
    assert find_differential_regions(
        store, np.arange(len(in_a)) == 0, CONTRAST_SETTINGS, seed=0
    ).empty
