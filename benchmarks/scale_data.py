"""The simulated inputs of the scale benchmarks: donors' fragments, and very large matrices."""

from functools import partial
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from isal import igzip

from atac_data import write_atac_sample
from epiweave.numerics.row_blocks import stack_rows
from epiweave.simulation.cell_types import sample_mixture_counts, simulate_peak_fractions
from harness import create_project

CELL_BLOCK_SIZE = 5_000
FRAGMENTS = "fragments.tsv.gz"
SHALLOW = {"n_peaks": 100_000, "depth": 400, "n_types": 12}


def ensure_donor_sample(directory: Path, number: int, **size) -> Path:
    """Simulate an ATAC sample unless cached. It uses gzip, since bgzip would dominate runtime."""
    data = directory / f"donor_{number}"
    if not (data / "planted_cells.tsv").exists():
        write_atac_sample(
            data, donor=number, writer=partial(igzip.open, mode="wb", compresslevel=2), **size
        )
    return data


def create_donors_project(directory: Path, donors: list[Path], **settings) -> Path:
    rows = [{"sample": data.name, "assay": "atac", "path": data / FRAGMENTS} for data in donors]
    genome = {"sizes": donors[0] / "genome.sizes", "genes": donors[0] / "genes.gtf"}
    return create_project(directory, rows, genome=genome, **settings)


def ensure_peak_matrix(
    directory: Path, n_cells: int, n_peaks: int, depth: int, n_types: int
) -> Path:
    """Simulate cell types in five lineages, with a 20-fold range of abundance, unless cached.

    The true type is `obs["planted"]`.
    """
    path = directory / f"matrix_{n_cells}_{n_peaks}_{depth}_{n_types}.h5ad"
    if path.exists():
        return path
    peak_fractions = simulate_peak_fractions(
        [number % 5 for number in range(n_types)], n_peaks, 0, type_fraction=0.04
    )
    abundance = np.geomspace(20, 1, n_types)
    sizes = np.random.default_rng(0).multinomial(n_cells, abundance / abundance.sum())
    cell_blocks = [
        (type_index, min(CELL_BLOCK_SIZE, size - offset))
        for type_index, size in enumerate(sizes)
        for offset in range(0, size, CELL_BLOCK_SIZE)
    ]
    counts = stack_rows(
        sample_mixture_counts(peak_fractions[[type_index]], np.ones((size, 1)), depth, seed).astype(
            np.float32
        )
        for seed, (type_index, size) in enumerate(cell_blocks)
    )
    true_labels = pd.Categorical.from_codes(
        np.repeat(np.arange(n_types), sizes),
        [f"type {type_index + 1}" for type_index in range(n_types)],
    )
    cells = pd.DataFrame({"planted": true_labels}, [f"cell{number}" for number in range(n_cells)])
    peaks = [
        f"chr{n // 25_000 + 1}:{n % 25_000 * 5_000}-{n % 25_000 * 5_000 + 500}"
        for n in range(n_peaks)
    ]
    print(f"{counts.nnz:,} entries, {counts.nnz / n_cells:,.0f} accessible peaks per cell")
    directory.mkdir(parents=True, exist_ok=True)
    anndata.AnnData(counts, cells, pd.DataFrame(index=peaks)).write_h5ad(directory / "partial.h5ad")
    return (directory / "partial.h5ad").rename(path)
