import anndata
import numpy as np
import pandas as pd
import pytest

from epiweave.errors import InputError
from epiweave.runtime.project import Project
from epiweave.simulation.cell_types import (
    build_one_hot_weights,
    sample_mixture_counts,
    simulate_peak_fractions,
)
from projects import run_workflow, write_project

SIZES = [120, 90, 60]


def write_clustering_project(directory, **settings):
    counts = sample_mixture_counts(
        simulate_peak_fractions([0, 1, 2], 2_000, 0), build_one_hot_weights(SIZES), 1_500, 0
    )
    cells = pd.DataFrame({"type": np.repeat([*"abc"], SIZES)}, [f"c{n}" for n in range(270)])
    features = pd.DataFrame(index=[f"peak{n}" for n in range(2_000)])
    anndata.AnnData(counts, cells, features).write_h5ad(directory / "counts.h5ad")
    rows = [{"sample": "one", "assay": "atac", "path": "counts.h5ad"}]
    return write_project(directory, rows, atac={"qc": {"filter_cells": False}}, **settings)


def test_workflow_reports_core_clustering_with_dropped_cluster(tmp_path):
    clustering = {"method": "core", "n_clusters": 3, "drop": {"atac": [2]}}
    run_workflow(
        write_clustering_project(
            tmp_path, clustering=clustering, labels="type", embedding={"tsne": True}
        )
    )
    data = anndata.read_h5ad(tmp_path / "results/atac.h5ad")
    assert list(data.obs["cluster"].cat.categories) == ["1", "3"]
    assert data.uns["labels"]["ari"] > 0.95
    assert data.obsm["resolutions"].shape == (data.n_obs, 40)
    assert len(data.obsm["X_tsne"]) == data.n_obs
    cells = pd.read_csv(tmp_path / "results/atac/cells.tsv.gz", sep="\t")
    assert (len(cells), cells["kept"].sum()) == (sum(SIZES), data.n_obs)
    assert (cells["status"] == "dropped cluster").sum() >= 55
    report = (tmp_path / "results/report.html").read_text()
    assert "Stability by dendrogram cut height" in report
    assert "Dropped cluster" in report


@pytest.mark.parametrize(
    ("clustering", "message"),
    [
        ({"search": {}}, "Set clustering.method to leiden or louvain"),
        ({"method": "ward", "start_from": "type"}, "Set clustering.method to consensus"),
        ({"drop": {"atak": [1]}}, "'atak' is not allowed"),
        ({"start_from": "type", "n_clusters": 2}, "Remove one of the two"),
        ({"drop": [1]}, "clustering.drop"),
    ],
)
def test_project_load_rejects_invalid_clustering_settings(
    tmp_path, monkeypatch, clustering, message
):
    monkeypatch.chdir(write_clustering_project(tmp_path))
    with pytest.raises(InputError, match=message):
        Project.load({"samples": "config/samples.tsv", "clustering": clustering}, {})
