import re

import anndata
import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.sparse import csr_matrix

from epiweave.simulation.lineages import simulate_lineages
from projects import run_workflow, write_project

pytestmark = pytest.mark.xdist_group("trajectory")

NAMES = np.array(["stem", "T/NK <b>", "red"])


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Genes 0-99 increase along the trunk, 100-199 along T/NK, and 200-299 along red."""
    directory, rng = tmp_path_factory.mktemp("fork"), np.random.default_rng(0)
    positions, truth = simulate_lineages([-1, 0, 0], 450, 0, noise=0.02, n_axes=5)
    counts = rng.poisson(np.exp(1.5 * np.repeat(positions, 100, axis=1)))
    cells = pd.DataFrame({"type": NAMES[truth["branch"]], "early": truth["time"] < 0.2})
    anndata.AnnData(csr_matrix(counts), cells.rename(str)).write_h5ad(directory / "counts.h5ad")
    write_project(
        directory,
        [{"sample": "s", "assay": "rna", "path": directory / "counts.h5ad"}],
        labels="type",
        rna={"qc": {"filter_cells": False}},
        clustering={"method": "leiden"},
        trajectory={"root": {"column": "early", "value": True}},
    )
    run_workflow(directory)
    return directory


def test_final_anndata_contains_trajectory(project):
    data = anndata.read_h5ad(project / "results/rna.h5ad")
    cells, fates = data.obs, data.obsm["fate_probabilities"]
    assert sorted(fates) == ["T_NK <b>", "red"]
    assert (cells["type"][cells["branch"] == "red"] == "red").mean() > 0.8
    assert fates["red"][cells["type"] == "red"].median() > 0.9
    assert cells.groupby("type")["pseudotime"].median().idxmin() == "stem"
    assert {"trajectory", "markers", "finish"} <= set(data.uns["provenance"])
    assert "pseudotime" in pd.read_csv(project / "results/rna/cells.tsv.gz", sep="\t")


def test_scanpy_plots_trajectory_result(project):
    import scanpy

    data = anndata.read_h5ad(project / "results/rna.h5ad")
    for plot in (scanpy.pl.draw_graph, scanpy.pl.diffmap):
        assert len(plot(data, color="pseudotime", show=False).collections[0].get_offsets()) == 450
    assert scanpy.pl.paga(data, pos=data.uns["paga"]["pos"], show=False).collections


def test_changes_table_has_path_specific_genes(project):
    changes = pd.read_csv(project / "results/rna/trajectory/changes.tsv", sep="\t")
    rising = changes[changes["pattern"] == "rises"].groupby("path")["feature"]
    for path, expected_block, other_block in (("T_NK <b>", 1, 2), ("red", 2, 1)):
        gene_blocks = rising.get_group(path) // 100
        assert (
            gene_blocks == expected_block
        ).sum() > 50  # the rest dip: trunk genes first lower their fraction
        assert (gene_blocks == other_block).sum() == 0


def test_report_escapes_fate_names(project):
    assert "Along the path to T_NK &lt;b&gt;" in (project / "results/report.html").read_text()


def write_root_config(project, **root):
    config = yaml.safe_load((project / "config/config.yaml").read_text())
    (project / "other.yaml").write_text(yaml.safe_dump(config | {"trajectory": {"root": root}}))
    return "--configfile", project / "other.yaml"


def test_root_change_reruns_only_downstream_rules(project):
    output = run_workflow(
        project, "--dry-run", *write_root_config(project, column="type", value="red")
    )
    expected = {"find_root", "trace_trajectory", "finish", "find_changes", "report", "all"}
    expected |= {"summarise_rna", "remove_obsolete_outputs"}
    assert set(re.findall(r"rule (\w+):", output)) == expected


def test_workflow_reports_unmatched_root(project):
    output = run_workflow(
        project, *write_root_config(project, column="type", value="stme"), succeeds=False
    )
    assert "trajectory.root: no retained cell has type 'stme'. Change it to 'stem'." in output
