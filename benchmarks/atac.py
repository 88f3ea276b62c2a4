"""ATAC from fragments to markers, side by side with SnapATAC2: time, memory and accuracy."""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score, roc_auc_score

from atac_data import write_atac_sample
from harness import (
    create_project,
    ensure_peer_python,
    measure_command,
    read_job_costs,
    run_workflow,
)

IMPORTED = "imported/atac/simulated.barcodes.h5ad"


def compute_accuracy(cells: pd.DataFrame, peaks: Path, data: Path) -> dict[str, float]:
    """Score `cells` (`cluster` and `doublet_score` by barcode) and `peaks` against ground truth.

    The ARI covers the singlets that pass QC.
    """
    true_labels = pd.read_csv(data / "planted_cells.tsv", sep="\t", index_col=0)["planted"]
    cells = cells.join(true_labels, how="inner")
    scored = cells.dropna(subset="doublet_score")
    singlets = cells[cells["planted"] != "doublet"].dropna(subset="cluster")
    table = pd.crosstab(singlets["cluster"], singlets["planted"])
    rare = table[table.sum().idxmin()]
    return {
        "clusters": cells["cluster"].nunique(),
        "ARI": adjusted_rand_score(singlets["planted"], singlets["cluster"]),
        "rarest type, Jaccard": (rare / (table.sum(axis=1) + rare.sum() - rare)).max(),
        "doublet AUROC": roc_auc_score(scored["planted"] == "doublet", scored["doublet_score"]),
        **compute_peak_accuracy(peaks, pd.read_csv(data / "planted_peaks.tsv", sep="\t")),
    }


def compute_peak_accuracy(path: Path, true_peaks: pd.DataFrame) -> dict[str, float]:
    called = pd.read_csv(path, sep="\t", header=None, usecols=[0, 1, 2]).groupby(0)
    recalled_count, true_positive_count, n_called = 0, 0, 0
    for chrom, peaks in called:
        summits = np.sort(true_peaks["position"][true_peaks["chrom"] == chrom])
        summit_counts = np.searchsorted(summits, peaks[2]) - np.searchsorted(summits, peaks[1])
        recalled_count, true_positive_count = (
            recalled_count + summit_counts.sum(),
            true_positive_count + (summit_counts > 0).sum(),
        )
        n_called += len(peaks)
    return {
        "peaks": n_called,
        "recall": recalled_count / len(true_peaks),
        "precision": true_positive_count / n_called,
    }


def benchmark_epiweave(directory: Path, data: Path) -> dict[str, float]:
    """Time the import and the full run, each from the fragments in an empty project."""
    rows = [{"sample": "simulated", "assay": "atac", "path": data / "fragments.tsv.gz"}]
    genome = {"sizes": data / "genome.sizes", "genes": data / "genes.gtf"}
    imported = run_workflow(create_project(directory, rows, genome=genome), IMPORTED)
    total_cost = run_workflow(create_project(directory, rows, genome=genome))
    print(read_job_costs(directory).round(2))
    cells = pd.read_csv(directory / "results/atac/cells.tsv.gz", sep="\t", index_col="barcode")
    accuracy = compute_accuracy(cells, directory / "results/atac/peaks.bed", data)
    tracks = read_job_costs(directory)["seconds"]["atac/write_tracks.log"]
    exact = run_workflow(
        directory, "results/atac/tracks", "--config", "tracks={max_exact_bins: null}"
    )
    stages = {"import and QC": imported.seconds, "tracks": tracks, "exact tracks": exact.seconds}
    return {**stages, **total_cost._asdict(), **accuracy}


def benchmark_snapatac2(directory: Path, data: Path, python: Path) -> dict[str, float]:
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    script = Path(__file__).with_name("snapatac2_run.py")
    total_cost = measure_command([python, script, data, directory], directory / "log")
    stages = pd.Series(json.loads((directory / "stages.json").read_text()))
    print(stages.round(1))
    cells = pd.read_csv(directory / "cells.tsv", sep="\t", index_col="barcode")
    accuracy = compute_accuracy(cells, directory / "peaks.bed", data)
    times = {"import and QC": stages["import"] + stages["qc"], "exact tracks": stages["tracks"]}
    # SnapATAC2's tutorial writes no tracks, so only epiweave's total includes them.
    return {
        **times,
        **total_cost._replace(seconds=total_cost.seconds - stages["tracks"])._asdict(),
        **accuracy,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=lambda text: Path(text).resolve())
    parser.add_argument("--cells", type=int, default=10_000)
    parser.add_argument("--peer", type=Path, help="an environment that has SnapATAC2")
    parser.add_argument("--alone", action="store_true", help="skip SnapATAC2")
    arguments = parser.parse_args()
    data = arguments.directory / "data"
    if not (data / "planted_cells.tsv").exists():
        write_atac_sample(data, arguments.cells)
    tools = {"epiweave": benchmark_epiweave(arguments.directory / "epiweave", data)}
    if not arguments.alone:
        python = ensure_peer_python(
            arguments.peer or arguments.directory / "snapatac2_env",
            "snapatac2==2.10.0",
            "umap-learn",
        )
        tools["SnapATAC2"] = benchmark_snapatac2(arguments.directory / "snapatac2", data, python)
    print(pd.DataFrame(tools).round(3))


if __name__ == "__main__":
    main()
