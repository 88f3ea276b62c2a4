import os
import re
import shutil
import tomllib

import yaml

from epiweave.runtime.resources import scale_by_input
from projects import CHECKOUT, run_workflow, write_project

PARENT_SNAKEFILE = """
configfile: "parent.yaml"

module epiweave:
    snakefile: "{checkout}/Snakefile"
    config: config["epiweave"]
    pathvars:
        results="cells",
        logs="cell_logs",

use rule * from epiweave as epiweave_*
"""
# Mock PBS commands.
QSUB = """#!/bin/bash
echo "$@" >submitted
(bash "${@: -1}"; status=$?
 printf "job_state = F\\nExit_status = $status\\n" >state) >job.log 2>&1 &
echo 1.server
"""
QSTAT = "#!/bin/sh\ncat state 2>/dev/null || echo job_state = R\n"


def test_module_runs_with_generic_cluster_profile(tmp_path, monkeypatch):
    (tmp_path / "f.tsv").write_text("chr1\t1\t90\ta\n")
    (tmp_path / "genes.gtf").write_text('chr1\tx\tgene\t1\t900\t.\t+\t.\tgene_id "A";\n')
    write_project(tmp_path, [{"sample": "s", "assay": "atac", "path": "f.tsv"}], parent_setting=1)
    settings = {"samples": "config/samples.tsv", "genome": {"genes": "genes.gtf"}}
    (tmp_path / "parent.yaml").write_text(yaml.safe_dump({"epiweave": settings}))
    snakefile = tmp_path / "Snakefile"
    snakefile.write_text(PARENT_SNAKEFILE.format(checkout=CHECKOUT))
    for name, text in {"qsub": QSUB, "qstat": QSTAT}.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    profile = ["--profile", CHECKOUT / "config/profiles/cluster-generic"]
    profile += ["--seconds-between-status-checks", "1"]

    run_workflow(tmp_path, "imported/genes.parquet", *profile, snakefile=snakefile)
    assert re.search(r"ncpus=1:mem=\d+mb -l walltime=\d+:00", (tmp_path / "submitted").read_text())
    shutil.rmtree(tmp_path / ".snakemake")  # the output record alone must suffice

    plan = run_workflow(tmp_path, "cells/report.html", "--dry-run", *profile, snakefile=snakefile)
    assert "rule epiweave_report:" in plan
    assert "rule epiweave_read_genes:" not in plan
    assert "Group job matrix" in plan

    (tmp_path / "cells").mkdir()
    (tmp_path / "cells/report.html").write_text("a user's file")
    output = run_workflow(tmp_path, "cells/report.html", snakefile=snakefile, succeeds=False)
    assert "Error: cells/report.html: epiweave did not write this file" in output


def test_resources_scale_with_input_size_and_attempt(tmp_path):
    with open(tmp_path / "large", "wb") as file:
        file.truncate(1 << 29)
    inputs = [tmp_path / "large", tmp_path / "not made yet"]
    assert [scale_by_input(100, 1000)(None, inputs, attempt) for attempt in (1, 2)] == [600, 1200]
    assert scale_by_input(100, 1000)(None, [tmp_path], 1) == 600
    assert scale_by_input(100, 1000, maximum=300)(None, inputs, 2) == 600


def test_conda_environment_matches_pinned_dependencies():
    pins = yaml.safe_load((CHECKOUT / "envs/environment.yaml").read_text())["dependencies"][-1][
        "pip"
    ]
    dependencies = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"][
        "dependencies"
    ]
    pinned = {pin.split("==")[0] for pin in pins}
    assert {re.match(r"[\w-]+", dependency)[0] for dependency in dependencies} <= pinned, (
        "run envs/pin"
    )
    assert set(pins) <= set((CHECKOUT / "envs/requirements.txt").read_text().split()), (
        "run envs/pin"
    )


def test_python_version_is_consistent_across_files():
    version = (CHECKOUT / ".python-version").read_text().strip()
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    environment = yaml.safe_load((CHECKOUT / "envs/environment.yaml").read_text())
    assert project["requires-python"] == f">={version}"
    assert f"python ={version}" in environment["dependencies"]
    assert f"python{version}" in (CHECKOUT / "README.md").read_text()
