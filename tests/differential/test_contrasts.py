import base64
import re

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.io import mmwrite
from scipy.sparse import csr_matrix

from epiweave.assays.registry import ASSAYS
from epiweave.differential.contrasts import compute_contrast_table
from epiweave.differential.methods import deseq, glm
from epiweave.differential.volcano import label_highlighted_genes, select_volcano_points
from epiweave.errors import InputError
from epiweave.numerics.sparse import log_normalise
from epiweave.runtime.project import Project
from projects import run_workflow, write_project

TREATED = {"column": "condition", "a": "drug", "b": "control", "replicate": "sample"}
CHANGED = [f"g{number}" for number in range(10)]


def simulate_experiment(*, paired=False, donor_spread=0.2):
    """Simulate six donors and two types; the drug quadruples ten features in type 0 only."""
    rng = np.random.default_rng(0)
    donor, cell_type = np.repeat(np.arange(6), 80), np.arange(480) % 2
    drug = np.arange(480) % 4 < 2 if paired else donor < 3
    rates = rng.lognormal(0, donor_spread, (6, 300))[donor]
    rates[cell_type == 1, 200:] *= 5
    rates[drug & (cell_type == 0), :10] *= 4
    cells = pd.DataFrame(
        {
            "sample": [f"donor{number}" for number in donor],
            "condition": np.where(drug, "drug", "control"),
            "cluster": pd.Categorical(cell_type.astype(str)),
        }
    )
    features = pd.DataFrame(index=[f"g{number}" for number in range(300)])
    return AnnData(csr_matrix(rng.poisson(rates)), cells.rename(index=str), features)


def select_significant_features(table, cluster):
    return set(table["feature"][(table["cluster"] == cluster) & (table["adjusted_p"] < 0.01)])


@pytest.mark.parametrize(
    ("design", "test"),
    [({}, "deseq2"), ({"paired": True, "donor_spread": 0.8}, "deseq2"), ({}, "pseudobulk_t")],
)
def test_pseudobulk_detects_treatment_despite_donor_variation(design, test):
    data = simulate_experiment(**design)
    if test == "pseudobulk_t":
        data = AnnData(log_normalise(data.X), data.obs, data.var, {"values": "log"})
    assay = ASSAYS["rna" if test == "pseudobulk_t" else "atac"]
    table = compute_contrast_table(data, assay, "treated", TREATED, "auto")
    assert set(table["test"]) == {test}
    assert select_significant_features(table, "0") == set(CHANGED)
    assert not select_significant_features(table, "1")
    assert table["effect"][table["cluster"] == "0"][:10].median() == pytest.approx(2, abs=0.45)


