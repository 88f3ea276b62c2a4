"""One workflow run on a small Cell Ranger ARC directory, covering all multiome outputs."""

import anndata
import mudata
import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

from epiweave.simulation.multiome.dataset import DRIVEN_FATE, DRIVER, simulate_multiome
from epiweave.simulation.multiome.development import FACTORS
from epiweave.simulation.rna import write_10x_h5
from projects import run_workflow, write_project

pytestmark = pytest.mark.xdist_group("multiome")

SETTINGS = {
    "cells": "cells.tsv",
    "labels": "planted",
    "topics": {},
    "gene_sets": ["programmes.gmt"],
    "genome": {"sizes": "genome.sizes", "genes": "genes.gtf", "fasta": "genome.fa"},
    "rna": {"qc": {"filter_cells": False}},
    "atac": {"qc": {"filter_cells": False}},
    "links": {},
    "trajectory": {"root": {"column": "planted", "value": "progenitor"}, "assays": ["multiome"]},
    "regulation": {},
}


@pytest.fixture(scope="module")
def truth():
    return simulate_multiome(n_cells=800, n_genes=240, depth=2)


@pytest.fixture(scope="module")
def results(tmp_path_factory, truth):
    directory = tmp_path_factory.mktemp("multiome")
    (directory / "arc/outs").mkdir(parents=True)
    modalities = {"Gene Expression": truth.rna, "Peaks": truth.atac}
    combined = anndata.concat(modalities, axis=1, label="feature_type")
    write_10x_h5(combined, directory / "arc/outs/filtered_feature_bc_matrix.h5")
    truth.write_genome(*(directory / name for name in SETTINGS["genome"].values()))
    truth.rna.obs.to_csv(directory / "cells.tsv", sep="\t", index_label="barcode")
    sets = truth.rna.var.groupby("programme").groups.items()
    lines = ["\t".join([f"programme {name}", "", *genes]) for name, genes in sets]
    (directory / "programmes.gmt").write_text("\n".join(lines))
    rows = [{"sample": "embryo", "assay": "multiome", "path": "arc"}]
    run_workflow(write_project(directory, rows, **SETTINGS))
    return directory / "results"


@pytest.fixture(scope="module")
def joint(results):
    return mudata.read_h5mu(results / "multiome.h5mu")


def test_modalities_contain_counts_of_same_cells(joint, truth):
    assert list(joint.mod) == ["rna", "atac"]
    assert joint.uns["format_version"] == 1
    for assay, simulated in {"rna": truth.rna, "atac": truth.atac}.items():
        assert joint[assay].obs_names.equals(joint.obs_names)
        expected = simulated[joint.obs["barcode"].astype(str), joint[assay].var_names].X
        assert np.array_equal(joint[assay].layers["counts"].toarray(), expected.toarray())


def test_joint_clusters_and_trajectory_recover_lineage(joint):
    assert joint.uns["labels"]["ari"] > 0.5
    assert joint.obs["cluster_confidence"].between(0, 1).all()
    assert set(joint.obsm["fate_probabilities"]) == {"fate A", "fate B", "fate C"}
    assert spearmanr(joint.obs["pseudotime"], joint.obs["time"]).statistic > 0.8


@pytest.mark.parametrize("assay", ["rna", "atac"])
def test_joint_clusters_have_markers(joint, results, assay):
    table = pd.read_csv(results / f"multiome/{assay}_markers.tsv", sep="\t", dtype={"cluster": str})
    assert table["cluster"].nunique() >= 3
    assert list(joint.uns["markers"][assay]["table"]["feature"]) == list(table["feature"])
    for marker in table.drop_duplicates("cluster").itertuples():
        values = joint[assay][:, marker.feature].X.toarray().ravel()
        assert roc_auc_score(joint.obs["cluster"] == marker.cluster, values) > 0.55
    assert f"multiome/{assay}_markers.tsv" in (results / "report.html").read_text()


