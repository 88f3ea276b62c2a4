import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_matrix
from scipy.special import softmax, xlogy

from epiweave.embedding.topics import fitting, model
from epiweave.embedding.topics.annotation import fit_topic_anndata
from epiweave.embedding.topics.fitting import find_topics
from epiweave.embedding.topics.ilr import compute_ilr
from epiweave.embedding.topics.tables import find_enriched_gene_sets, tabulate_top_features
from epiweave.errors import InputError
from epiweave.io.results.provenance import add_provenance_step
from epiweave.numerics import row_blocks
from epiweave.numerics.parallel import THREADS
from epiweave.numerics.row_blocks import RowBlocks
from epiweave.report.page.elements import Text
from epiweave.report.sections.optional.topics import build_topics_section
from epiweave.runtime.checks.topics import check_topics, select_topic_assays
from epiweave.runtime.settings.validation import complete_settings
from epiweave.simulation.batches import simulate_batches
from epiweave.simulation.counts import simulate_counts


def simulate_mixtures(n_topics=4, n_cells=400, n_features=300):
    rng = np.random.default_rng(0)
    proportions = rng.dirichlet(np.full(n_topics, 0.3), n_cells)
    topics = softmax(rng.normal(0, 1.3, (n_features, n_topics)), axis=0)
    depths = rng.lognormal(np.log(800), 0.4, (n_cells, 1))
    return csr_matrix(rng.poisson(depths * proportions @ topics.T)), proportions, topics


def fit_topics(counts, **options):
    return find_topics(counts, np.random.default_rng(0), **options)


def fit_anndata(counts, **overrides):
    names = [f"c{number}" for number in range(counts.shape[0])]
    cells = pd.DataFrame({"sample": "a", "barcode": names}, names)
    genes = pd.DataFrame(index=[f"g{number}" for number in range(counts.shape[1])])
    settings = complete_settings({"samples": "", "topics": overrides})["topics"] | {"seed": 0}
    data = fit_topic_anndata(RowBlocks.from_matrix(counts), cells, genes, settings)
    data.uns = add_provenance_step(data.uns, "topics", settings)
    return data


def compute_matched_correlations(estimated, expected):
    r = np.corrcoef(estimated.T, expected.T)[: estimated.shape[1], estimated.shape[1] :]
    return r[linear_sum_assignment(-r)]


def test_ilr_matches_worked_example():
    result = compute_ilr(np.array([[0.5, 0.25, 0.25], [1 / 3] * 3]), power=1e-6)
    assert np.allclose(result, [[np.log(2) / 2**0.5, np.log(2) / 6**0.5], [0, 0]], atol=1e-4)


@pytest.mark.parametrize("n_batches", [1, 3])
def test_em_increases_multinomial_likelihood(n_batches):
    counts = simulate_mixtures()[0]
    cells = model.BatchedCounts(
        RowBlocks.from_matrix(counts), np.arange(400) % n_batches, n_batches
    )
    state, objectives = model.initialise_from_groups(cells, np.arange(400) % 5, 5), []
    for _ in range(15):
        state, objective = model.run_em_step(cells, state, model.SHRINKAGE_PRIORS)
        objectives.append(objective)
    assert (np.diff(objectives) > 0).all()
    rates = (state.compositions @ state.topics.T).astype(float) * state.biases[cells.batches]
    dense = xlogy(counts.toarray(), rates / rates.sum(axis=1, keepdims=True)).sum(axis=1)
    assert np.allclose(model.compute_log_likelihoods(cells, state), dense, rtol=1e-5)


def test_find_topics_recovers_true_topics_and_count():
    counts, proportions, topics = simulate_mixtures()
    result = fit_topics(counts)
    assert result.topics.shape[1] == 4
    assert compute_matched_correlations(result.compositions, proportions).min() > 0.98
    assert compute_matched_correlations(result.topics, topics).min() > 0.98
    assert np.allclose(result.compositions.sum(axis=1), 1, atol=1e-5)
    assert np.allclose(result.topics.sum(axis=0), 1, atol=1e-5)


