"""Detection of stale outputs, from the results directory alone."""

import ast
import os
import re
import shutil
import time

import pytest

from epiweave.runtime.code_digests import (
    compute_code_digest,
    find_imported_modules,
    find_library_versions,
)
from epiweave.runtime.fingerprints import compute_input_digest
from projects import CHECKOUT, write_project
from stub_workflow import ROWS, TRAJECTORY, list_planned_jobs, run_stub_workflow, snapshot_outputs

pytestmark = pytest.mark.xdist_group("reruns")

PACKAGE = CHECKOUT / "scripts/epiweave"


@pytest.fixture
def project(stub_project):
    shutil.rmtree(stub_project / ".snakemake")
    return stub_project


def edit_preserving_mtime(path, edit):
    status = path.stat()
    path.write_text(edit(path.read_text()))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_unchanged_project_reruns_nothing(stub_project):
    assert "Nothing to be done" in run_stub_workflow(stub_project)
    shutil.rmtree(stub_project / ".snakemake")
    (stub_project / "results/atac/windows/counts.h5ad").unlink()  # an intermediate
    assert "Nothing to be done" in run_stub_workflow(stub_project)


def test_changed_input_reruns_its_sample_and_the_report(project):
    edit_preserving_mtime(project / "a.tsv", lambda text: text.replace("90", "99"))
    plan = list_planned_jobs(project)
    assert {"atac/import/a", "atac/windows/cluster", "report"} <= plan
    assert not {"atac/import/b", "atac/call_cells/b"} & plan


def test_changed_library_code_reruns_from_the_first_importer(project):
    module = project / "scripts/epiweave/embedding/umap.py"
    edit_preserving_mtime(module, lambda text: text + "A = 1\n")
    plan = list_planned_jobs(project)
    assert {"atac/windows/embed", "atac/windows/cluster", "atac/finish", "report"} <= plan
    assert not {"atac/import/a", "atac/windows/count"} & plan


def test_library_upgrade_reruns_from_the_first_importer(project):
    distribution = project / "scripts/macs3-99.0.dist-info"  # scripts/ is first on sys.path
    distribution.mkdir()
    (distribution / "METADATA").write_text("Name: MACS3\nVersion: 99.0\n")
    plan = list_planned_jobs(project)
    assert {"atac/call_cluster_peaks", "report"} <= plan
    assert not {"atac/import/a", "atac/windows/cluster"} & plan


def test_disabled_analysis_reruns_finish_and_dry_run_changes_nothing(project):
    before = snapshot_outputs(project)
    edit_preserving_mtime(project / "config/config.yaml", lambda text: text.split("trajectory")[0])
    plan = list_planned_jobs(project)
    assert {"atac/finish", "report"} <= plan
    assert not any("trajectory" in log or "embed" in log for log in plan)
    assert snapshot_outputs(project) == before


def test_changed_setting_stays_stale_downstream_of_a_partial_run(project):
    write_project(project, ROWS, trajectory=TRAJECTORY, embedding={"method": "lsi"})
    embedded = "results/atac/windows/embedded.h5ad"
    assert list_planned_jobs(project, embedded) == {"atac/windows/embed"}
    run_stub_workflow(project, embedded)
    shutil.rmtree(project / ".snakemake")
    now = time.time()
    for file in snapshot_outputs(project):  # as a copy may, this hides which file is newer
        os.utime(file, (now, now))
    plan = list_planned_jobs(project)
    assert {"atac/windows/cluster", "report"} <= plan
    assert "atac/windows/embed" not in plan


def test_stale_output_with_future_mtime_is_an_error(project):
    os.utime(project / "results/report.html", (time.time() + 3600,) * 2)
    write_project(project, ROWS, trajectory=TRAJECTORY, report={"genes": ["A"]})
    assert "is in the future" in run_stub_workflow(project, succeeds=False)


def test_every_rule_checks_stamp_with_its_name():
    text = "\n".join(path.read_text() for path in sorted(CHECKOUT.glob("rules/**/*.smk")))
    names = re.findall(r"(?m)^\s*(?:use rule \w+ as|rule) (\w+)(?: with)?:", text)
    assert len(names) > 50
    assert re.findall(r'stamp=check_stamp\("(\w+)"\)', text) == names


def test_every_imported_library_resolves_to_an_installed_distribution():
    versions = find_library_versions((CHECKOUT / "scripts").rglob("*.py"))
    assert versions["scikit-learn"]
    assert versions["llvmlite"], "Numba requires it"
    source = "\n".join(path.read_text() for path in (CHECKOUT / "scripts").rglob("*.py"))
    unresolved = [name for name, version in versions.items() if version is None]
    assert not [name for name in unresolved if re.search(rf"(import|from) {name}\b", source)]


@pytest.mark.parametrize(
    ("edited_file", "is_covered"),
    [
        ("scripts/epiweave/report/page/elements.py", True),
        ("resources/report/assets/map.js", True),
        ("resources/genes.tsv", True),
        ("resources/embedding/sets.tsv", False),
        ("resources/schemas/atac.yaml", False),
    ],
)
def test_code_digest_covers_nested_scripts_and_resources(tmp_path, edited_file, is_covered):
    digests = set()
    for version in "12":
        directory = tmp_path / version
        files = {
            "scripts/report/write.py": "from epiweave.report.page.elements import render",
            "scripts/epiweave/report/page/elements.py": "",
            "scripts/epiweave/embedding/topics/model.py": "",
            edited_file: version,
        }
        for name, text in files.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_text(text)
        script = directory / "scripts/report/write.py"
        digests.add(compute_code_digest(script, directory, uses_conda=False))
    assert len(digests) == 1 + is_covered


def test_code_digest_imports_match_ast():
    for file in (CHECKOUT / "scripts").rglob("*.py"):
        followed = {
            path.relative_to(CHECKOUT / "scripts") for path in find_imported_modules(PACKAGE, file)
        }
        names = {
            ".".join(path.with_suffix("").parts).removesuffix(".__init__") for path in followed
        }
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                assert not any(alias.name.startswith("epiweave") for alias in node.names), file
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, file
                assert node.module in names or not node.module.startswith("epiweave"), file


def test_directory_digest_covers_only_visible_files(tmp_path):
    (tmp_path / "cell.cov").write_text("a")
    before = compute_input_digest(tmp_path)
    (tmp_path / ".DS_Store").write_text("a")
    assert compute_input_digest(tmp_path) == before
    (tmp_path / "cell.cov").write_text("ab")
    assert compute_input_digest(tmp_path) != before
