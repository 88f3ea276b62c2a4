"""MACS3 peak calling per cell group, merged into one fixed-width peak set."""

import logging
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from epiweave.assays.atac.fragments.store import FragmentStore, split_stores_by_cluster
from epiweave.assays.atac.macs import call_enriched_regions, find_summits
from epiweave.assays.atac.spaces import merge_store_contigs
from epiweave.genome.contigs import Contigs
from epiweave.genome.intervals import mark_overlapping, name_by_position
from epiweave.numerics.kernels import compile_kernel
from epiweave.numerics.parallel import map_forked
from epiweave.settings import AtacPeaksSettings

log = logging.getLogger(__name__)

SUMMIT_MERGE_DISTANCE = 100


def call_peaks(
    stores: Sequence[FragmentStore],
    clusters: pd.Series | None,
    blacklist: pd.DataFrame | None,
    settings: AtacPeaksSettings,
    seed: int,
) -> pd.DataFrame:
    """Return the merged peaks in genome order, each with its `score`.

    Peaks are called per cluster and in all cells pooled: weak shared peaks are significant only in
    the pool.
    """
    groups = [stores]
    if clusters is not None and clusters.nunique() > 1:
        groups += split_stores_by_cluster(stores, clusters).values()
    contigs = merge_store_contigs(stores)
    group_summits = map_forked(partial(_call_group_summits, contigs, settings, seed), groups)
    summits = pd.concat(
        [table.assign(called_in=group) for group, table in enumerate(group_summits)]
    )
    return merge_summits(summits, contigs, blacklist, settings["width"])


def merge_summits(
    summits: pd.DataFrame, contigs: Contigs, blacklist: pd.DataFrame | None, width: int
) -> pd.DataFrame:
    """Keep each summit whose peak overlaps no higher-ranked peak.

    Summits are ranked by score quantile within their group, so that large groups do not dominate.
    """
    summits = _centre_summits(summits)
    contig, position = contigs.map_from_axis(summits["summit"].to_numpy())
    start = position - width // 2
    peaks = contigs.build_intervals(contig, start, start + width)
    peaks = peaks.assign(**{column: summits[column].to_numpy() for column in summits})
    peaks = peaks[(start >= 0) & (start + width <= contigs.lengths[contig])]
    if blacklist is not None and len(peaks):
        peaks = peaks[~mark_overlapping(peaks, blacklist)]
    quantile = peaks.groupby("called_in")["score"].rank(pct=True).to_numpy()
    order = np.lexsort((-peaks["score"].to_numpy(), -quantile))
    peaks = peaks[_select_non_overlapping(peaks["summit"].to_numpy(), order, width)]
    return name_by_position(peaks.drop(columns="summit"))


def _centre_summits(summits: pd.DataFrame) -> pd.DataFrame:
    """Move each summit to the score-weighted mean of nearby summits of all groups, and sort."""
    summits = summits.sort_values("summit", kind="stable")
    centres = _compute_local_means(summits["summit"].to_numpy(), summits["score"].to_numpy())
    return summits.assign(summit=centres).sort_values("summit", kind="stable")


def _call_group_summits(
    contigs: Contigs, settings: AtacPeaksSettings, seed: int, stores: Sequence[FragmentStore]
) -> pd.DataFrame:
    insertions = _read_sorted_insertions(
        _subsample_cells(stores, settings["max_fragments"], seed), contigs
    )
    regions = call_enriched_regions(
        insertions,
        contigs,
        q_value=settings["q_value"],
        local_background=settings["local_background"],
    )
    log.info("%d regions from %d insertions", len(regions), len(insertions))
    return find_summits(regions, insertions)


def _read_sorted_insertions(stores: Sequence[FragmentStore], contigs: Contigs) -> np.ndarray:
    insertions, insertion_count = np.empty(2 * _get_fragment_counts(stores).sum(), np.int64), 0
    for block in (
        _read_remapped_insertions(contigs, block)
        for store in stores
        for block in store.iterate_blocks()
    ):
        insertions[insertion_count : insertion_count + len(block)] = block
        insertion_count += len(block)
    insertions[:insertion_count].sort()
    return insertions[:insertion_count]


def _get_fragment_counts(stores: Sequence[FragmentStore]) -> np.ndarray:
    return np.concatenate([store.cells["n_fragments"].to_numpy() for store in stores])


def _subsample_cells(
    stores: Sequence[FragmentStore], max_fragments: int, seed: int
) -> list[FragmentStore]:
    """Sample cells at random until their fragments total at least `max_fragments`."""
    depths = _get_fragment_counts(stores)
    order = np.random.default_rng(seed).permutation(len(depths))
    is_sampled = np.empty(len(depths), bool)
    is_sampled[order] = np.cumsum(depths[order]) - depths[order] < max_fragments
    store_masks = np.split(is_sampled, np.cumsum([len(store.cells) for store in stores])[:-1])
    return [store.select_cells(rows) for store, rows in zip(stores, store_masks, strict=True)]


def _read_remapped_insertions(contigs: Contigs, store: FragmentStore) -> np.ndarray:
    """Read a store's insertions on the genome axis of `contigs`.

    The store's axis can differ from it if `genome.sizes` is not set.
    """
    insertions = store.read_insertions()
    if np.array_equal(store.contigs.offsets, contigs.offsets):
        return insertions
    contig, position = store.contigs.map_from_axis(insertions)
    return contigs.offsets[contigs.find_indices(store.contigs.names)][contig] + position


@compile_kernel
def _compute_local_means(summits: np.ndarray, weights: np.ndarray) -> np.ndarray:
    means, first = np.empty_like(summits), 0
    for index in range(len(summits)):
        while summits[first] < summits[index] - SUMMIT_MERGE_DISTANCE:
            first += 1
        neighbour, weighted_offset, total_weight = first, 0.0, 0.0
        while (
            neighbour < len(summits)
            and summits[neighbour] <= summits[index] + SUMMIT_MERGE_DISTANCE
        ):
            weighted_offset += weights[neighbour] * (summits[neighbour] - summits[index])
            total_weight += weights[neighbour]
            neighbour += 1
        means[index] = summits[index] + round(weighted_offset / total_weight)
    return means


@compile_kernel
def _select_non_overlapping(summits: np.ndarray, order: np.ndarray, width: int) -> np.ndarray:
    is_kept, is_overlapped = np.zeros(len(summits), np.bool_), np.zeros(len(summits), np.bool_)
    for index in order:
        if not is_overlapped[index]:
            is_kept[index] = True
            for step in (-1, 1):
                neighbour = index
                while (
                    0 <= neighbour < len(summits)
                    and abs(summits[neighbour] - summits[index]) < width
                ):
                    is_overlapped[neighbour] = True
                    neighbour += step
    return is_kept
