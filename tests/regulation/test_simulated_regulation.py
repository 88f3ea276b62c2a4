"""Regulation models and downstream analyses, on simulated regulation and null data."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.sparse import csr_matrix, hstack
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

from epiweave.errors import InputError
from epiweave.numerics.decomposition import decompose_matrix
from epiweave.numerics.parallel import THREADS
from epiweave.numerics.sparse import log_normalise
from epiweave.regulation.branch_genes import find_branch_genes
from epiweave.regulation.gene_queries import build_branch_queries, build_gene_list_queries
from epiweave.regulation.in_silico_deletion import find_drivers
from epiweave.regulation.potential.pipeline import model_regulation
from epiweave.regulation.potential.predictions import tabulate_cell_scores, tabulate_gene_models
from epiweave.report.plots.loci import plot_locus
from epiweave.runtime.settings.validation import complete_settings
from epiweave.simulation.multiome.dataset import DRIVEN_FATE, DRIVER, simulate_multiome
from epiweave.simulation.multiome.development import PARENTS, STAGES

pytestmark = pytest.mark.xdist_group("regulation")

DEFAULTS = complete_settings({"samples": "", "regulation": {}})["regulation"]


def simulate_embedded_multiome(*size, **options):
    truth = simulate_multiome(*size, **options)
    result = decompose_matrix(log_normalise(truth.atac.X), "pca", 10, np.random.default_rng(0))
    truth.atac.obsm["X_embedding"] = result.vectors * np.sqrt(result.eigenvalues)
    truth.rna.uns["values"] = "counts"
    return truth


def fit_regulation(truth, batches=None, **overrides):
    inputs = {"rna": truth.rna, "atac": truth.atac, "annotation": truth.genome.genes}
    inputs = {key: overrides.pop(key, default) for key, default in inputs.items()}
    batches = np.zeros(inputs["rna"].n_obs, int) if batches is None else batches
    rng = np.random.default_rng(0)
    return model_regulation(**inputs, batches=batches, settings=DEFAULTS | overrides, rng=rng)


@pytest.fixture(scope="module")
def truth():
    return simulate_embedded_multiome(1_500, 300, depth=3)


@pytest.fixture(scope="module")
def null():
    return simulate_embedded_multiome(600, 100, has_regulation=False)


@pytest.fixture(scope="module")
def models(truth):
    return fit_regulation(truth)


@pytest.fixture(scope="module")
def branch_table(truth, models):
    parents = pd.Index(STAGES).get_indexer([PARENTS.get(stage) for stage in STAGES])
    cells = truth.rna.obs.rename(columns={"planted": "branch", "time": "pseudotime"})
    tree = {"branches": pd.DataFrame({"parent": parents}, STAGES)}
    trajectory = AnnData(obs=cells, uns={"trajectory": tree})
    return find_branch_genes(models, truth.rna[:, models.var_names].copy(), trajectory, 0.05)


def test_trans_regulated_genes_are_nite(truth, models):
    kinds = truth.rna.var["kind"][models.var_names]
    genes = models.var[kinds.isin(["local", "trans"])]
    assert roc_auc_score(kinds[genes.index] == "trans", genes["nite_score"]) > 0.9
    called = (models.var["kind"] == "NITE").groupby(kinds).mean()
    assert called["trans"] > 0.6
    assert called["local"] < 0.1


def test_decays_correlate_with_true_distances(truth, models):
    genes = models.var.join(truth.rna.var.add_prefix("true_")).query("true_kind == 'local'")
    for side in ("upstream", "downstream"):
        result = spearmanr(genes[f"{side}_decay"], genes[f"true_{side}_reach"], nan_policy="omit")
        assert result.statistic > 0.25


def test_branch_genes_identify_primed_genes(truth, branch_table):
    genes = branch_table[branch_table["branch"].str.startswith("fate")]
    is_primed = truth.rna.var["kind"][genes["gene"]].to_numpy() == "primed"
    is_called = genes["class"] == "branch-primed"
    assert is_called[is_primed].mean() > 0.4
    assert is_called[~is_primed].mean() < 0.25


def find_genes_at_bifurcation(models, rates):
    """Find branch genes for 500 cells in each of a parent and its branches `a` and `b`.

    `rates` is the cells x genes Poisson mean.
    """
    cells = pd.DataFrame({"branch": np.repeat(list("pab"), 500)}, models.obs_names)
    cells["pseudotime"] = np.arange(1_500)
    counts = csr_matrix(np.random.default_rng(0).poisson(rates))
    rna = AnnData(counts, cells, models.var[[]], uns={"values": "counts"})
    rna.uns["trajectory"] = {"branches": pd.DataFrame({"parent": [-1, 0, 0]}, list("pab"))}
    return find_branch_genes(models, rna, rna, 0.05).set_index("gene")


def test_branch_genes_classify_progenitor_genes_as_already_expressed(models):
    rates = np.ones(models.shape)
    rates[:1_000, 0] = rates[500:1_000, 1] = 5
    result = find_genes_at_bifurcation(models, rates)
    assert set(result.index) == set(models.var_names[:2])
    assert (result["class"][models.var_names[:2]] == "already expressed").tolist() == [True, False]


def test_branch_genes_control_for_confounded_batch(models):
    is_a = np.repeat([False, True, False], 500)
    batches = (np.arange(1_500) % 5 == 0) ^ is_a
    rates = np.ones(models.shape)
    rates[batches, 0], rates[is_a, 1] = 10, 4
    batch_gene, branch_gene = models.var_names[:2]
    assert set(find_genes_at_bifurcation(models, rates).index) == {batch_gene, branch_gene}
    batched = models.copy()
    batched.obs["batch"] = batches.astype(int)
    result = find_genes_at_bifurcation(batched, rates)
    assert result["branch"].to_dict() == {branch_gene: "a"}
    effects = result.loc[branch_gene, ["effect", "effect_over_parent"]]
    assert effects.tolist() == pytest.approx([2, 2], abs=0.3)


def test_find_drivers_ranks_true_driver_first_and_is_calibrated(truth, models, branch_table):
    rng = np.random.default_rng(0)
    random = rng.random((truth.atac.n_vars, 100)) < rng.uniform(0.01, 0.4, 100)
    names = [*truth.sites, *(f"random {number}" for number in range(100))]
    is_bound = hstack([csr_matrix(truth.sites.to_numpy()), csr_matrix(random)], format="csr")
    hits = AnnData(is_bound, var=pd.DataFrame({"factor": names}, names))
    drivers = find_drivers(models, hits, build_branch_queries(models, branch_table), rng)
    first = drivers[drivers["query"] == f"branch {DRIVEN_FATE}"].iloc[0]
    assert (first["factor"], first["adjusted_p"] < 0.001) == (DRIVER, True)
    assert (drivers["p"][drivers["factor"].str.startswith("random")] < 0.05).mean() < 0.08


def test_null_data_gives_flat_genes_with_batches(null):
    assert set(fit_regulation(null).var["kind"]) == {"flat"}
    rng, batches = np.random.default_rng(0), np.arange(null.rna.n_obs) % 2
    rna, atac = null.rna.copy(), null.atac.copy()
    for data in (rna, atac):
        capture_rates = rng.uniform(0.2, 1, (2, data.n_vars))[batches]
        data.X = csr_matrix(rng.binomial(data.X.toarray(), capture_rates))
    atac.obsm["X_embedding"][:, 0] += (batches - 0.5) * atac.obsm["X_embedding"].std() * 3
    assert (fit_regulation(null, rna=rna, atac=atac).var["kind"] != "flat").mean() > 0.05
    assert set(fit_regulation(null, batches, rna=rna, atac=atac).var["kind"]) == {"flat"}


def test_regulation_is_thread_count_invariant(null):
    single_threaded, token = fit_regulation(null), THREADS.set(3)
    try:
        pd.testing.assert_frame_equal(
            fit_regulation(null).var, single_threaded.var, check_exact=True
        )
    finally:
        THREADS.reset(token)


def test_gene_table_lists_exclusion_reasons(null):
    unknown, rare, peakless = null.rna.var_names[:3]
    annotation = null.genome.genes.drop(unknown).astype({"chrom": object})
    annotation.loc[peakless, "chrom"] = "chrY"
    rna = null.rna.copy()
    rna.X = csr_matrix(rna.X.multiply(rna.var_names != rare))
    rna.X.eliminate_zeros()
    genes = tabulate_gene_models(fit_regulation(null, rna=rna, annotation=annotation)).set_index(
        "gene"
    )
    assert sorted(genes.index) == sorted(rna.var_names)
    assert genes["reason"][genes["kind"] == "not modelled"].to_dict() == {
        unknown: "not in genome.genes",
        rare: "detected in too few cells",
        peakless: "no peak nearby",
    }


def test_unfitted_cells_get_nearest_pool(truth, models):
    embedding = pd.DataFrame(truth.atac.obsm["X_embedding"], truth.atac.obs_names)
    cells = tabulate_cell_scores(
        models, pd.concat([embedding.rename("copy of {}".format), embedding])
    )
    copies, originals = cells[~cells["fitted"]], cells[cells["fitted"]]
    assert originals["nite_score"].equals(models.obs["nite_score"])
    assert (copies["pool"].to_numpy() == originals["pool"].to_numpy()).mean() > 0.9


def test_locus_plot_groups_by_cluster_without_trajectory(truth, models):
    counts = truth.rna[:, DRIVER].to_df()[DRIVER]
    cells = AnnData(obs=truth.rna.obs.rename(columns={"planted": "cluster"}))
    rates = plot_locus(counts, models, cells).figure.axes[3]
    observed = [bar.get_width() for bar in rates.patches]
    assert sorted(STAGES)[np.argmax(observed)] == DRIVEN_FATE
    assert np.argmax(rates.lines[0].get_xdata()) == np.argmax(observed)


def test_regulation_rejects_invalid_input(null, models):
    genes, atac = null.genome.genes, null.atac.copy()
    atac.var = atac.var[[]]
    invalid_inputs = {
        "the peaks have no coordinates": {"atac": atac},
        "at least 200 cells": {"rna": null.rna[:50], "atac": null.atac[:50]},
        "none of its genes": {"annotation": genes.rename("other {}".format)},
        "no peak .* lies near a gene": {"annotation": genes.assign(chrom="scaffold")},
        "no gene is detected in enough cells": {"min_cells": 10_000},
    }
    for message, overrides in invalid_inputs.items():
        with pytest.raises(InputError, match=message):
            fit_regulation(null, **overrides)
    with pytest.raises(InputError, match=r"queries\.mine: 1 of its genes"):
        build_gene_list_queries(models, {"mine": [DRIVER.lower(), "unknown"]})
