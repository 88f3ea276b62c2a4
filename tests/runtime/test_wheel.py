import os
import subprocess
import sys
import zipfile

import pytest
from hatchling.builders.wheel import WheelBuilder

from projects import CHECKOUT

pytestmark = pytest.mark.xdist_group("wheel")


@pytest.fixture(scope="module")
def site_packages(tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    (wheel,) = WheelBuilder(str(CHECKOUT)).build(directory=str(directory), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(directory)
    return directory


@pytest.fixture
def run_cli(site_packages, tmp_path):
    def run_command(*arguments):
        command = [sys.executable, "-c", "from epiweave.cli import main; main()", *arguments]
        environment = os.environ | {"PYTHONPATH": str(site_packages)}
        process = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        return process.returncode, process.stdout + process.stderr

    return run_command


def test_wheel_contains_workflow_files(site_packages):
    directories = {"scripts/epiweave": "epiweave"}
    bundled = ("rules", "config", "envs", "profiles", "resources")
    directories |= {name: f"epiweave/workflow/{name}" for name in bundled}
    for source, target in directories.items():
        for path in (CHECKOUT / source).rglob("*.*"):
            if "__pycache__" not in path.parts:
                assert (site_packages / target / path.relative_to(CHECKOUT / source)).is_file()
    for script in (CHECKOUT / "scripts").glob("*/*.py"):
        assert (
            site_packages / "epiweave/workflow/scripts" / script.relative_to(CHECKOUT / "scripts")
        ).is_file()


def test_demo_dry_run_works_from_wheel(run_cli):
    assert run_cli("init", "--demo")[0] == 0
    status, output = run_cli("run", "--dry-run")
    assert status == 0, output
    assert "rule simulate_demo:" in output
    assert "rule report:" in output


def test_init_project_requires_samples_runs_and_is_not_overwritten(run_cli, tmp_path):
    assert run_cli("init")[0] == 0
    status, output = run_cli("run", "--dry-run")
    assert status == 1
    assert "there are no samples" in output

    (tmp_path / "f.tsv").write_text("chr1\t1\t90\ta\n")
    with open(tmp_path / "config/samples.tsv", "a") as sheet:
        sheet.write("s\tatac\tf.tsv\n")
    assert "nothing was written" in run_cli("init")[1]
    status, output = run_cli("run", "results/atac/qc.h5ad", "--cores", "1")
    assert status == 0, output
    assert (tmp_path / "results/atac/qc.h5ad").is_file()
