"""Regions around genes. A gene table has coordinates and `strand`, and is indexed by name."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from epiweave.genome.contigs import Contigs
from epiweave.genome.intervals import (
    CONTIG_STRIDE,
    QUERY_BLOCK_SIZE,
    build_ranges,
    has_coordinates,
    map_to_sparse_axis,
)
from epiweave.numerics.parallel import split_into_blocks

# No mammalian gene is this long, but some annotations merge distant gene copies into one row.
MAX_GENE_LENGTH = 3_000_000
TRUNCATED_GENE_LENGTH = 100_000


def compute_tss_positions(genes: pd.DataFrame) -> np.ndarray:
    return np.where(genes["strand"] == "-", genes["end"] - 1, genes["start"])


def build_tss_windows(
    genes: pd.DataFrame, upstream: int, downstream: int | pd.Series
) -> pd.DataFrame:
    """Return intervals from `upstream` bases before each TSS to `downstream` bases from it."""
    tss, is_reverse = compute_tss_positions(genes), genes["strand"] == "-"
    return genes.assign(
        start=np.maximum(np.where(is_reverse, tss + 1 - downstream, tss - upstream), 0),
        end=np.where(is_reverse, tss + 1 + upstream, tss + downstream),
    )


def build_gene_bodies(genes: pd.DataFrame, upstream: int) -> pd.DataFrame:
    lengths = genes["end"] - genes["start"]
    return build_tss_windows(
        genes, upstream, lengths.mask(lengths > MAX_GENE_LENGTH, TRUNCATED_GENE_LENGTH)
    )


def find_nearest_genes(features: pd.DataFrame, genes: pd.DataFrame | None) -> pd.DataFrame:
    """Find the gene with the nearest TSS on each feature's contig; the distance is 0 inside.

    A stranded feature is a gene or a promoter, and is its own nearest gene.
    """
    names = np.full(len(features), "", dtype=object)
    distances = np.full(len(features), np.nan)
    if "strand" in features:
        names[:], distances[:] = features.index, 0
    elif genes is not None and has_coordinates(features):
        gene_names = genes.index.to_numpy()
        for rows, gene_rows, gaps in _iter_nearest_tss(features, genes):
            names[rows], distances[rows] = gene_names[gene_rows], gaps
    columns = {"nearest_gene": pd.Categorical(names), "gene_distance": distances}
    return pd.DataFrame(columns, index=features.index)


def _iter_nearest_tss(
    features: pd.DataFrame, genes: pd.DataFrame
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield feature rows, gene rows and distances, for features on a contig with a gene.

    The search starts at each feature's midpoint, so that the most central of several TSSs inside
    it is chosen. Coordinates are doubled to keep the midpoints integer.
    """
    contigs = Contigs.from_intervals(features, genes)
    starts, ends = map_to_sparse_axis(features, contigs)
    gene_sites, _ = map_to_sparse_axis(build_tss_windows(genes, 0, 1), contigs)
    sites, gene_rows = np.unique(gene_sites, return_index=True)
    site_ranges = build_ranges(2 * sites, 2 * sites + 1)
    query_rows = np.flatnonzero(np.isin(starts // CONTIG_STRIDE, sites // CONTIG_STRIDE))
    for block in split_into_blocks(len(query_rows), QUERY_BLOCK_SIZE):
        midpoints = starts[query_rows[block]] + ends[query_rows[block]] - 1
        pairs = build_ranges(midpoints, midpoints + 1).nearest(site_ranges).df
        rows, nearest = query_rows[block][pairs["row"]], pairs["row_b"].to_numpy()
        gaps = np.maximum(starts[rows] - sites[nearest], sites[nearest] - ends[rows] + 1)
        yield rows, gene_rows[nearest], gaps.clip(0)
