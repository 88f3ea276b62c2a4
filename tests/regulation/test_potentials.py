"""Components of the regulatory potential model, against independent references."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.optimize import minimize
from scipy.sparse import csc_matrix, csr_matrix
from scipy.stats import nbinom, norm

from epiweave.errors import InputError
from epiweave.regulation.in_silico_deletion import compute_deletion_losses
from epiweave.regulation.potential.accessibility import Accessibility, denoise_accessibility
from epiweave.regulation.potential.coupling import Coupling
from epiweave.regulation.potential.fitting import PoolSums, fit_posterior_modes
from epiweave.regulation.potential.local_model import DECAYS, PRIOR, Potential
from epiweave.regulation.potential.loci import Loci, find_loci
from epiweave.regulation.potential.pipeline import compute_nite_scores
from epiweave.regulation.potential.pools import N_FOLDS, Pools
from epiweave.runtime.checks.regulation import check_regulation
from epiweave.runtime.settings.validation import complete_settings

N_POOLS = 60
DISTANCES = np.array([-90_000, -30_000, -4_000, 200, 6_000, 30_000, 150_000])
ROW = np.array([0])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def accessibility(rng):
    count = len(DISTANCES)
    return Accessibility(np.ones(count), np.eye(count), rng.uniform(-0.9, 2, (count, N_POOLS)))


@pytest.fixture
def potential(accessibility):
    loci = Loci(np.arange(len(DISTANCES))[None], DISTANCES[None])
    return Potential.from_loci(loci, accessibility, np.ones(N_POOLS), 1_500)


def test_find_loci_follows_strand_and_masks_other_promoters():
    columns = {"chrom": ["1", "1", "2"], "start": [50_000, 60_000, 0], "strand": ["+", "-", "+"]}
    genes = pd.DataFrame(columns).assign(end=lambda table: table["start"] + 10_001)
    centres = np.array([20_000, 50_100, 55_000, 70_400, 100_001])
    peaks = pd.DataFrame({"chrom": "chr1", "start": centres - 50, "end": centres + 50})
    loci = find_loci(genes, peaks, 30_000, 1_500, genes)
    assert loci.peaks.tolist() == [[0, 1, 2], [3, 2, -1], [-1, -1, -1]]
    assert loci.distances[:2].tolist() == [[-30_000, 100, 5_000], [-400, 15_000, 0]]
    assert find_loci(genes, peaks, 30_000, 1_500, None).n_peaks.tolist() == [4, 3, 0]


def test_peak_weight_halves_per_decay_distance(potential):
    weights = potential.compute_peak_weights(PRIOR.means[None])[0]
    assert weights[[1, 5]] / weights[3] == pytest.approx([0.25, 0.25])


def test_derivatives_match_finite_differences(potential, rng):
    coupling = Coupling(*rng.uniform(1, 5, (2, 1, 1, len(DISTANCES))))
    parameters = rng.normal(PRIOR.means, 0.3)[None, None]
    for function in (potential, partial(potential.compute_coupling_penalty, coupling)):
        values, jacobian = function(ROW, parameters)
        for index, step in enumerate(1e-6 * np.eye(len(PRIOR.means))):
            change = (function(ROW, parameters + step)[0] - values) / 1e-6
            assert jacobian[:, :, index] == pytest.approx(change, abs=1e-4)


def test_posterior_mode_matches_scipy_and_true_decays(potential, rng):
    true_parameters = PRIOR.means.copy()
    true_parameters[DECAYS] = np.log([100_000, 5_000])
    expected, shapes = np.full((2, 1, 1, N_POOLS), 2_000.0)
    counts = rng.poisson(expected * np.exp(potential(ROW, true_parameters[None, None])[0]))

    def compute_loss(parameters):
        means = expected * np.exp(potential(ROW, parameters[None, None])[0])
        likelihood = nbinom.logpmf(counts, shapes, shapes / (shapes + means)).sum()
        return -likelihood - norm.logpdf(parameters, *PRIOR).sum()

    result = fit_posterior_modes(potential, PRIOR, PoolSums(counts, expected, shapes)).parameters[
        0, 0
    ]
    assert compute_loss(result) < minimize(compute_loss, true_parameters).fun + 0.05
    assert np.exp(result[DECAYS]) == pytest.approx([100_000, 5_000], rel=0.3)


def test_nite_score_equals_gain_at_median_detection():
    assert compute_nite_scores(np.full(3, 30), np.array([0, 100, 300])).tolist() == [60, 30, 15]


def test_denoising_reduces_error_and_removes_batch_effects(rng):
    cells = np.arange(1_200)
    pools = Pools(cells % N_POOLS, (rng.random(1_200) < (cells % 2 + 1) / 3) * 1, cells % N_FOLDS)
    truth = np.exp(np.outer(rng.normal(0, 0.6, 500), np.linspace(-1, 1, N_POOLS)))
    truth /= truth.mean(axis=1, keepdims=True)
    by_batch = rng.lognormal(0, 0.8, (2, 500))[pools.batches]
    counts = csc_matrix(rng.poisson(0.2 * truth.T[pools.labels] * by_batch))
    result = denoise_accessibility(counts, np.ones(1_200), pools)
    changes, raw = result.predict_peaks(np.arange(500)), pools.sum_counts(counts.tocsr()).T
    changes, raw = (array / array.mean(axis=1, keepdims=True) for array in (changes, raw))
    assert np.square(changes - truth).mean() < np.square(raw - truth).mean() / 10
    assert abs(changes[:, ::2] - changes[:, 1::2]).mean() < 0.1  # batch mix differs by parity


def test_deletion_losses_match_explicit_reordering(accessibility, rng):
    weights, values = (
        np.array([0, 0.1, 0.1, 0.2, 0.6, 0, 0]),
        accessibility.predict_peaks(np.arange(7)),
    )
    rates = weights @ values
    expected, shapes = np.full((2, N_POOLS), 50.0)
    counts = rng.poisson(expected * rates)
    by_pool = {"lite": np.log(rates), "counts": counts, "expected": expected, "shapes": shapes}
    varm = {key: array[None] for key, array in by_pool.items()} | {"weights": csr_matrix(weights)}
    uns = {"accessibility": accessibility._asdict()}
    models = AnnData(var=pd.DataFrame(index=["gene"]), varm=varm, uns=uns)
    hits = np.array([np.isin(range(7), bound) for bound in ([], [0, 6], [1, 3], range(7))]).T

    def compute_likelihood(array):
        return nbinom.logpmf(counts, shapes, shapes / (shapes + expected * array)).sum()

    ranks = ((weights * ~hits[:, 2]) @ values).argsort().argsort()
    gain = compute_likelihood(rates) - compute_likelihood(counts.mean() / 50)
    losses = np.array(
        [0, 0, compute_likelihood(rates) - compute_likelihood(np.sort(rates)[ranks]), gain]
    ) / (gain + 1)
    assert compute_deletion_losses(models, csr_matrix(hits))[0] == pytest.approx(losses, abs=1e-5)
    assert 0 < losses[2] < losses[3]


@pytest.mark.parametrize(
    ("atac_sample", "settings", "message"),
    [
        ("other", {}, "requires paired rna and atac"),
        ("one", {"rna": {"values": "log"}}, "requires counts"),
        ("one", {"regulation": {"promoter": 5_000, "reach": 2_000}}, "less than regulation.reach"),
    ],
)
def test_check_regulation_rejects_invalid_project(atac_sample, settings, message):
    pairs = {"rna": "one", "atac": atac_sample}
    samples = [SimpleNamespace(name=name, assay=assay) for assay, name in pairs.items()]
    with pytest.raises(InputError, match=message):
        check_regulation(complete_settings({"samples": "", "regulation": {}} | settings), samples)
