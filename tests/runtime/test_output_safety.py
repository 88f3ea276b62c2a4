"""A run replaces or removes only the files that it wrote."""

import json
import os
import shutil
import time

import pytest

from projects import CHECKOUT, run_workflow, write_project
from stub_workflow import ROWS, TRAJECTORY, list_planned_jobs, run_stub_workflow, snapshot_outputs

pytestmark = pytest.mark.xdist_group("reruns")

PEAKS = "results/atac/peaks.bed"
USER_TRACK = "results/atac/tracks/my_chip.bw"


def assert_run_rejects_path(project, path, *arguments):
    before = snapshot_outputs(project)
    output = run_stub_workflow(project, *arguments, succeeds=False)
    assert f"Error: {path}: " in output
    assert "Traceback" not in output
    assert snapshot_outputs(project) == before


@pytest.mark.parametrize("spelling", ["absolute", "relative", "symlink"])
def test_run_refuses_to_overwrite_its_input(tmp_path, spelling):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/rna.h5ad").write_text("input")
    (tmp_path / "link.h5ad").symlink_to("data/rna.h5ad")
    paths = {"absolute": tmp_path / "data/rna.h5ad", "relative": "data/rna.h5ad"}
    path = paths.get(spelling, "link.h5ad")
    rows = [{"sample": "s", "assay": "rna", "path": path}]
    output = run_workflow(
        write_project(tmp_path, rows, pathvars={"results": "data"}), succeeds=False
    )
    assert f"Error: {path}: this input would be modified" in output
    assert "Traceback" not in output
    assert (tmp_path / "data/rna.h5ad").read_text() == "input"


def test_run_refuses_to_replace_an_earlier_output_that_is_now_an_input(stub_project):
    write_project(stub_project, ROWS, genome={"blacklist": PEAKS})
    assert_run_rejects_path(stub_project, PEAKS)


@pytest.mark.parametrize(
    "path", [USER_TRACK, PEAKS, "imported/atac/a.fragments", "logs/report.log"]
)
def test_forced_run_refuses_to_delete_a_user_file(stub_project, path):
    file = stub_project / path
    file.write_text("x" * (file.stat().st_size if file.exists() else 1))
    assert_run_rejects_path(stub_project, path, "--forceall")


def test_demo_refuses_to_replace_a_user_file(tmp_path):
    shutil.copytree(CHECKOUT / "config", tmp_path / "config")
    (tmp_path / "demo").mkdir()
    (tmp_path / "demo/cells.tsv").write_text("barcode\tplanted\n")
    assert "Error: demo/cells.tsv: " in run_workflow(tmp_path, succeeds=False)


def test_obsolete_outputs_are_removed_but_not_user_files_inputs_or_other_results(stub_project):
    results = stub_project / "results"
    shutil.copytree(results, stub_project / "other")
    (stub_project / "other").rename(results / "subsets")
    (results / "atac/trajectory/changes.tsv").write_text("edited")
    (results / "notes.txt").write_text("notes")
    before = set(snapshot_outputs(stub_project))
    blacklist = "results/atac/tracks/cluster_1.bw"
    write_project(stub_project, ROWS[:1], tracks={"write": False}, genome={"blacklist": blacklist})

    run_stub_workflow(stub_project, "results/atac/qc.h5ad")
    assert set(snapshot_outputs(stub_project)) == before, "an earlier target removes nothing"
    run_stub_workflow(stub_project)
    removed = before - set(snapshot_outputs(stub_project))
    assert {
        os.path.relpath(path, results) for path in removed if ".epiweave" not in path.parts
    } == {
        "assays_with_root.txt",
        "atac/samples/b.h5ad",
        "atac/trajectory/changes.h5ad",
        "atac/trajectory/trajectory.h5ad",
    }
    assert list_planned_jobs(stub_project) == set()


def test_copy_with_new_mtimes_reruns_after_a_sample_is_removed(stub_project, tmp_path):
    ignore = shutil.ignore_patterns(".snakemake")
    copy = shutil.copytree(
        stub_project, tmp_path / "copy", ignore=ignore, copy_function=shutil.copy
    )
    write_project(copy, ROWS[:1], trajectory=TRAJECTORY)
    run_stub_workflow(copy)
    assert "'sample_names': ['a']" in (copy / "results/report.html").read_text()


@pytest.fixture
def legacy_project(stub_project):
    """As release 0.3.0 left it: no records, no stamp inputs and no log headers."""
    for root in ("results", "imported"):
        shutil.rmtree(stub_project / root / ".epiweave")
    for file in (stub_project / ".snakemake/metadata").iterdir():
        record = json.loads(file.read_text())
        record["input"].remove(".snakemake/epiweave/trigger")
        file.write_text(json.dumps(record))
    for log in (stub_project / "logs").rglob("*.log"):
        text = log.read_text().split("\n", 1)[1]
        log.write_text(text.replace("peak memory", "holding at most"))
    return stub_project


def test_legacy_project_reruns_and_removes_obsolete_outputs(legacy_project):
    write_project(legacy_project, ROWS, tracks={"write": False})
    run_stub_workflow(legacy_project)
    assert not (legacy_project / "results/atac/tracks").exists()
    assert not (legacy_project / "results/atac/trajectory").exists()
    assert not list(legacy_project.glob("*/backup*"))


@pytest.mark.parametrize("path", [USER_TRACK, PEAKS])
def test_legacy_project_refuses_to_delete_a_user_file(legacy_project, path):
    (legacy_project / path).write_text("a user's file")
    os.utime(legacy_project / path, (time.time() - 3600,) * 2)
    assert_run_rejects_path(legacy_project, path)


@pytest.mark.parametrize("has_metadata", [True, False])
def test_legacy_copy_backs_up_unverifiable_files(legacy_project, has_metadata):
    (legacy_project / PEAKS).write_text("a user's file")
    for file in snapshot_outputs(legacy_project):
        os.utime(file, (time.time() - 3600,) * 2)
    if not has_metadata:
        shutil.rmtree(legacy_project / ".snakemake")
    before = snapshot_outputs(legacy_project)
    assert "atac/import/a" in list_planned_jobs(legacy_project)
    assert snapshot_outputs(legacy_project) == before
    run_stub_workflow(legacy_project, PEAKS)
    assert (legacy_project / "results/backup_0.3.0/atac/peaks.bed").read_text() == "a user's file"


@pytest.mark.parametrize("fixture_name", ["stub_project", "legacy_project"])
def test_old_logs_do_not_permit_overwrites_in_a_new_results_directory(request, fixture_name):
    project = request.getfixturevalue(fixture_name)
    (project / "data").mkdir()
    (project / "data/report.html").write_text("a user's file")
    write_project(project, ROWS, pathvars={"results": "data"})
    assert_run_rejects_path(project, "data/report.html")
