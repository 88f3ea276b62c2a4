"""Default ATAC cell calling on fragments that reproduce the barcode tables of real 10x runs."""

import argparse
import shutil
from pathlib import Path

import anndata
import pandas as pd

from epiweave.io.bed import read_contig_sizes
from epiweave.io.genes import read_genes
from epiweave.simulation.barcode_tables import select_expected_cells, write_table_fragments
from harness import create_project, run_workflow


def score_run(directory: Path, table: pd.DataFrame, genome: dict[str, Path]) -> dict[str, float]:
    rows = [{"sample": "run", "assay": "atac", "path": directory / "fragments.tsv"}]
    project = create_project(directory / "project", rows, genome=genome)
    run_workflow(project, "results/atac/qc.h5ad")
    qc = anndata.read_h5ad(project / "results/atac/qc.h5ad")
    barcodes = qc.obs.set_index("barcode").reindex(table["barcode"])
    is_called = barcodes["status"].isin(["kept", "doublet"]).to_numpy()
    return {
        "threshold": qc.uns["samples"]["run"]["limits"]["value"].iloc[0],
        "called": is_called.sum(),
        "under 500": (barcodes["n_fragments"][is_called] < 500).mean(),
        "TSS under 0.12": (table["TSS_fragments"] < 0.12 * table["passed_filters"])[
            is_called
        ].mean(),
        "expected": select_expected_cells(table).sum(),
        "recall": is_called[select_expected_cells(table)].mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=lambda text: Path(text).resolve())
    parser.add_argument("data", type=lambda text: Path(text).resolve())
    arguments = parser.parse_args()
    directory = arguments.directory / "cell_calling"
    genome = {
        "sizes": arguments.data / "genome/hg19.chrom.sizes",
        "genes": arguments.data / "genome/hg19_genes.bed",
    }
    genes, contigs = (
        read_genes(genome["genes"]),
        read_contig_sizes(genome["sizes"]).select_nuclear(),
    )
    for path in sorted((arguments.data / "atac/barcode_tables").glob("*.tsv.gz")):
        table = pd.read_csv(path, sep="\t").query("passed_filters > 0")
        directory.mkdir(parents=True, exist_ok=True)
        write_table_fragments(table, genes, contigs, directory / "fragments.tsv")
        scores = {
            "with genes": score_run(directory, table, genome),
            "no genome": score_run(directory, table, {}),
        }
        print(path.name, pd.DataFrame(scores).T.round(3), sep="\n", flush=True)
        shutil.rmtree(directory)


if __name__ == "__main__":
    main()