def test_unshrunken_fit_exceeds_true_likelihood():
    counts, proportions, topics = simulate_mixtures()
    result = fit_topics(counts, n_topics=4, shrink=False)
    ratios = (result.compositions @ result.topics.T) / (proportions @ topics.T)
    n_parameters = 400 * 3 + 299 * 4
    assert 0.8 < 2 * xlogy(counts.toarray(), ratios).sum() / n_parameters < 1.1


def test_blockwise_extension_is_accurate_and_thread_count_invariant(monkeypatch):
    counts, proportions, _ = simulate_mixtures(n_cells=900)
    monkeypatch.setattr(fitting, "TRAINING_ENTRIES", 1)
    monkeypatch.setattr(fitting, "MIN_TRAINING_CELLS", 200)
    monkeypatch.setattr(row_blocks, "BLOCK_ENTRIES", 20_000)
    single_threaded = fit_topics(counts, n_topics=4)
    token = THREADS.set(2)
    multi_threaded = fit_topics(counts, n_topics=4)
    THREADS.reset(token)
    assert compute_matched_correlations(single_threaded.compositions, proportions).min() > 0.98
    assert np.array_equal(single_threaded.compositions, multi_threaded.compositions)


@pytest.mark.parametrize("shape", ["sparse", "deep"])
def test_single_overdispersed_population_gives_one_topic(shape):
    data = fit_anndata(simulate_counts(shape, [400], [1], 600, 0)[0].X)
    assert data.obsm["X_topics"].shape == (400, 1)
    features = tabulate_top_features(data, None)
    assert features.empty
    assert find_enriched_gene_sets(data, {"first": list(data.var_names[:200])}).empty
    text = build_topics_section("rna", data, features, None).elements[0]
    assert isinstance(text, Text)
    assert "one topic" in text.text


def test_batch_codes_remove_batch_effect_from_topics():
    data = simulate_batches([[120, 60, 30], [30, 60, 120]], 0, n_peaks=1_000)
    batches, types = (data.obs[column].to_numpy() for column in ("batch", "planted"))
    result = fit_topics(data.X, batches=batches).compositions
    assert result.shape[1] == 3
    assert compute_matched_correlations(result, np.eye(3)[types]).min() > 0.95
    means = pd.DataFrame(result).groupby([batches, types]).mean()
    assert (means.loc[0] - means.loc[1]).abs().max(axis=None) < 0.1
    uncorrected = (
        pd.DataFrame(fit_topics(data.X, n_topics=3).compositions).groupby([batches, types]).mean()
    )
    assert (uncorrected.loc[0] - uncorrected.loc[1]).abs().max(axis=None) > 0.5


def test_find_topics_handles_empty_cells_and_features():
    counts = simulate_mixtures()[0].toarray()
    counts[5], counts[:, 7] = 0, 0
    result = fit_topics(csr_matrix(counts), n_topics=4)
    assert np.isfinite(compute_ilr(result.compositions)).all()
    assert not result.topics[7].any()
    assert np.flatnonzero(np.isnan(result.activation).any(axis=1)).tolist() == [7]


def test_gene_set_enrichment_detects_only_true_set():
    counts, _, topics = simulate_mixtures()
    data, rng = fit_anndata(counts, n_topics=4), np.random.default_rng(1)
    sets = {f"random {n}": list(rng.choice(data.var_names, 30, replace=False)) for n in range(50)}
    sets["enriched"] = list(data.var_names[np.argsort(-topics[:, 0] / topics.sum(axis=1))[:20]])
    result = find_enriched_gene_sets(data, sets).query("adjusted_p < 0.01")
    assert result["gene_set"].tolist() == ["enriched"]


def test_topics_require_counts():
    settings = complete_settings({"samples": "", "topics": {}, "rna": {"values": "log"}})
    assert select_topic_assays(settings, ["rna", "methylation", "atac"]) == ["atac"]
    with pytest.raises(InputError, match="need counts"):
        check_topics(settings, ["rna", "methylation"])
    assert (
        "not counts" in build_topics_section("methylation", AnnData(), None, None).elements[0].text
    )


def test_topics_reject_more_topics_than_cells():
    with pytest.raises(InputError, match="only 20 cells"):
        fit_anndata(simulate_mixtures(n_cells=20)[0], n_topics=21)