@pytest.mark.parametrize("paired", [False, True])
def test_vectorised_inference_matches_pydeseq2(monkeypatch, paired):
    rng, side = np.random.default_rng(0), np.arange(8) % 2
    means = np.geomspace(5, 2_000, 200) * 3.0 ** np.outer(side, np.arange(200) % 10 == 0)
    sums = rng.negative_binomial(10, 10 / (10 + means * rng.lognormal(0, 0.5, (8, 1))))
    sums[side == 0, 5] = 0
    baselines = pd.get_dummies(np.arange(8) // 2 * paired, prefix="donor")
    design = baselines.assign(effect=side).astype(float).rename(index=str)
    monkeypatch.setattr(glm, "_FEATURE_BLOCK_SIZE", 70)
    actual = deseq.run_deseq_test(sums, design)
    monkeypatch.setattr(deseq, "_VectorisedInference", deseq.DefaultInference)
    expected = deseq.run_deseq_test(sums, design)
    np.testing.assert_allclose(actual["effect"], expected["effect"], atol=0.01)
    np.testing.assert_allclose(actual["score"], expected["score"], rtol=0.03, atol=0.01)


def test_contrast_skips_cluster_without_replicates():
    data = simulate_experiment()
    is_dropped = (data.obs["cluster"] == "1") & data.obs["sample"].isin(["donor0", "donor1"])
    table = compute_contrast_table(
        data[~is_dropped, :60].copy(), ASSAYS["atac"], "treated", TREATED, "auto"
    )
    assert list(table["cluster"].unique()) == ["all", "0"]


def test_contrast_uses_cell_level_test_without_replicates():
    contrast = TREATED | {"column": "sample", "a": "donor0", "b": "donor5"}
    table = compute_contrast_table(
        simulate_experiment(donor_spread=0), ASSAYS["atac"], "pair", contrast, "logistic"
    )
    assert set(table["test"]) == {"poisson"}
    assert set(table["feature"][table["cluster"] == "0"][:10]) == set(CHANGED)
    assert not select_significant_features(table, "1")


def test_contrast_is_empty_for_low_counts():
    data = simulate_experiment()
    data.X = csr_matrix(np.eye(*data.shape, dtype=int))
    assert compute_contrast_table(data, ASSAYS["atac"], "treated", TREATED, "auto").empty


def test_contrast_rejects_unknown_group():
    with pytest.raises(InputError, match=r"contrasts\.x\.b: no cell has .* Change it to 'control'"):
        compute_contrast_table(
            simulate_experiment(), ASSAYS["atac"], "x", TREATED | {"b": "contrl"}, "auto"
        )


def test_volcano_keeps_outliers_and_highlighted_genes():
    table = pd.DataFrame({"effect": np.zeros(1000), "p": 0.5, "feature": "peak"})
    table = table.assign(nearest_gene="Other", adjusted_p=1.0)
    table.loc[[5, 6], ["nearest_gene", "p"]] = [["CD3E", 0.5], ["CD3E", 0.4999]]
    table.loc[9, ["effect", "p"]] = [3, 0]
    points = select_volcano_points(table, label_highlighted_genes(table, ["Cd3e", "absent"]))
    assert points["gene"].to_dict() == {0: "", 6: "CD3E", 9: ""}


def test_volcano_labels_gene_id_with_gene_name():
    genes = pd.DataFrame({"feature": ["NKG7", "GNLY"], "feature_id": ["ENSG1", "ENSG2"]})
    assert list(label_highlighted_genes(genes, ["ensg2"])) == ["", "GNLY"]


def write_matrix(directory, data):
    directory.mkdir()
    mmwrite(directory / "matrix.mtx", data.X.T)
    (directory / "barcodes.tsv").write_text("\n".join("cell" + data.obs_names))
    (directory / "features.tsv").write_text("\n".join(data.var_names))
    return {"sample": directory.name, "assay": "atac", "path": directory}


@pytest.mark.parametrize(
    ("contrasts", "message"),
    [
        ({"x": TREATED | {"a": "drugs"}}, "Change it to 'drug'"),
        ({"x": TREATED | {"a": "control"}}, "are the same"),
        ({"x": TREATED | {"column": "conditon"}}, "Change it to 'condition'"),
        ({"x": TREATED | {"replicate": "mouse"}}, "no column 'mouse'"),
        ({"x/y": TREATED}, "name of a file"),
    ],
)
def test_project_load_rejects_invalid_contrasts(tmp_path, contrasts, message):
    data = simulate_experiment()
    subsets = {"drug": data[:5], "control": data[5:10]}
    rows = [write_matrix(tmp_path / c, subset) | {"condition": c} for c, subset in subsets.items()]
    write_project(tmp_path, rows)
    with pytest.raises(InputError, match=message):
        Project.load({"samples": str(tmp_path / "config/samples.tsv"), "contrasts": contrasts})


def test_workflow_reports_each_contrast(tmp_path):
    data = simulate_experiment()
    cells = data.obs.rename(columns={"sample": "donor"}).drop(columns="cluster")
    cells.assign(barcode="cell" + cells.index).to_csv(tmp_path / "cells.csv", index=False)
    settings = {
        "cells": "cells.csv",
        "contrasts": {
            "treated": TREATED | {"replicate": "donor"},
            "types": {"column": "cluster", "a": 1, "b": 2},
        },
        "atac": {"qc": {"filter_cells": False}},
        "clustering": {"method": "kmeans", "n_clusters": 2},
        "report": {"genes": ["G3", "g150", "g250"]},
    }
    run_workflow(write_project(tmp_path, [write_matrix(tmp_path / "pool", data)], **settings))
    table = pd.read_csv(tmp_path / "results/atac/contrasts/treated.tsv.gz", sep="\t")
    assert set(table["test"]) == {"deseq2"}
    assert set(table["feature"][:10]) == set(CHANGED)
    page = (tmp_path / "results/report.html").read_text()
    assert "cluster 1 against 2" in page
    images = map(base64.b64decode, re.findall(r"svg\+xml;base64,([\w+/=]+)", page))
    assert sum(b">g3<" in image for image in images) == 3
