"""Default clustering on labelled public data, on simulations, and by number of cells."""

import argparse
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score, roc_auc_score

from epiweave.simulation.atac import simulate_nuclei, simulate_peak_profiles, write_fragments
from epiweave.simulation.cell_types import (
    DEPTH_SIGMA,
    build_one_hot_weights,
    sample_mixture_counts,
    simulate_peak_fractions,
)
from epiweave.simulation.genome import simulate_genome
from harness import create_project, read_job_costs, run_workflow

# Assay, matrix directory, cell table relative to it, label column, and assay settings.
LABELLED = {
    "bonemarrow_facs": ("atac", "atac/bonemarrow_facs", "cells.tsv", "label", {}),
    "leukemia": ("atac", "atac/leukemia", "cells.tsv", "label", {}),
    "bonemarrow_14k": ("atac", "atac/bonemarrow_14k", "cells.tsv", "label", {}),
    "snareseq_cortex": ("atac", "multiome/snareseq_cortex/atac", "../cells.tsv", "label", {}),
    "zheng_pbmc_facs": ("rna", "rna/zheng_pbmc_facs", "cells.tsv", "celltype", {}),
    "tasic16": (
        "rna",
        "rna/tasic16_interneurons",
        "cells.tsv",
        "celltype",
        {"values": "normalised"},
    ),
}
LINEAGES = [0, 1, 2, 3] * 2


def run_clustering(
    directory: Path,
    assay: str,
    path: Path,
    assay_settings: dict,
    seeds: int,
    space: str = "matrix",
    **settings,
) -> list[pd.DataFrame]:
    """Return the clustered `obs` for each of `seeds` runs. Labels are not an input."""
    settings[assay] = {"qc": {"filter_cells": False}, **assay_settings}
    create_project(directory, [{"sample": "all", "assay": assay, "path": path}], **settings)
    target, runs = f"results/{assay}/{space}/clustered.h5ad", []
    for seed in range(seeds):
        run_workflow(directory, target, "--config", f"seed={seed}")
        runs.append(anndata.read_h5ad(directory / target).obs.set_index("barcode"))
    return runs


def read_step_seconds(directory: Path, assay: str) -> dict[str, float]:
    costs = read_job_costs(directory)["seconds"]
    return {f"{step}, s": costs[f"{assay}/matrix/{step}.log"] for step in ("embed", "cluster")}


def benchmark_labelled(directory: Path, data: Path) -> pd.DataFrame:
    rows = {}
    for name, (assay, path, table, column, assay_settings) in LABELLED.items():
        first, second = run_clustering(directory / name, assay, data / path, assay_settings, 2)
        labels = pd.read_csv(data / path / table, sep="\t", index_col=0)[column][first.index]
        majority_labels = pd.crosstab(first["cluster"], labels).idxmax(axis=1)
        is_correct = majority_labels[first["cluster"]].to_numpy() == labels.to_numpy()
        rows[name] = {
            "clusters": first["cluster"].nunique(),
            "ARI": adjusted_rand_score(labels, first["cluster"]),
            "second seed": adjusted_rand_score(labels, second["cluster"]),
            "between seeds": adjusted_rand_score(first["cluster"], second["cluster"]),
            "confidence AUROC": roc_auc_score(is_correct, first["cluster_confidence"]),
            **read_step_seconds(directory / name, assay),
        }
    return pd.DataFrame(rows).T


def benchmark_landmarks(directory: Path, data: Path) -> pd.DataFrame:
    """Compute the ARI per seed on the two largest sets, with all or half the cells fitted."""
    rows = {}
    for name, half_cell_count in (("bonemarrow_14k", 7_000), ("snareseq_cortex", 5_000)):
        assay, path, table, column, assay_settings = LABELLED[name]
        labels = pd.read_csv(data / path / table, sep="\t", index_col=0)[column]
        for landmark_count in ("auto", half_cell_count):
            runs = run_clustering(
                directory / name,
                assay,
                data / path,
                assay_settings,
                2,
                embedding={"landmarks": landmark_count},
            )
            rows[name, landmark_count] = [
                adjusted_rand_score(labels[run.index], run["cluster"]) for run in runs
            ]
    return pd.DataFrame(rows).T


