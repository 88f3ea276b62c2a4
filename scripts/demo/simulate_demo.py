import pandas as pd

from epiweave.runtime.job import Job, run_job
from epiweave.simulation.demo import (
    build_stage_labels,
    simulate_demo_tissue,
    simulate_droplets,
    write_accessibility,
    write_expression,
)
from epiweave.simulation.methylation import simulate_demo_plate


def main(job: Job[None]) -> None:
    tissue = simulate_demo_tissue(n_cells=1_200)
    tissue.write_genome(job.output.sizes, job.output.genes, job.output.fasta)
    unpaired, paired = (
        simulate_droplets(range(420), seed=2),
        simulate_droplets(range(420, tissue.rna.n_obs), seed=3),
    )
    write_accessibility(job.output.fragments, tissue, unpaired, seed=2)
    write_accessibility(job.output.paired_fragments, tissue, paired, seed=3)
    write_expression(job.output.expression, tissue, paired, seed=4)
    labels = {
        "donor_1": build_stage_labels(tissue, unpaired),
        "donor_2": build_stage_labels(tissue, paired),
        "plate_1": simulate_demo_plate()["planted"],
    }
    pd.concat(labels, names=["sample"]).to_csv(job.output.cells, sep="\t")


run_job(main, snakemake)  # type: ignore[name-defined]
