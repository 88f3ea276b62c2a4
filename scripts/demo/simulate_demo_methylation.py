import pysam

from epiweave.io.bed import read_contig_sizes
from epiweave.io.spaces import load_genes
from epiweave.runtime.job import Job, run_job
from epiweave.simulation.genome import SimulatedGenome
from epiweave.simulation.methylation import (
    move_sites_to_cpgs,
    simulate_demo_plate,
    simulate_methylomes,
    write_cells,
)


def main(job: Job[None]) -> None:
    genome = SimulatedGenome(
        dict(read_contig_sizes(job.input.sizes).items()), load_genes(job.input.genes)
    )
    methylomes = simulate_methylomes(genome, [0, 0, 1], n_regions=8_000, seed=10, flips=(100, 60))
    with pysam.FastxFile(str(job.input.fasta)) as fasta:
        sequence = {str(contig.name): str(contig.sequence).encode() for contig in fasta}
    write_cells(
        job.output.calls, move_sites_to_cpgs(methylomes, sequence), simulate_demo_plate(), seed=11
    )


run_job(main, snakemake)  # type: ignore[name-defined]
