"""Time and memory per job in a multiome project with the optional analyses enabled."""

import argparse
from pathlib import Path

import anndata
import numpy as np

from epiweave.simulation.multiome.dataset import simulate_multiome
from epiweave.simulation.rna import write_10x_h5
from harness import create_project, read_job_costs, run_workflow

GENOME = {"sizes": "genome.sizes", "genes": "genes.gtf", "fasta": "genome.fa"}
N_DONORS = 6
SECTIONS = {
    "contrasts": {"null": {"column": "arm", "a": "even", "b": "odd", "replicate": "donor"}},
    "trajectory": {"root": {"column": "planted", "value": "progenitor"}},
    "annotation": {"reference": {"from": "rna", "labels": "planted"}},
    "topics": {},
    "links": {},
    "regulation": {},
}


def write_simulated_inputs(data: Path, n_cells: int, n_genes: int) -> None:
    data.mkdir(parents=True, exist_ok=True)
    truth = simulate_multiome(n_cells, n_genes, seed=7)
    combined = anndata.concat(
        {"Gene Expression": truth.rna, "Peaks": truth.atac}, axis=1, label="feature_type"
    )
    write_10x_h5(combined, data / "filtered_feature_bc_matrix.h5")
    truth.write_genome(*(data / name for name in GENOME.values()))
    donor = np.arange(n_cells) % N_DONORS
    cells = truth.rna.obs.assign(donor=donor, arm=np.where(donor % 2, "odd", "even"))
    cells.to_csv(data / "cells.tsv", sep="\t", index_label="barcode")
    print(f"{truth.rna.n_vars:,} genes and {truth.atac.n_vars:,} peaks")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=lambda text: Path(text).resolve())
    parser.add_argument("cells", type=int)
    parser.add_argument("--genes", type=int, default=1_000)
    arguments = parser.parse_args()
    data = arguments.directory / f"paired_{arguments.cells}_{arguments.genes}"
    if not (data / "cells.tsv").exists():
        write_simulated_inputs(data, arguments.cells, arguments.genes)
    project = create_project(
        arguments.directory / "analyses",
        [{"sample": "embryo", "assay": "multiome", "path": data}],
        cells=data / "cells.tsv",
        genome={key: data / name for key, name in GENOME.items()},
        **SECTIONS,
    )
    total_cost = run_workflow(project)
    print(read_job_costs(project).round(2).to_string(), total_cost, sep="\n")


if __name__ == "__main__":
    main()
