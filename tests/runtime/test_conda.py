"""Snakemake's `--sdm conda`. Building the environment takes several minutes, so it is opt-in."""

import os
import subprocess

import anndata
import pytest

from epiweave.cli import write_project
from projects import CHECKOUT, run_workflow


@pytest.mark.skipif(
    not os.environ.get("EPIWEAVE_TEST_CONDA"),
    reason="set EPIWEAVE_TEST_CONDA=1, with conda on PATH",
)
def test_demo_runs_in_conda_environment(tmp_path):
    write_project(tmp_path, demo=True)
    prefix = os.environ.get("SNAKEMAKE_CONDA_PREFIX", tmp_path / "environments")
    output = run_workflow(tmp_path, "--sdm", "conda", "--conda-prefix", prefix)
    assert "Activating conda environment" in output
    assert (tmp_path / "results/report.html").is_file()

    environment = output.split("Activating conda environment: ")[1].split()[0]
    command = [tmp_path / environment / "bin/python", "--version"]
    version = subprocess.check_output(command, text=True).split()[1]
    assert version.startswith((CHECKOUT / ".python-version").read_text().strip())
    provenance = anndata.read_h5ad(tmp_path / "results/atac.h5ad").uns["provenance"]
    assert provenance["embed"]["versions"]["python"] == version
