"""The simulated ATAC input: 10,000 cells and about 104 M fragments on a human-sized genome."""

from pathlib import Path

from epiweave.simulation.atac import (
    build_true_labels,
    open_bgzip_writer,
    simulate_nuclei,
    simulate_peak_profiles,
    write_fragments,
)
from epiweave.simulation.genome import simulate_genome

MEGABASES = "249 242 198 190 182 171 159 145 138 134 135 133 114 107 102 90 83 80 59 64 47 51"
TYPE_PERCENT = [25, 18, 13, 10, 8, 7, 6, 4, 3, 3, 2, 1]
LINEAGES = [0, 1, 2, 3] * 3
LENGTHS = {f"chr{n}": int(mb) * 10**6 for n, mb in enumerate(MEGABASES.split(), 1)}


def write_atac_sample(
    directory: Path,
    n_cells: int = 10_000,
    donor: int = 0,
    writer=open_bgzip_writer,
    lengths=LENGTHS,
) -> None:
    """Write one donor's sample. Donors have the same genome, peaks and cell types."""
    directory.mkdir(parents=True, exist_ok=True)
    genome = simulate_genome(lengths, 20_000, seed=0)
    landscape = simulate_peak_profiles(genome, LINEAGES, 130_000, seed=1)
    nuclei = simulate_nuclei(TYPE_PERCENT, n_cells, 20 * n_cells, 8_000, seed=2 * donor + 2)
    genome.write(directory / "genome.sizes", directory / "genes.gtf")
    write_fragments(
        directory / "fragments.tsv.gz", genome, landscape, nuclei, 2 * donor + 3, writer
    )
    landscape.peaks.to_csv(directory / "planted_peaks.tsv", sep="\t", index=False)
    build_true_labels(nuclei).to_csv(directory / "planted_cells.tsv", sep="\t")
