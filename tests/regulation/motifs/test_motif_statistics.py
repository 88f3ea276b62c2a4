import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.sparse import csr_matrix
from scipy.spatial.distance import cdist
from scipy.special import expit
from scipy.stats import hypergeom, norm, zscore

from epiweave.errors import InputError
from epiweave.regulation.motifs.deviations import compute_deviations, compute_variability
from epiweave.regulation.motifs.enrichment import compute_motif_enrichment, select_top_motifs
from epiweave.regulation.motifs.families import assign_motif_families
from epiweave.regulation.motifs.topics import (
    compare_topics,
    compute_topic_enrichment,
    compute_topic_scores,
)

N_PEAKS, N_MOTIFS = 3_000, 40


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def hits(rng):
    """Hits whose GC dependence increases with the motif index, from none for motif 0."""
    gc = rng.normal(0.5, 0.1, N_PEAKS)
    probabilities = expit(np.outer(gc - 0.5, np.linspace(0, 12, N_MOTIFS)) - 2)
    names = [f"m{number}" for number in range(N_MOTIFS)]
    return AnnData(
        csr_matrix(rng.random(probabilities.shape) < probabilities),
        pd.DataFrame({"gc": gc, "width": 500}, map(str, range(N_PEAKS))),
        pd.DataFrame({"factor": names, "family": names}, names),
    )


def get_hit_mask(hits, motif=0):
    return hits.X[:, motif].toarray().ravel()


def drop_gc(hits):
    return AnnData(hits.X, hits.obs[["width"]], hits.var)


@pytest.mark.parametrize("fraction", [0.01, 0.2])
def test_single_stratum_enrichment_matches_fisher_exact(hits, rng, fraction):
    in_set = rng.random(N_PEAKS) < fraction * expit(10 * hits.obs["gc"].to_numpy() - 5)
    table = (
        compute_motif_enrichment(drop_gc(hits), {"a": in_set}, "set")
        .set_index("motif")
        .loc[hits.var_names]
    )
    has_hit = hits.X.toarray()
    exact = hypergeom.sf(
        has_hit[in_set].sum(axis=0) - 1, N_PEAKS, has_hit.sum(axis=0), in_set.sum()
    )
    assert np.allclose(np.log(table["p"]), np.log(exact), rtol=0.15, atol=0.1)


def test_gc_matching_removes_spurious_enrichment(hits, rng):
    probability = expit(20 * (hits.obs["gc"].to_numpy() - 0.5) - 2)
    sets = {str(number): rng.random(N_PEAKS) < probability for number in range(10)}
    assert (compute_motif_enrichment(drop_gc(hits), sets, "set")["adjusted_p"] < 0.05).mean() > 0.5
    table = compute_motif_enrichment(hits, sets, "set")
    assert table["adjusted_p"].min() > 0.05
    assert 0.02 < (table["p"] < 0.05).mean() < 0.08


def test_width_matching_removes_spurious_enrichment(hits, rng):
    hits.obs["width"] = width = rng.integers(200, 2_000, N_PEAKS)
    hits.X = csr_matrix(rng.random(hits.shape) < width[:, None] / 4_000)
    sets = {"wide": rng.random(N_PEAKS) < (width / 2_000) ** 3}
    assert compute_motif_enrichment(hits, sets, "set")["adjusted_p"].min() > 0.05


def test_topic_enrichment_recovers_true_motifs(hits, rng):
    activation = rng.normal(size=(N_PEAKS, 3)) + hits.X[:, :3].toarray()
    activation[:, 2] += activation[:, 1] - get_hit_mask(hits, 1)
    activation[:100] = np.nan
    top_motifs = select_top_motifs(compute_topic_enrichment(hits, activation), 1)
    assert top_motifs["motif"].tolist() == ["m0", "m1", "m2"]
    compared = select_top_motifs(compare_topics(hits, activation, []), 1)
    assert compared[["topic", "against", "motif"]].to_numpy().tolist() == [
        ["Topic 2", "Topic 3", "m1"],
        ["Topic 3", "Topic 2", "m2"],
    ]
    with pytest.raises(InputError, match="no topic 4"):
        compare_topics(hits, activation, [1, 4])


def test_top_motifs_list_each_family_once(hits, rng):
    has_hit = hits.X.toarray()
    has_hit[:, 1:3] = has_hit[:, :1] ^ (rng.random((N_PEAKS, 2)) < 0.04)
    hits.X = csr_matrix(has_hit)
    hits.var["family"] = assign_motif_families(hits.X, hits.var["factor"])
    assert hits.var["family"].tolist() == ["m0"] * 3 + hits.var_names[3:].tolist()
    top_motifs = select_top_motifs(
        compute_motif_enrichment(hits, {"a": has_hit[:, 0] | has_hit[:, 5]}, "set"), 2
    )
    similar_factors = dict(zip(top_motifs["motif"], top_motifs["alike"], strict=True))
    assert similar_factors in ({"m0": "m1, m2", "m5": ""}, {"m0": "m2, m1", "m5": ""})