def score_simulation(directory: Path, assay: str, weights: np.ndarray, lineages: list[int]) -> dict:
    """Score clusters against each cell's largest mixture weight. The last type is the rarest."""
    n_features, depth = {"atac": (50_000, 2_000), "rna": (8_000, 2_000)}[assay]
    counts = sample_mixture_counts(
        simulate_peak_fractions(lineages, n_features, 0, type_fraction=0.04), weights, depth, 0
    )
    directory.mkdir(parents=True, exist_ok=True)
    cells, genes = (
        [f"{kind}{n}" for n in range(size)] for kind, size in zip("cg", counts.shape, strict=True)
    )
    data = anndata.AnnData(counts, pd.DataFrame(index=cells), pd.DataFrame(index=genes))
    data.write_h5ad(directory / "counts.h5ad")
    (clustered_cells,) = run_clustering(
        directory / "project", assay, directory / "counts.h5ad", {}, 1
    )
    table = pd.crosstab(clustered_cells["cluster"].to_numpy(), weights.argmax(axis=1))
    rare_type_counts = table.iloc[:, -1]
    return {
        "clusters": len(table),
        "ARI": adjusted_rand_score(weights.argmax(axis=1), clustered_cells["cluster"]),
        "last type, Jaccard": (
            rare_type_counts / (table.sum(axis=1) + rare_type_counts.sum() - rare_type_counts)
        ).max(),
        "median confidence": clustered_cells["cluster_confidence"].median(),
        **read_step_seconds(directory / "project", assay),
    }


def benchmark_simulated(directory: Path) -> pd.DataFrame:
    position = np.linspace(0, 1, 3_000)
    cases = {
        "one population of 300": (build_one_hot_weights([300]), [0]),
        "one population of 10,000": (build_one_hot_weights([10_000]), [0]),
        "0.5%, a lineage of its own": (build_one_hot_weights([2_000, 1_980, 20]), [0, 1, 2]),
        "0.5%, a sibling": (build_one_hot_weights([2_500, 4_000, 3_450, 50]), [0, 1, 2, 0]),
        "a gradient": (np.column_stack([position, 1 - position]), [0, 1]),
    }
    rows = {
        (assay, name): score_simulation(directory, assay, *case)
        for assay in ("atac", "rna")
        for name, case in cases.items()
    }
    return pd.DataFrame(rows).T


def benchmark_shallow(directory: Path) -> pd.DataFrame:
    """Cluster one low-depth population from fragments on a 1 Gb genome."""
    directory.mkdir(parents=True, exist_ok=True)
    genome = simulate_genome({f"chr{n}": 250_000_000 for n in range(1, 5)}, 7_000, 0)
    landscape, path = simulate_peak_profiles(genome, [0], 40_000, 1), directory / "fragments.tsv.gz"
    rows = {}
    for count in (300, 10_000):
        nuclei = simulate_nuclei([1], count, 0, 1_000, 2, doublet_rate=0, depth_sigma=DEPTH_SIGMA)
        write_fragments(path, genome, landscape, nuclei, 3)
        (clustered_cells,) = run_clustering(directory / "project", "atac", path, {}, 1, "windows")
        rows[count] = {"clusters": clustered_cells["cluster"].nunique()}
    return pd.DataFrame(rows).T


def benchmark_scaling(directory: Path) -> pd.DataFrame:
    percent = np.array([30, 20, 15, 12, 10, 8, 4, 1])
    rows = {
        count: score_simulation(
            directory, "atac", build_one_hot_weights(percent * count // 100), LINEAGES
        )
        for count in (10_000, 100_000)
    }
    return pd.DataFrame(rows).T


REAL = {"labelled": benchmark_labelled, "landmarks": benchmark_landmarks}
SIMULATED = {
    "planted": benchmark_simulated,
    "shallow": benchmark_shallow,
    "growth": benchmark_scaling,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=[*REAL, *SIMULATED])
    parser.add_argument("directory", type=lambda text: Path(text).resolve())
    parser.add_argument("--data", type=lambda text: Path(text).resolve(), default="../shared/data")
    arguments = parser.parse_args()
    if arguments.benchmark in REAL:
        table = REAL[arguments.benchmark](arguments.directory, arguments.data)
    else:
        table = SIMULATED[arguments.benchmark](arguments.directory)
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
