"""Shared benchmark code: project setup, peer environments and timed commands."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import yaml

CHECKOUT = Path(__file__).parents[1]
CORES = 2


class Cost(NamedTuple):
    """`gigabytes` is the peak resident memory of the largest process."""

    seconds: float
    gigabytes: float


def measure_command(command: list, log: Path) -> Cost:
    with open(log, "a") as output:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed: see {log}")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 2**20)


def ensure_peer_python(directory: Path, *requirements: str, python: str = sys.executable) -> Path:
    """Return the interpreter of the venv at `directory`, creating it if it is absent."""
    if not directory.exists():
        subprocess.run([python, "-m", "venv", directory], check=True)
        subprocess.run([directory / "bin/pip", "install", "--quiet", *requirements], check=True)
    return directory / "bin/python"


def create_project(directory: Path, rows: list[dict], **settings) -> Path:
    shutil.rmtree(directory, ignore_errors=True)
    (directory / "config").mkdir(parents=True)
    pd.DataFrame(rows).to_csv(directory / "config/samples.tsv", sep="\t", index=False)
    config = json.loads(json.dumps({"samples": "config/samples.tsv", **settings}, default=str))
    (directory / "config/config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    return directory


def run_workflow(project: Path, *targets: str) -> Cost:
    command = [sys.executable, "-m", "snakemake", "-s", CHECKOUT / "Snakefile", "-d", project]
    return measure_command([*command, *targets, "--cores", CORES], project / "snakemake.log")


def read_job_costs(project: Path) -> pd.DataFrame:
    """Read each job's wall time and peak memory from its log. Start-up is excluded."""
    pattern = re.compile(r"finished in ([\d.]+) s, peak memory (\d+) MB")
    logs = sorted((project / "logs").rglob("*.log"), key=os.path.getmtime)
    matches = {
        str(log.relative_to(project / "logs")): pattern.search(log.read_text()) for log in logs
    }
    costs = {
        job: Cost(float(match[1]), int(match[2]) / 1024) for job, match in matches.items() if match
    }
    return pd.DataFrame(costs.values(), costs.keys())
