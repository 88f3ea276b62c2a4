"""A copy of the workflow whose scripts write placeholders, so that a whole run takes seconds."""

import re
import shutil

from projects import CHECKOUT, run_workflow, write_project

ROWS = [{"sample": name, "assay": "atac", "path": f"{name}.tsv"} for name in "ab"]
TRAJECTORY = {"root": {"column": "cluster", "value": "1"}}
# The original source stays in a string, where the code digest still finds its imports.
STUB_SCRIPT = """
SOURCE = '''
{source}
'''
from epiweave.runtime.job import run_job

def main(job):
    for name in snakemake.output.keys():
        path = getattr(job.output, name)
        if path.name == "tracks":
            path.mkdir()
            path /= "cluster_1.bw"
        path.write_text(repr(job.settings))

run_job(main, snakemake)
"""


def create_stub_project(directory):
    """Write the workflow and a project of two samples into `directory`, and run it."""
    for name in ("rules", "scripts", "envs", "profiles", "resources"):
        shutil.copytree(CHECKOUT / name, directory / name, ignore=shutil.ignore_patterns("*.nb?"))
    shutil.copy(CHECKOUT / "Snakefile", directory)
    for script in (directory / "scripts").rglob("*.py"):
        source = script.read_text()
        if "run_job(main, snakemake)" in source and script.stem != "remove_obsolete_outputs":
            script.write_text(STUB_SCRIPT.format(source=source))
    for index, row in enumerate(ROWS):
        (directory / row["path"]).write_text(f"chr1\t1\t90\tcell{index}\n")
    write_project(directory, ROWS, trajectory=TRAJECTORY)
    run_stub_workflow(directory)
    return directory


def run_stub_workflow(directory, *arguments, **options):
    options = {"snakefile": directory / "Snakefile", "opens_h5ads": False} | options
    return run_workflow(directory, *arguments, **options)


def list_planned_jobs(directory, *arguments):
    """Return the log names of the jobs that a dry run plans."""
    plan = run_stub_workflow(directory, *arguments, "--dry-run")
    return set(re.findall(r"log: logs/(.*)\.log", plan))


def snapshot_outputs(directory):
    roots = [directory / name for name in ("results", "imported", "logs")]
    files = [path for root in roots for path in root.rglob("*") if path.is_file()]
    return {file: (file.stat().st_mtime_ns, file.read_bytes()) for file in files}
