"""Simulation of fragments that reproduce a real run's per-barcode depth and TSS fraction."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv
from scipy.stats import gaussian_kde

from epiweave.genome.contigs import Contigs
from epiweave.genome.genes import build_tss_windows

TSS_SD = 250
MAX_FRAGMENT_LENGTH = 400
BLOCK_SIZE = 2_000_000


def write_table_fragments(
    table: pd.DataFrame, genes: pd.DataFrame, contigs: Contigs, path: Path, seed: int = 0
) -> None:
    """Write fragments for Cell Ranger's `barcode`, `passed_filters` and `TSS_fragments` columns.

    TSS fragments are normally distributed around a TSS. The others are uniform over the genome.
    """
    rng = np.random.default_rng(seed)
    sites = contigs.map_to_axis(build_tss_windows(genes, 0, 1))[0]
    sites = sites[sites >= 0]
    options = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    with open(path, "wb") as file:
        for _, block in table.groupby(table["passed_filters"].cumsum() // BLOCK_SIZE):
            csv.write_csv(_simulate_block(block, sites, contigs, rng), file, options)


def _simulate_block(
    table: pd.DataFrame, sites: np.ndarray, contigs: Contigs, rng: np.random.Generator
) -> pa.Table:
    depths = table["passed_filters"].to_numpy()
    rows = np.repeat(np.arange(len(table)), depths)
    ranks = np.arange(len(rows)) - (depths.cumsum() - depths)[rows]
    at_tss = rng.choice(sites, len(rows)) + rng.normal(0, TSS_SD, len(rows)).astype(int)
    uniform = rng.integers(contigs.offsets[-1], size=len(rows))
    positions = np.where(ranks < table["TSS_fragments"].to_numpy()[rows], at_tss, uniform)
    indices = np.searchsorted(contigs.offsets[1:-1], positions, "right")
    starts = np.clip(
        positions - contigs.offsets[indices], 0, contigs.lengths[indices] - MAX_FRAGMENT_LENGTH
    )
    return pa.table(
        {
            "chrom": pa.array(list(contigs.names)).take(indices),
            "start": starts,
            "end": starts + rng.integers(30, MAX_FRAGMENT_LENGTH, len(rows)),
            "barcode": pa.array(table["barcode"].tolist()).take(rows),
        }
    )


def select_expected_cells(table: pd.DataFrame) -> pd.Series:
    """Mark barcodes above a third of the cells' modal depth that have a normal TSS fraction.

    The mode is that of log depth above 1,000 fragments. A normal fraction is at least two thirds
    of the median of those barcodes.
    """
    depths = table["passed_filters"]
    fractions, is_deep = table["TSS_fragments"] / depths, depths >= 1_000
    is_normal = fractions >= 2 / 3 * fractions[is_deep].median()
    logs = np.log10(depths[is_deep & is_normal])
    grid = np.linspace(logs.min(), logs.max(), 200)
    mode = 10 ** grid[gaussian_kde(logs)(grid).argmax()]
    return is_normal & (depths > mode / 3)