def test_links_recover_enhancers_and_are_reported(results, truth):
    links = pd.read_csv(results / "multiome/links.tsv.gz", sep="\t")
    assert len(links.merge(truth.enhancers, on=["gene", "peak"])) > 0.6 * len(links) > 30
    page = (results / "report.html").read_text()
    for title in ("Paired assays", "Peak-gene links", "Co-accessibility"):
        assert title in page


def test_fate_topics_correlate_between_assays(joint, results):
    table = pd.read_csv(results / "multiome/topic_correlations.tsv", sep="\t")
    r = table.set_index(["topic", "other_topic"])["r"]
    for fate in ("fate A", "fate B", "fate C"):
        is_fate = (joint.obs["planted"] == fate).to_numpy()
        compositions = [joint[assay].obsm["X_topics"] for assay in ("rna", "atac")]
        rna, atac = (matrix[:, matrix[is_fate].mean(axis=0).argmax()] for matrix in compositions)
        names = [f"Topic {matrix[is_fate].mean(axis=0).argmax() + 1}" for matrix in compositions]
        assert r[tuple(names)] == pytest.approx(np.corrcoef(rna, atac)[0, 1], abs=1e-4)
        assert r[tuple(names)] > 0.6
    assert joint.obsm["X_topics_ilr"].shape[1] == sum(
        matrix.shape[1] - 1 for matrix in compositions
    )


def test_topics_write_tables_and_report_section(joint, results):
    sets = pd.read_csv(results / "rna/topics/gene_sets.tsv", sep="\t")
    assert sets.query("adjusted_p < 0.001")["gene_set"].nunique() >= 3
    top_row = pd.read_csv(results / "atac/topics/top_features.tsv", sep="\t").iloc[0]
    activation = joint["atac"].varm["topic_activation"][:, 0]
    assert top_row["feature"] == joint["atac"].var_names[np.nanargmax(activation)]
    assert "Paired topics" in (results / "report.html").read_text()


def test_regulation_recovers_nite_genes_and_driver(results, truth):
    genes, drivers = (
        pd.read_csv(results / f"multiome/regulation/{name}.tsv", sep="\t")
        for name in ("genes", "drivers")
    )
    scores = genes.join(truth.rna.var["kind"].rename("planted"), "gene").groupby("planted")
    assert scores["nite_score"].quantile(0.2)["trans"] > scores["nite_score"].quantile(0.8)["local"]
    assert drivers["factor"][drivers["query"] == f"branch {DRIVEN_FATE}"].iloc[0] == DRIVER
    assert "each peak&#39;s fraction of the regulatory" in (results / "report.html").read_text()


@pytest.mark.parametrize("table", ["cluster_enrichment", "topic_enrichment"])
def test_motif_enrichment_ranks_fate_motif_first(joint, results, table):
    enrichment = pd.read_csv(results / f"atac/motifs/{table}.tsv", sep="\t", dtype={"cluster": str})
    families = dict(zip(enrichment["factor"], enrichment["family"], strict=True))
    cells = joint["atac"]
    for fate in ("fate A", "fate B", "fate C"):
        is_fate = (cells.obs["planted"] == fate).to_numpy()
        topic = f"Topic {cells.obsm['X_topics'][is_fate].mean(axis=0).argmax() + 1}"
        name = topic if "topic" in enrichment else cells.obs["cluster"][is_fate].mode()[0]
        top_row = enrichment[enrichment.iloc[:, 0] == name].iloc[0]
        assert top_row["family"] == families[FACTORS[fate]]
        assert top_row["adjusted_p"] < 1e-6


def test_driver_motif_scores_highest_in_driven_fate(joint, results):
    scores = anndata.read_h5ad(results / "atac/motifs/scores.h5ad")[joint.obs_names]
    driver = scores[:, scores.var["factor"] == DRIVER]
    for values in (driver.X, driver.layers["deviations"], driver.layers["topic_scores"]):
        assert roc_auc_score(joint.obs["planted"] == DRIVEN_FATE, values[:, 0]) > 0.85
    assert "Rauluseviciute et al. 2024. JASPAR" in (results / "report.html").read_text()
