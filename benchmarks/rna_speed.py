"""Expression from counts to markers, against scanpy; then covariation on the same cells.

python benchmarks/rna_speed.py DIRECTORY [--cells 50000] [--only ours|covariation|scanpy]
"""

import argparse
import sys
from pathlib import Path

import anndata
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from epiweave.simulation.rna import simulate_expression, write_10x_h5
from harness import create_project, measure_command, read_job_costs, run_workflow

TYPE_PERCENT = [25, 18, 13, 10, 8, 7, 6, 4, 3, 3, 2, 1]
COVARIATION = ["results/rna/covariation/metacells.h5ad", "results/rna/covariation/pairs.tsv"]


def ensure_rna_data(directory: Path, n_cells: int) -> None:
    if not (directory / "planted.tsv").exists():
        directory.mkdir(parents=True, exist_ok=True)
        data = simulate_expression(
            TYPE_PERCENT, n_cells, 20_000, 0, doublet_rate=0.05, cycle=1.0, module=0.7
        )
        write_10x_h5(data, directory / "counts.h5")
        data.obs.to_csv(directory / "planted.tsv", sep="\t", index_label="barcode")


def compute_singlet_ari(directory: Path, clusters: pd.Series) -> float:
    """Compute the ARI over singlets. `clusters` is indexed by barcode."""
    true_labels = pd.read_csv(directory / "planted.tsv", sep="\t", index_col=0)["planted"][
        clusters.index
    ]
    return adjusted_rand_score(
        true_labels[true_labels != "doublet"], clusters[true_labels != "doublet"]
    )


def benchmark_epiweave(directory: Path) -> dict:
    rows = [{"sample": "all", "assay": "rna", "path": directory / "counts.h5"}]
    anchors = [f"Cycle{number}" for number in (1, 31, 61, 91)]
    settings = {"clustering": {"method": "leiden"}, "covariation": {"anchors": anchors}}
    project = create_project(directory / "project", rows, **settings)
    cost = run_workflow(project, "results/rna/matrix/markers.tsv")
    cells = anndata.read_h5ad(project / "results/rna/matrix/markers.h5ad").obs
    return cost._asdict() | {
        "ARI": compute_singlet_ari(directory, cells.set_index("barcode")["cluster"])
    }


def benchmark_covariation(directory: Path) -> dict:
    return run_workflow(directory / "project", *COVARIATION)._asdict()


def benchmark_scanpy(directory: Path) -> dict:
    script, clusters_path = (
        Path(__file__).with_name("rna_scanpy.py"),
        directory / "scanpy_clusters.tsv",
    )
    cost = measure_command(
        [sys.executable, script, directory / "counts.h5", clusters_path], directory / "scanpy.log"
    )
    clusters = pd.read_csv(clusters_path, sep="\t", index_col=0)["leiden"]
    return cost._asdict() | {"ARI": compute_singlet_ari(directory, clusters)}


def main() -> None:
    runs = {
        "ours": benchmark_epiweave,
        "covariation": benchmark_covariation,
        "scanpy": benchmark_scanpy,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--cells", type=int, default=50_000)
    parser.add_argument("--only", nargs="*", choices=runs, default=list(runs))
    arguments = parser.parse_args()
    directory = arguments.directory.resolve()
    ensure_rna_data(directory, arguments.cells)
    table = pd.DataFrame({name: runs[name](directory) for name in arguments.only}).T
    print(
        read_job_costs(directory / "project").round(2).to_string(),
        table.round(3).to_string(),
        sep="\n\n",
    )


if __name__ == "__main__":
    main()