def test_compare_topics_is_empty_for_single_topic(hits):
    assert compare_topics(hits, np.zeros((N_PEAKS, 1)), []).empty


def test_topic_scores_match_dense_reference(hits, rng):
    compositions, topics = rng.dirichlet([0.5] * 4, 300), rng.dirichlet([1] * N_PEAKS, 4).T
    logs = compositions @ np.log(topics + 0.1 * topics.mean(axis=1, keepdims=True)).T
    sums = logs @ hits.X.toarray()
    expected = zscore(sums / np.linalg.norm(sums, axis=1, keepdims=True))
    assert np.allclose(np.vstack(list(compute_topic_scores(hits, compositions, topics))), expected)


def simulate_counts(hits, rng, n_cells, activity):
    """Simulate cells with a GC bias and a log fold change of `activity` at motif 0's peaks."""
    bias = np.outer(rng.normal(0, 2, n_cells), hits.obs["gc"] - 0.5)
    rates = np.exp(rng.normal(-1, 0.7, N_PEAKS) + bias + np.outer(activity, get_hit_mask(hits)))
    return csr_matrix(rng.poisson(rates).astype(np.uint16))


def compute_scores(counts, hits, gc):
    return [
        np.vstack(blocks) for blocks in zip(*compute_deviations(counts, hits.X, gc), strict=True)
    ]


def run_sampled_chromvar(counts, has_hit, gc, rng, n_draws=400):
    """Run chromVAR as published: sample backgrounds per peak, and score them like the motif."""
    totals = counts.sum(axis=0)
    covariates = np.c_[np.log10(totals), gc]
    whitened = covariates @ np.linalg.inv(np.linalg.cholesky(np.cov(covariates.T))).T
    step = np.ptp(whitened, axis=0) / 49
    grid_positions = np.rint((whitened - whitened.min(axis=0)) / step) * step
    _, bins, bin_sizes = np.unique(grid_positions, axis=0, return_inverse=True, return_counts=True)
    weights = (
        norm.pdf(cdist(grid_positions[has_hit], grid_positions), scale=0.1)
        / bin_sizes[bins.ravel()]
    )
    draws = np.array([rng.choice(len(gc), n_draws, p=row / row.sum()) for row in weights]).T

    def compute_raw_deviation(peaks):
        expected = counts.sum(axis=1) * totals[peaks].sum() / totals.sum()
        return counts[:, peaks].sum(axis=1) / expected - 1

    background = np.array([compute_raw_deviation(peaks) for peaks in draws])
    deviation = compute_raw_deviation(has_hit) - background.mean(axis=0)
    return deviation, deviation / background.std(axis=0, ddof=1)


@pytest.mark.parametrize("motif", [0, 30])
def test_deviations_match_sampled_backgrounds(hits, rng, motif):
    counts, gc = simulate_counts(hits, rng, 150, rng.normal(0, 0.2, 150)), hits.obs["gc"].to_numpy()
    deviation, z = run_sampled_chromvar(
        counts.toarray().astype(float), get_hit_mask(hits, motif), gc, rng
    )
    actual = compute_scores(counts, hits, gc)
    assert np.allclose(actual[0][:, motif], deviation, atol=0.015)
    assert np.allclose(actual[1][:, motif], z, atol=0.2, rtol=0.1)


def test_variability_is_robust_to_gc_bias(hits, rng):
    activity = rng.normal(0, 0.3, 300)
    counts, gc = simulate_counts(hits, rng, 300, activity), hits.obs["gc"].to_numpy()
    z = compute_scores(counts, hits, gc)[1]
    sd = compute_variability([z[:70], z[70:]])
    assert np.allclose(sd, z.std(axis=0, ddof=1))
    assert np.corrcoef(z[:, 0], activity)[0, 1] > 0.9
    assert sd[1:].max() < 1.2
    assert compute_variability([compute_scores(counts, hits, np.zeros(N_PEAKS))[1]])[-1] > 2


def test_deviations_are_nan_below_one_expected_count(hits, rng):
    counts = simulate_counts(hits, rng, 20, np.zeros(20)).toarray()
    counts[0], has_hit = 0, hits.X.toarray()
    has_hit[:, 1] = False
    hits.X = csr_matrix(has_hit)
    z = compute_scores(csr_matrix(counts), hits, hits.obs["gc"].to_numpy())[1]
    assert np.array_equal(np.isnan(z), np.add.outer(np.arange(20) == 0, np.arange(N_MOTIFS) == 1))
    assert np.flatnonzero(np.isnan(compute_variability([z]))).tolist() == [1]
