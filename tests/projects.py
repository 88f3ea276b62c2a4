"""Helpers that write a project directory and run the workflow in it."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

CHECKOUT = Path(__file__).parents[1]
SHARED_DATA = Path(os.environ.get("EPIWEAVE_TEST_DATA", CHECKOUT.parent / "shared" / "data"))

needs_shared_data = pytest.mark.skipif(
    not SHARED_DATA.is_dir(),
    reason="the public data is not in ../shared/data or $EPIWEAVE_TEST_DATA",
)


def write_project(directory, rows, **settings):
    """Write `settings` and a sample sheet with `rows` (dicts) under `directory`."""
    (directory / "config").mkdir(parents=True, exist_ok=True)
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, *([str(row.get(column, "")) for column in columns] for row in rows)]
    (directory / "config/samples.tsv").write_text("".join("\t".join(line) + "\n" for line in lines))
    config = {"samples": "config/samples.tsv", **settings}
    (directory / "config/config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    return directory


def run_workflow(
    directory,
    *arguments,
    cores=2,
    succeeds=True,
    snakefile=CHECKOUT / "Snakefile",
    opens_h5ads=True,
):
    """Run Snakemake and return its output. Assert that scanpy opens every new h5ad."""
    start_time = time.time()
    command = [sys.executable, "-m", "snakemake", "-s", snakefile, "-d", directory]
    process = subprocess.run(
        [*command, *arguments, "--cores", str(cores)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    assert (process.returncode == 0) == succeeds, process.stdout[-5000:]
    if opens_h5ads:
        assert_h5ads_open(directory, start_time)
    return process.stdout


def assert_h5ads_open(directory, min_mtime):
    for path in Path(directory).rglob("*.h5ad"):
        if path.stat().st_mtime > min_mtime:
            import scanpy

            assert "format_version" in scanpy.io.read_h5ad(path).uns, path
