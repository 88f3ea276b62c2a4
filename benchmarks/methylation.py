"""Methylation from per-cell files, side by side with MethSCAn: time, memory and accuracy.

Run `speed` before `accuracy`, which scores its results. The first run in a checkout also compiles.
"""

import argparse
import shutil
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.extmath import randomized_svd

from harness import (
    CORES,
    Cost,
    create_project,
    ensure_peer_python,
    measure_command,
    read_job_costs,
    run_workflow,
)
from methylation_data import ensure_methylation_data

RESOLUTIONS = [0.1, 0.2, 0.5, 1]
MATRIX = "results/methylation/variable_regions/counts.h5ad"
WINDOWS = {"windows": {"kind": "windows"}}


def create_methylation_project(directory: Path, data: Path, **methylation) -> Path:
    return create_project(
        directory,
        [{"sample": "simulated", "assay": "methylation", "path": data / "calls"}],
        genome={"sizes": data / "genome.sizes", "genes": data / "genes.gtf"},
        methylation=methylation,
    )


def compute_ari(path: Path, true_labels: pd.Series) -> float:
    cells = anndata.read_h5ad(path).obs
    return adjusted_rand_score(true_labels[cells["barcode"]], cells["cluster"])


def benchmark_speed(directory: Path, data: Path, python: Path | None) -> pd.DataFrame:
    """Time each run from the per-cell files, so that no run reuses an import."""
    costs = {
        "epiweave, to the matrix": run_workflow(
            create_methylation_project(directory / "matrix", data), MATRIX
        ),
        "epiweave, end to end": run_workflow(
            create_methylation_project(directory / "defaults", data)
        ),
    }
    print(read_job_costs(directory / "defaults").round(2))
    if python is None:
        return pd.DataFrame(costs.values(), costs.keys())
    costs["MethSCAn, to the matrix"] = peer = benchmark_methscan(
        directory / "methscan", data, python
    )
    table = pd.DataFrame(costs.values(), costs.keys())
    return table.assign(times_faster=peer.seconds / table["seconds"])


def benchmark_methscan(directory: Path, data: Path, python: Path) -> Cost:
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    store, regions, threads = directory / "store", directory / "regions.bed", ["--threads", CORES]
    commands = {
        "prepare": [*sorted((data / "calls").iterdir()), store],
        "smooth": [store],
        "scan": [*threads, store, regions],
        "matrix": [*threads, regions, store, directory / "matrix"],
    }
    program, log = python.with_name("methscan"), directory / "log"
    costs = [
        measure_command([program, name, *arguments], log) for name, arguments in commands.items()
    ]
    print(pd.DataFrame(costs, list(commands)).round(2))
    return Cost(sum(cost.seconds for cost in costs), max(cost.gigabytes for cost in costs))


def benchmark_accuracy(directory: Path, data: Path) -> pd.Series:
    """Compute the ARI of the results of `benchmark_speed`, and of 100 kb windows."""
    true_labels = pd.read_csv(data / "cells.tsv", sep="\t", index_col=0)["planted"]
    clusters = "results/methylation/windows/clustered.h5ad"
    run_workflow(
        windows := create_methylation_project(directory / "windows", data, spaces=WINDOWS), clusters
    )
    residuals = pd.read_csv(
        directory / "methscan/matrix/mean_shrunken_residuals.csv.gz", index_col=0
    )
    scores = {
        "epiweave, defaults": compute_ari(
            directory / "defaults/results/methylation.h5ad", true_labels
        ),
        "epiweave, windows": compute_ari(windows / clusters, true_labels),
        "MethSCAn, at its best": compute_best_leiden_ari(residuals, true_labels),
    }
    return pd.Series(scores, name="ARI")


def compute_best_leiden_ari(residuals: pd.DataFrame, true_labels: pd.Series) -> float:
    """Run MethSCAn's iterative PCA and Leiden. Return the best ARI over rank and resolution."""
    import scanpy as sc

    scores = []
    for rank in (5, 10, 15):
        cells = anndata.AnnData(
            compute_iterative_pca((residuals - residuals.mean()).to_numpy(), rank)
        )
        sc.pp.neighbors(cells, use_rep="X")
        for resolution in RESOLUTIONS:
            sc.tl.leiden(cells, resolution, flavor="igraph", n_iterations=2)
            scores.append(adjusted_rand_score(true_labels[residuals.index], cells.obs["leiden"]))
    return max(scores)


def compute_iterative_pca(centred: np.ndarray, rank: int) -> np.ndarray:
    is_missing, imputed, changes = np.isnan(centred), np.nan_to_num(centred), []
    for _ in range(50):
        left, singular, right = randomized_svd(imputed, rank, random_state=0)
        estimate = (left * singular @ right)[is_missing]
        changes.append(np.mean((estimate - imputed[is_missing]) ** 2))
        imputed[is_missing] = estimate
        if changes[-1] < 0.001 * max(changes):
            break
    return left * singular


def benchmark_memory(directory: Path, n_cells: int, shrink: int) -> pd.DataFrame:
    """Measure peak GB per job up to both matrices, at 1x and 10x cytosines per cell."""
    spaces = {"variable_regions": {"kind": "variable_regions"}, **WINDOWS}
    peak_memory = {}
    for density in (1, 10):
        data = ensure_methylation_data(directory, n_cells, density, shrink)
        project = create_methylation_project(
            directory / f"memory{density}", data, spaces=spaces, context="CH"
        )
        run_workflow(project, *(f"results/methylation/{space}/counts.h5ad" for space in spaces))
        peak_memory[f"{density}x the rows"] = read_job_costs(project)["gigabytes"]
    return pd.DataFrame(peak_memory)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=lambda text: Path(text).resolve())
    parser.add_argument("measure", choices=["speed", "accuracy", "memory"])
    parser.add_argument("--cells", type=int, default=1_000)
    parser.add_argument("--shrink", type=int, default=1, help="divide the genome by this")
    parser.add_argument("--peer", type=Path, help="an environment that has MethSCAn")
    parser.add_argument("--no-peer", action="store_true", help="time only epiweave")
    arguments = parser.parse_args()
    if arguments.measure == "memory":
        print(benchmark_memory(arguments.directory, arguments.cells, arguments.shrink).round(2))
        return
    data = ensure_methylation_data(arguments.directory, arguments.cells, shrink=arguments.shrink)
    if arguments.measure == "accuracy":
        print(benchmark_accuracy(arguments.directory, data).round(3))
        return
    environment = arguments.peer or arguments.directory / "methscan_env"
    python = None if arguments.no_peer else ensure_peer_python(environment, "methscan==1.1.0")
    print(benchmark_speed(arguments.directory, data, python).round(2))


if __name__ == "__main__":
    main()
