"""Time, memory, disk and accuracy on large simulated inputs, with default settings."""

import argparse
import re
from pathlib import Path

import pandas as pd
from sklearn.metrics import adjusted_rand_score

from epiweave.io.results.h5ad import read_result
from harness import create_project, read_job_costs, run_workflow
from methylation import create_methylation_project
from methylation_data import ensure_methylation_data
from scale_data import (
    FRAGMENTS,
    SHALLOW,
    create_donors_project,
    ensure_donor_sample,
    ensure_peak_matrix,
)

JOB_PATTERN = re.compile(
    r"^ +input: (.+?)\n.*?^ +log: logs/(.+?)\n.*?^ +resources: (.+?)\n", re.M | re.S
)
ATLAS = {"n_cells": 81_173, "n_peaks": 436_206, "depth": 4_400, "n_types": 30}


def measure_disk_gigabytes(*paths: Path) -> float:
    files = [file for path in paths for file in [path, *path.rglob("*")] if file.is_file()]
    return sum(file.stat().st_size for file in files) / 2**30


def read_resource_requests(project: Path) -> pd.DataFrame:
    """Read each job's input size and requested memory and runtime from Snakemake's log."""
    rows = {}
    for inputs, log, resources in JOB_PATTERN.findall((project / "snakemake.log").read_text()):
        requested = {key: int(value) for key, value in re.findall(r"(\w+)=(\d+)", resources)}
        size = measure_disk_gigabytes(*(project / path for path in inputs.split(", ")))
        if "mem_mb" in requested:  # local rules request nothing
            rows[log] = size, requested["mem_mb"] / 1024, requested["runtime"] * 60
    return pd.DataFrame(rows.values(), rows.keys(), ["input, GB", "requested, GB", "requested, s"])


def measure_project(project: Path, *targets: str) -> dict[str, float]:
    cost = run_workflow(project, *targets)
    print(read_job_costs(project).join(read_resource_requests(project)).round(2).to_string())
    disk = {
        f"{name}, GB": measure_disk_gigabytes(project / name) for name in ("results", "imported")
    }
    return {**cost._asdict(), **disk}


def score_clusters(path: Path, true_labels: pd.Series | None = None) -> dict[str, float]:
    """Score singlets that pass QC. `true_labels` is indexed by sample and barcode."""
    cells = read_result(path, matrix=False).obs
    if true_labels is not None:
        cells = cells.join(true_labels, on=["sample", "barcode"]).dropna(subset="planted")
    cells = cells[cells["planted"] != "doublet"]
    ari = adjusted_rand_score(cells["planted"], cells["cluster"])
    return {"cells": len(cells), "clusters": cells["cluster"].nunique(), "ARI": ari}


def read_true_labels(table: Path) -> pd.Series:
    return pd.read_csv(table, sep="\t", index_col=0)["planted"]


def benchmark_samples(directory: Path) -> dict:
    results = {}
    for count in (1, 10):
        donors = [ensure_donor_sample(directory, number) for number in range(count)]
        project = create_donors_project(directory / f"samples_{count}", donors)
        true_labels = pd.concat(
            {data.name: read_true_labels(data / "planted_cells.tsv") for data in donors}
        )
        results[f"{count} samples"] = {
            **measure_project(project),
            "input, GB": measure_disk_gigabytes(*(data / FRAGMENTS for data in donors)),
            **score_clusters(project / "results/atac.h5ad", true_labels),
        }
    print("Imports that an eleventh sample starts:", count_imports_for_new_sample(project))
    return results


def count_imports_for_new_sample(project: Path) -> int:
    """Count import jobs in a dry run after adding a sample. Its fragments are not read."""
    (fragments_path := project / "another.fragments.tsv").write_text("chr1\t100\t200\tAAAC-1\t1\n")
    with open(project / "config/samples.tsv", "a") as sheet:
        sheet.write(f"another\tatac\t{fragments_path}\n")
    run_workflow(project, "--dry-run")
    log = (project / "snakemake.log").read_text()
    return int(re.findall(r"^import_fragments +(\d+)$", log, re.MULTILINE)[-1])


def benchmark_matrix(directory: Path, path: Path, *targets: str, **settings) -> dict[str, float]:
    project = create_project(
        directory, [{"sample": "all", "assay": "atac", "path": path}], **settings
    )
    return measure_project(project, *targets) | score_clusters(
        project / "results/atac/matrix/clustered.h5ad"
    )


def benchmark_atlas(directory: Path) -> dict:
    target = "results/atac/matrix/markers.h5ad"
    return {
        "atlas": benchmark_matrix(
            directory / "atlas", ensure_peak_matrix(directory, **ATLAS), target
        )
    }


def benchmark_million_cells(directory: Path) -> dict:
    return {
        "million": benchmark_matrix(
            directory / "million", ensure_peak_matrix(directory, 1_000_000, **SHALLOW)
        )
    }


def benchmark_landmarks(directory: Path) -> dict:
    """Compare all cells with 10% as landmarks, the default fraction at a million cells."""
    path, target = (
        ensure_peak_matrix(directory, 100_000, **SHALLOW),
        "results/atac/matrix/clustered.h5ad",
    )
    return {
        f"{count} landmarks": benchmark_matrix(
            directory / "landmarks", path, target, embedding={"landmarks": count}
        )
        for count in (100_000, 10_000)
    }


def benchmark_methylation(directory: Path) -> dict:
    results = {}
    for n_cells in (1_000, 10_000):
        data = ensure_methylation_data(directory, n_cells)
        project = create_methylation_project(directory / f"methylation_{n_cells}", data)
        true_labels = pd.concat({"simulated": read_true_labels(data / "cells.tsv")})
        results[f"{n_cells} cells"] = measure_project(project) | score_clusters(
            project / "results/methylation.h5ad", true_labels
        )
    return results


def main() -> None:
    measures = {
        "samples": benchmark_samples,
        "atlas": benchmark_atlas,
        "million": benchmark_million_cells,
        "landmarks": benchmark_landmarks,
        "methylation": benchmark_methylation,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=lambda text: Path(text).resolve())
    parser.add_argument("measure", choices=measures)
    arguments = parser.parse_args()
    print(pd.DataFrame(measures[arguments.measure](arguments.directory)).round(3))


if __name__ == "__main__":
    main()
