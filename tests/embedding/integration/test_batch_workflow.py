import anndata
import pandas as pd
import pytest
import yaml
from sklearn.metrics import adjusted_rand_score

from epiweave.embedding.integration.mixing import compute_batch_mixing
from epiweave.simulation.batches import simulate_batches
from projects import run_workflow, write_project

pytestmark = pytest.mark.xdist_group("integration")

DATA = simulate_batches([[150, 100, 60], [150, 100, 0]], 3)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Two laboratories, and a third with two cells."""
    directory, data = tmp_path_factory.mktemp("integration"), DATA.copy()
    data.obs["lab"] = ["north"] * 310 + ["south"] * 248 + ["<west>"] * 2
    data.write_h5ad(directory / "atlas.h5ad")
    rows = [{"sample": "atlas", "assay": "atac", "path": "atlas.h5ad"}]
    write_project(
        directory,
        rows,
        labels="planted",
        pathvars={"results": "out"},
        atac={"qc": {"filter_cells": False}},
        integration={"batch": "lab", "method": "bbknn"},
    )
    run_workflow(directory)
    return directory


def test_workflow_integrates_batches(project):
    data = anndata.read_h5ad(project / "out/atac.h5ad")
    batches, types = (data.obs[column].to_numpy(int) for column in ("batch", "planted"))
    assert adjusted_rand_score(types, data.obs["cluster"]) > 0.95
    assert compute_batch_mixing(data.obsm["X_unintegrated"], batches, types) < 0.1
    assert compute_batch_mixing(data.obsm["X_embedding"], batches, types) > 0.75
    neighbours = data.obs["lab"].to_numpy()[[0, *data.obsp["distances"][0].indices]]
    assert pd.Series(neighbours).value_counts().to_dict() == {"north": 7, "south": 7}

    markers = pd.read_csv(project / "out/atac/markers.tsv", sep="\t")
    assert DATA.varm["changed"][data.var_names.get_indexer(markers["feature"])].any(1).mean() > 0.9
    report = (project / "out/report.html").read_text()
    assert "3 batches of lab were integrated by bbknn" in report
    assert "&lt;west&gt;" in report


def test_subset_does_not_modify_parent_results(project):
    def collect_mtimes():
        files = (
            file for name in ("out", "logs", "imported") for file in (project / name).rglob("*")
        )
        return {f: f.stat().st_mtime_ns for f in files if f.is_file() and "subsets" not in f.parts}

    parent, before = anndata.read_h5ad(project / "out/atac.h5ad").obs, collect_mtimes()
    only_north = parent["cluster"][parent["planted"] == 2].mode()[0]
    subset = {"subset": {"name": "rare", "keep": {"cluster": int(only_north)}}}
    (project / "config/rare.yaml").write_text(yaml.safe_dump(subset))
    target = "out/subsets/rare/atac/qc.h5ad"
    run_workflow(project, target, "--configfile", project / "config/rare.yaml")

    cells = anndata.read_h5ad(project / target).obs.query("status == 'kept'")
    assert list(cells.index) == list(parent.index[parent["cluster"] == only_north])
    assert set(cells["parent_cluster"]) == {only_north}
    assert collect_mtimes() == before
    assert not (project / "imported/subsets").exists()
    assert "Nothing to be done" in run_workflow(project, "--dry-run")
