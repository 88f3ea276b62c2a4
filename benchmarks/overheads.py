"""Fixed costs of a run: cold JIT cache, no-op run, many samples and many contigs."""

import argparse
import shutil
import sys
from contextlib import chdir
from pathlib import Path

import pandas as pd

from atac_data import LENGTHS
from harness import CORES, Cost, measure_command, run_workflow
from scale_data import create_donors_project, ensure_donor_sample

N_CELLS, N_SAMPLES, N_CONTIGS = 2_400, 24, 20_000


def measure_cli_run(project: Path, *prefix: str) -> Cost:
    command = [sys.executable, "-c", "from epiweave.cli import main; main()", "run"]
    with chdir(project):
        return measure_command([*prefix, *command, "--cores", CORES], project / "command.log")


def measure_empty_workflow(directory: Path) -> Cost:
    directory.mkdir(exist_ok=True)
    (directory / "Snakefile").write_text("rule all:\n    input: []\n")
    with chdir(directory):
        return measure_command(
            [sys.executable, "-m", "snakemake", "--cores", CORES], directory / "log"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=lambda text: Path(text).resolve())
    directory = parser.parse_args().directory
    project, cache = directory / "overheads", directory / "cache"
    size = sum(LENGTHS.values()) // N_CONTIGS
    scaffolds = {f"scaffold_{number}": size for number in range(N_CONTIGS)}
    single_sample = [ensure_donor_sample(directory / "one", 0, n_cells=N_CELLS)]
    many_samples = [
        ensure_donor_sample(directory / "many", n, n_cells=N_CELLS // N_SAMPLES)
        for n in range(N_SAMPLES)
    ]
    draft_genome_sample = [
        ensure_donor_sample(directory / "draft", 0, n_cells=N_CELLS, lengths=scaffolds)
    ]

    shutil.rmtree(cache, ignore_errors=True)
    cache_prefix = "env", f"NUMBA_CACHE_DIR={cache}"
    costs = {
        "epiweave run, cold cache": measure_cli_run(
            create_donors_project(project, single_sample), *cache_prefix
        ),
        "epiweave run": measure_cli_run(
            create_donors_project(project, single_sample), *cache_prefix
        ),
        "epiweave run, nothing to do": measure_cli_run(project),
        "snakemake, nothing to do": run_workflow(project),
        "snakemake, an empty Snakefile": measure_empty_workflow(directory / "empty"),
        "snakemake": run_workflow(create_donors_project(project, single_sample)),
        f"{N_SAMPLES} samples": run_workflow(
            create_donors_project(directory / "samples", many_samples)
        ),
        f"{N_CONTIGS} contigs": run_workflow(
            create_donors_project(directory / "contigs", draft_genome_sample)
        ),
    }
    print(pd.DataFrame(costs.values(), costs.keys()).round(2))


if __name__ == "__main__":
    main()
