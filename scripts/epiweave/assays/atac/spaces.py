"""Count matrices over feature spaces, from fragment stores or precomputed matrices."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from epiweave.assays.atac.counting import build_window_blocks, count_features
from epiweave.assays.atac.fragments.store import FragmentStore
from epiweave.genome.contigs import Contigs
from epiweave.genome.feature_space import FeatureSpace
from epiweave.genome.intervals import (
    find_overlapping_pairs,
    has_coordinates,
    name_by_position,
    tile_genome,
)
from epiweave.io.spaces import read_feature_space
from epiweave.numerics.row_blocks import RowBlocks
from epiweave.numerics.sparse import build_column_selector, cast_counts, compute_marginal_sums
from epiweave.qc.cell_calling import list_sample_records
from epiweave.qc.features.feature_lists import select_shared_features

# Above this fragment count few windows are empty, so the pass that finds them is skipped.
MAX_FRAGMENTS_FOR_PRUNING = 25_000_000


def open_fragment_stores(cells: AnnData, paths: Sequence[Path]) -> list[FragmentStore]:
    """Open one store per sample, restricted to that sample's rows of `cells`, in order."""
    samples = list_sample_records(cells)
    rows = cells.obs[["first_fragment", "n_fragments"]]
    return [
        FragmentStore(
            path,
            Contigs.from_record(sample["contigs"]),
            rows[cells.obs["sample"] == sample["name"]],
        )
        for path, sample in zip(paths, samples, strict=True)
    ]


def merge_store_contigs(stores: Sequence[FragmentStore]) -> Contigs:
    first_contigs = stores[0].contigs
    if all(list(store.contigs.items()) == list(first_contigs.items()) for store in stores):
        return first_contigs
    return Contigs.from_extents(item for store in stores for item in store.contigs.items())


def count_windows(
    stores: Sequence[FragmentStore], window_size: int, rule: str
) -> tuple[RowBlocks, pd.DataFrame]:
    """Count fragments in windows. Empty windows are dropped if the total depth is low."""
    contigs = merge_store_contigs(stores)
    counts, windows = (
        build_window_blocks(stores, contigs, window_size, rule),
        tile_genome(contigs, window_size),
    )
    if sum(store.cells["n_fragments"].sum() for store in stores) > MAX_FRAGMENTS_FOR_PRUNING:
        return counts, windows
    non_empty = np.flatnonzero(compute_marginal_sums(counts, 0)[1])
    return counts.map(build_column_selector(non_empty, len(windows)), len(non_empty)), windows.iloc[
        non_empty
    ]


def sum_overlapping_features(data: AnnData, features: pd.DataFrame) -> csr_matrix:
    """Sum the columns of `data` that overlap each of `features`."""
    source_indices, target_indices = find_overlapping_pairs(data.var, features)
    weights = csr_matrix(
        (np.ones(len(source_indices), np.uint32), (source_indices, target_indices)),
        (data.n_vars, len(features)),
    )
    summed = data.X @ weights
    summed.sort_indices()
    return cast_counts(summed)


def count_store_space(
    cells: pd.DataFrame,
    stores: Sequence[FragmentStore],
    space: FeatureSpace,
    intervals: Sequence[Path],
    method: str,
) -> tuple[csr_matrix | RowBlocks, pd.DataFrame, pd.DataFrame]:
    """Return X, `obs` and `var`. `intervals` has the file that defines `space`, if one does."""
    if space["kind"] == "windows":
        rows, windows = count_windows(stores, space["size"], method)
        return rows, cells, name_by_position(windows)
    features = read_feature_space(space, intervals[0], merge_store_contigs(stores))
    counts, overlapping = count_features(stores, features, method)
    frip = {"frip": overlapping / cells["n_fragments"]} if space["kind"] == "peaks" else {}
    return counts, cells.assign(**frip), features


def count_matrix_space(
    counts: csr_matrix, features: pd.DataFrame, space: FeatureSpace, intervals: Sequence[Path]
) -> tuple[csr_matrix, pd.DataFrame]:
    """Return X and `var` of `space`, from the samples' stacked matrices."""
    if space["kind"] == "matrix":
        return counts, features
    if not has_coordinates(features):
        return counts[:, :0], features.iloc[:0]
    genes = read_feature_space(space, intervals[0], Contigs.from_intervals(features))
    shared = select_shared_features(AnnData(counts, var=features))
    return sum_overlapping_features(shared, genes), genes
