import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.sparse import csr_matrix
from scipy.stats import norm

from epiweave.errors import InputError
from epiweave.genome.contigs import Contigs
from epiweave.io.results.provenance import add_provenance_step
from epiweave.numerics.moments import compute_correlation_z_scores
from epiweave.numerics.sparse import compute_marginal_sums, log_normalise
from epiweave.regulation.links.candidates import find_pairs_within, sample_decoy_peaks
from epiweave.regulation.links.correlation import (
    ResidualisedFeatures,
    build_nuisance_basis,
    compute_partial_correlations,
)
from epiweave.regulation.links.detection import find_coaccessible_peaks, find_gene_links
from epiweave.regulation.links.selection import estimate_decoy_fdr
from epiweave.report.sections.optional.links import build_links_section
from epiweave.runtime.settings.validation import complete_settings
from epiweave.simulation.multiome.dataset import simulate_multiome

DEFAULTS = complete_settings({"samples": "", "links": {}})["links"]


def build_final_anndata(data):
    return AnnData(
        log_normalise(data.X), data.obs.assign(depth=compute_marginal_sums(data.X)[0]), data.var
    )


def find_gene_and_peak_links(truth, atac=None, **settings):
    atac, rng = build_final_anndata(truth.atac if atac is None else atac), np.random.default_rng(0)
    genes = find_gene_links(
        build_final_anndata(truth.rna), atac, truth.genome.genes, DEFAULTS | settings, rng
    )
    return genes, find_coaccessible_peaks(atac, DEFAULTS | settings, rng)


@pytest.fixture(scope="module")
def truth():
    return simulate_multiome(n_cells=1_200, n_genes=240, depth=3, seed=5)


def test_partial_correlations_match_dense_residuals():
    rng = np.random.default_rng(0)
    depth, batches = rng.lognormal(7, 0.5, 90), rng.integers(0, 3, 90)
    values = rng.poisson(0.5, (90, 12)).astype(np.float32)
    features = ResidualisedFeatures.from_log_values(
        csr_matrix(values), depth, build_nuisance_basis([depth], batches)
    )
    rows, partners = np.triu_indices(12, 1)
    logs, weights = np.log1p(depth), np.sqrt(depth)[:, None]
    design = weights * np.column_stack([np.eye(3)[batches], logs, logs**2])
    residuals = weights * values - design @ np.linalg.lstsq(design, weights * values)[0]
    residuals /= np.linalg.norm(residuals, axis=0)
    result = compute_partial_correlations(features, features, rows, partners)
    assert result == pytest.approx((residuals.T @ residuals)[rows, partners], abs=1e-4)


def test_scores_are_calibrated_for_independent_rare_features():
    rng, depth = np.random.default_rng(1), np.ones(2_000)
    values = csr_matrix(rng.random((2_000, 700)) < 0.015, dtype=np.float32)
    features = ResidualisedFeatures.from_log_values(
        values, depth, build_nuisance_basis([depth], np.zeros(2_000, int))
    )
    rows, partners = np.triu_indices(700, 1)
    result = compute_partial_correlations(features, features, rows, partners)
    scores = compute_correlation_z_scores(
        result, features.skewness[rows] * features.skewness[partners], 2_000
    )
    threshold = norm.isf(1e-4)
    assert (scores > threshold).mean() < 2e-4 < 2e-3 < (result * np.sqrt(2_000) > threshold).mean()


def test_find_pairs_within_matches_brute_force():
    rng, contigs = np.random.default_rng(2), Contigs.from_lengths({"a": 300, "b": 50, "c": 4_000})
    contig = rng.integers(0, 3, 120)
    positions = contigs.offsets[contig] + rng.integers(0, contigs.lengths[contig])
    is_within = (np.abs(positions[:20, None] - positions) <= 1_500) & (contig[:20, None] == contig)
    result = np.column_stack(find_pairs_within(positions[:20], positions, 1_500, contigs))
    assert sorted(result.tolist()) == np.argwhere(is_within).tolist()


def test_decoys_are_distant_and_accessibility_matched():
    rng, centres, peaks = np.random.default_rng(3), np.arange(5_000) * 100, np.arange(5_000)
    n_cells = rng.permutation(5_000)
    decoy_peaks = sample_decoy_peaks(centres, peaks, centres, n_cells, 50_000, rng)
    assert np.abs(centres[decoy_peaks] - centres).min() > 50_000
    assert np.abs(n_cells[decoy_peaks] - n_cells).max() <= 200


def test_decoy_fdr_matches_worked_example():
    rates = estimate_decoy_fdr(np.array([9.0, 1, 8, 7, 6, 3]), np.array([6.5, 4, 2, 2, 0, 0]))
    assert rates == pytest.approx([1 / 3, 5 / 6, 1 / 3, 1 / 3, 1 / 2, 3 / 5])


def test_links_recover_enhancers_with_signed_distances(truth):
    genes, peaks = find_gene_and_peak_links(truth)
    result = genes.table.merge(truth.enhancers, on=["gene", "peak"])
    assert len(result) > 0.25 * len(truth.enhancers)
    assert len(result) > 0.75 * len(genes.table)
    assert np.array_equal(result["distance_x"], result["distance_y"])
    assert genes.bands["links"].sum() == len(genes.table)
    enhancer_pairs = truth.enhancers.merge(truth.enhancers, on="gene")
    true_pairs = set(zip(enhancer_pairs["peak_x"], enhancer_pairs["peak_y"], strict=True))
    called_pairs = zip(peaks.table["peak"], peaks.table["other_peak"], strict=True)
    assert np.mean([pair in true_pairs for pair in called_pairs]) > 0.6
    assert (peaks.table["other_start"] - peaks.table["end"]).min() >= 1_000


def test_null_data_gives_and_reports_no_links():
    for links in find_gene_and_peak_links(
        simulate_multiome(1_200, 160, depth=3, has_regulation=False)
    ):
        assert links.table.empty
        result = {"bands": links.bands, "strongest": links.table, "n_cells": 1_200}
        section = build_links_section(AnnData(uns=add_provenance_step(result, "links", DEFAULTS)))
        assert "and 0 of those" in section.elements[0].text


def test_cell_type_structure_gives_correlations_but_few_links(truth):
    permuted = truth.atac[:, np.random.default_rng(4).permutation(truth.atac.n_vars)].X
    for links in find_gene_and_peak_links(truth, AnnData(permuted, truth.atac.obs, truth.atac.var)):
        assert links.bands["correlated"].sum() > 150
        assert len(links.table) < 10


def test_links_are_empty_without_candidate_pairs(truth):
    for links in find_gene_and_peak_links(truth, truth.atac[:, [0]].copy(), max_distance=2_000):
        assert links.table.empty


@pytest.mark.parametrize(
    ("peaks", "genes", "message"),
    [
        (lambda var: pd.DataFrame(index=var.index), lambda genes: genes, "have no coordinates"),
        (
            lambda var: var,
            lambda genes: genes.rename(lambda name: f"x{name}"),
            "no gene of the matrix",
        ),
        (
            lambda var: var,
            lambda genes: genes.assign(chrom="scaffold"),
            "do not match those of the data",
        ),
    ],
)
def test_gene_links_reject_mismatched_inputs(truth, peaks, genes, message):
    rna, atac = build_final_anndata(truth.rna), build_final_anndata(truth.atac)
    atac.var = peaks(atac.var)
    with pytest.raises(InputError, match=message):
        find_gene_links(rna, atac, genes(truth.genome.genes), DEFAULTS, np.random.default_rng(0))
