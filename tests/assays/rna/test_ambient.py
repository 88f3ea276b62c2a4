import numpy as np
import pandas as pd
import pytest
import scipy.io
from scipy.sparse import csr_matrix, vstack
from scipy.stats import dirichlet_multinomial

from epiweave.assays.rna.ambient import compute_ambient_p_values, compute_log_likelihoods
from epiweave.assays.rna.thresholds import call_rna_cells, is_called_cell
from epiweave.qc.cell_calling import initialise_status
from epiweave.runtime.settings.validation import complete_settings
from projects import SHARED_DATA, needs_shared_data

QC = complete_settings({"samples": "sheet"})["rna"]["qc"]


def draw_droplets(profile, depths, rng):
    rows = np.repeat(np.arange(len(depths)), depths.astype(int))
    genes = rng.choice(len(profile), len(rows), p=profile / profile.sum())
    return csr_matrix((np.ones(len(rows), np.uint16), (rows, genes)), (len(depths), len(profile)))


def call_barcodes(counts, **qc):
    cells = pd.DataFrame({"n_counts": counts.sum(axis=1).A1, "n_features": counts.getnnz(axis=1)})
    cells = initialise_status(cells, "n_features", None)
    return is_called_cell(call_rna_cells(cells, counts, [], QC | qc, "sample")[0])


def test_log_likelihood_ratio_matches_scipy():
    rng = np.random.default_rng(0)
    alphas, counts = rng.gamma(1, 2, (2, 30)), rng.multinomial(50, np.full(30, 1 / 30), 20)
    scores = [compute_log_likelihoods(csr_matrix(counts), alpha) for alpha in alphas]
    expected = [dirichlet_multinomial.logpmf(counts, alpha, 50) for alpha in alphas]
    np.testing.assert_allclose(np.diff(scores, axis=0), np.diff(expected, axis=0))


@pytest.mark.parametrize("concentration", [500, 1e6])
def test_p_values_reject_unknown_type_and_not_empty_droplets(concentration):
    """The cells have the ambient profile, as in a cell line."""
    rng = np.random.default_rng(0)
    profile = rng.lognormal(0, 1.5, 600)
    rates = rng.dirichlet(concentration * profile / profile.sum(), 6_000)
    counts = csr_matrix(rng.multinomial(np.repeat([60, 200], [4_000, 2_000]), rates))
    references = counts[:4_000], draw_droplets(profile, np.full(300, 5_000), rng)
    assert (compute_ambient_p_values(counts[4_000:], *references) < 0.01).mean() < 0.01
    unknown = draw_droplets(rng.permutation(profile), np.full(100, 200), rng)
    assert (compute_ambient_p_values(unknown, *references) < 1e-6).mean() > 0.9


@needs_shared_data
@pytest.mark.parametrize("ambient_sigma", [0.5, 0.9])
def test_shallow_cells_are_recovered_among_equally_deep_empty_droplets(ambient_sigma):
    """Sorted PBMCs, with the monocytes downsampled to a fifth, among simulated ambient droplets."""
    directory, rng = SHARED_DATA / "rna/zheng_pbmc_facs", np.random.default_rng(0)
    cells = csr_matrix(scipy.io.mmread(directory / "matrix.mtx.gz", spmatrix=False).T)
    labels = pd.read_csv(directory / "cells.tsv", sep="\t")["celltype"]
    is_shallow = labels.str.contains("CD14").to_numpy()
    cells.data = rng.binomial(cells.data, np.repeat(1 - 0.8 * is_shallow, np.diff(cells.indptr)))
    cells.eliminate_zeros()
    depths = rng.lognormal(np.log(50), ambient_sigma, 40_000)
    counts = vstack([cells, draw_droplets(cells.sum(axis=0).A1, depths, rng)], "csr")
    is_cell, is_empty = np.split(call_barcodes(counts), [cells.shape[0]])
    is_testable = is_shallow & (cells.sum(axis=1).A1 >= 100)
    assert is_cell[is_testable].mean() > 0.9
    assert is_cell[~is_shallow].mean() > 0.97
    assert is_empty.sum() < 0.03 * is_cell.sum()
    assert call_barcodes(counts, max_ambient_fdr=None)[: len(is_cell)][is_testable].mean() < 0.5
