"""The simulated input of the methylation benchmarks: 2 M CpGs on 200 Mb, eight types."""

from pathlib import Path

from epiweave.numerics.parallel import THREADS
from epiweave.simulation.genome import simulate_genome
from epiweave.simulation.methylation import simulate_cells, simulate_methylomes, write_cells
from harness import CORES

LENGTHS = {"chr1": 80_000_000, "chr2": 56_000_000, "chr3": 40_000_000, "chr4": 24_000_000}
TYPE_PERCENT = [25, 20, 15, 12, 10, 7, 6, 5]
LINEAGES = [0, 0, 1, 1, 2, 2, 3, 3]


def ensure_methylation_data(
    directory: Path, n_cells: int, density: int = 1, shrink: int = 1
) -> Path:
    """Simulate unless cached. `density` scales cytosine counts; `shrink` divides genome size."""
    data = directory / f"cells{n_cells}_density{density}_shrink{shrink}"
    if (data / "cells.tsv").exists():
        return data
    THREADS.set(CORES)
    lengths = {name: length // shrink for name, length in LENGTHS.items()}
    genome = simulate_genome(lengths, n_genes=1_500 // shrink, seed=0)
    methylomes = simulate_methylomes(
        genome,
        LINEAGES,
        n_regions=125_000 // shrink,
        seed=1,
        flips=(700 // shrink, 200 // shrink),
        sites_per_region=16 * density,
    )
    cells = simulate_cells(TYPE_PERCENT, n_cells, 100_000 * density // shrink, seed=2)
    write_cells(data / "calls", methylomes, cells, seed=3)
    genome.write(data / "genome.sizes", data / "genes.gtf")
    cells["planted"].to_csv(data / "cells.tsv", sep="\t")
    return data
