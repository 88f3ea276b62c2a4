"""Simulation of per-cell Bismark coverage files with known cell types."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from xopen import xopen

from epiweave.genome.contigs import Contigs
from epiweave.genome.genes import build_tss_windows
from epiweave.genome.intervals import tile_genome
from epiweave.numerics.parallel import map_ordered
from epiweave.simulation.genome import SimulatedGenome

REGION_LENGTH = 1_600
METHYLATED_REGION_FRACTION = 0.8
CALL_ERROR_RATE = 0.005
_TSV = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")


@dataclass(frozen=True)
class Methylomes:
    """Regions of equal methylation level: one row of `positions` and one `levels` column each."""

    regions: pd.DataFrame
    positions: np.ndarray
    levels: np.ndarray


def simulate_methylomes(
    genome: SimulatedGenome,
    lineages: Sequence[int],
    n_regions: int,
    seed: int,
    *,
    flips: tuple[int, int] = (700, 200),
    sites_per_region: int = 16,
) -> Methylomes:
    """Simulate each type's methylation levels. Regions with a TSS are unmethylated at baseline.

    Each lineage inverts the level of `flips[0]` regions, and each type that of `flips[1]`.
    """
    rng, contigs = np.random.default_rng(seed), Contigs.from_lengths(genome.lengths)
    windows = tile_genome(contigs, REGION_LENGTH).query(f"end - start == {REGION_LENGTH}")
    sites = contigs.map_to_axis(build_tss_windows(genome.genes, 0, 1))[0]
    has_tss = np.isin(range(len(windows)), np.searchsorted(contigs.map_to_axis(windows)[1], sites))
    selected = np.sort(np.argsort(rng.random(len(windows)) - has_tss)[:n_regions])
    regions, n_regions = windows.iloc[selected].reset_index(drop=True), len(selected)
    spacing = REGION_LENGTH // sites_per_region
    jitter = rng.integers(0, spacing - 1, (n_regions, sites_per_region))
    positions = (
        regions["start"].to_numpy()[:, None] + spacing * np.arange(sites_per_region) + jitter
    )
    is_methylated = (rng.random(n_regions) < METHYLATED_REGION_FRACTION) & ~has_tss[selected]
    baseline = np.where(is_methylated, rng.beta(17, 3, n_regions), rng.beta(2, 18, n_regions))

    def sample_flips(count: int) -> np.ndarray:
        return rng.permutation(n_regions) < count

    lineage_flips = [sample_flips(flips[0]) for _ in range(max(lineages) + 1)]
    is_flipped = np.array([lineage_flips[lineage] ^ sample_flips(flips[1]) for lineage in lineages])
    return Methylomes(regions, positions, np.where(is_flipped, 1 - baseline, baseline))


def move_sites_to_cpgs(methylomes: Methylomes, sequence: Mapping[str, bytes]) -> Methylomes:
    """Move each region's sites to the first CpGs of `sequence` from the region's start."""
    regions, positions = methylomes.regions, methylomes.positions.copy()
    for chrom, rows in regions.groupby("chrom", observed=True).indices.items():
        bases = np.frombuffer(sequence[chrom], "S1")
        cpgs = np.flatnonzero((bases[:-1] == b"C") & (bases[1:] == b"G"))
        first = np.searchsorted(cpgs, regions["start"].to_numpy()[rows])
        positions[rows] = cpgs[first[:, None] + np.arange(positions.shape[1])]
    return replace(methylomes, positions=positions)


def simulate_cells(
    type_proportions: Sequence[float], n_cells: int, median_sites: int, seed: int
) -> pd.DataFrame:
    """Simulate each cell's type, depth and global methylation scale factor."""
    rng = np.random.default_rng(seed)
    types = rng.choice(
        len(type_proportions), n_cells, p=np.divide(type_proportions, sum(type_proportions))
    )
    columns = {
        "type": types,
        "planted": [f"type {cell_type + 1}" for cell_type in types],
        "depth": rng.lognormal(np.log(median_sites), 0.4, n_cells),
        "scale": rng.uniform(0.88, 1, n_cells),
    }
    return pd.DataFrame(columns, pd.Index([f"cell_{n:05}" for n in range(n_cells)], name="barcode"))


def simulate_demo_plate() -> pd.DataFrame:
    return simulate_cells([45, 35, 20], n_cells=96, median_sites=12_000, seed=12)


def write_cells(directory: Path, methylomes: Methylomes, cells: pd.DataFrame, seed: int) -> None:
    directory.mkdir(parents=True, exist_ok=True)

    def write_cell(row: int) -> None:
        table = _sample_calls(methylomes, cells.iloc[row], np.random.default_rng([seed, row]))
        with xopen(directory / f"{cells.index[row]}.cov.gz", "wb", 1, threads=0) as file:
            pyarrow.csv.write_csv(table, file, _TSV)

    list(map_ordered(write_cell, range(len(cells))))


def _sample_calls(methylomes: Methylomes, cell: pd.Series, rng: np.random.Generator) -> pa.Table:
    """Sample calls. Sites are covered independently; a site's reads agree except for errors."""
    n_sites, sites_per_region = methylomes.positions.size, methylomes.positions.shape[1]
    steps = rng.geometric(min(cell["depth"] / n_sites, 1), int(1.2 * cell["depth"]) + 100)
    site = steps.cumsum() - 1
    site = site[site < n_sites]
    region = site // sites_per_region
    state = rng.random(len(site)) < methylomes.levels[cell["type"], region] * cell["scale"]
    reads = rng.geometric(0.8, len(site))
    methylated = np.abs(state * reads - (rng.random(len(site)) < CALL_ERROR_RATE * reads))
    chrom, position = methylomes.regions["chrom"].cat, methylomes.positions.ravel()[site] + 1
    names = pa.array(list(chrom.categories)).take(chrom.codes.to_numpy()[region])
    columns = [names, position, position, 100 * methylated // reads, methylated, reads - methylated]
    return pa.table(columns, names=["chrom", "start", "end", "percent", "M", "U"])
