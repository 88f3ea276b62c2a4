"""Cell calling in one ATAC sample, from a fragment store or a count matrix."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ReadOnly, TypedDict

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.assays.atac.counting import build_window_blocks
from epiweave.assays.atac.fragments.store import FragmentStore
from epiweave.assays.atac.selection import select_doublet_features
from epiweave.assays.atac.signal import (
    compute_accessible_fractions,
    find_cell_depth_threshold,
    select_candidate_barcodes,
)
from epiweave.assays.atac.thresholds import build_atac_thresholds
from epiweave.genome.contigs import Contigs
from epiweave.genome.feature_space import FeatureSpace
from epiweave.genome.intervals import tile_genome
from epiweave.io.results.h5ad import read_rows
from epiweave.numerics.row_blocks import RowBlocks, select_rows
from epiweave.qc.cell_calling import apply_thresholds, initialise_status, is_kept, require_cells
from epiweave.qc.doublets import build_doublet_threshold, compute_doublet_scores
from epiweave.settings import AtacQcSettings

WINDOWS: FeatureSpace = {"kind": "windows", "size": 500}

# Returns the counts of the given barcodes.
type CountLoader = Callable[[pd.DataFrame], RowBlocks]


class AtacCallingSettings(TypedDict):
    sample: ReadOnly[str]
    qc: ReadOnly[AtacQcSettings]
    seed: ReadOnly[int]


def call_atac_cells(
    barcodes: pd.DataFrame,
    load_counts: CountLoader,
    features: pd.DataFrame,
    listed_path: Path | None,
    blacklist: pd.DataFrame | None,
    settings: AtacCallingSettings,
    *,
    is_matrix: bool,
) -> tuple[pd.DataFrame, list[dict[str, Any]]]:
    """Return `barcodes` with their status and QC metrics, and a record of each threshold."""
    qc, sample = settings["qc"], settings["sample"]
    depth_column = "n_counts" if is_matrix else "n_fragments"
    cells = initialise_status(barcodes, depth_column, listed_path)
    require_cells(cells, sample)
    if not is_matrix:
        candidates = select_candidate_barcodes(cells, qc["min_fragments"])
        fractions = compute_accessible_fractions(load_counts(candidates), WINDOWS)
        cells["accessible_fraction"] = pd.Series(fractions, candidates.index)
    threshold = find_cell_depth_threshold(cells[is_kept(cells)], depth_column)
    cells, records = apply_thresholds(
        cells, build_atac_thresholds(depth_column, threshold), qc, sample
    )

    space: FeatureSpace = {"kind": "matrix"} if is_matrix else WINDOWS
    counts = select_doublet_features(load_counts(cells[is_kept(cells)]), features, blacklist, space)
    scores = compute_doublet_scores(counts, np.random.default_rng(settings["seed"]))
    cells["doublet_score"] = pd.Series(scores, cells.index[is_kept(cells)])
    cells, doublet_records = apply_thresholds(
        cells, [build_doublet_threshold(qc["max_doublet_rate"])], qc, sample
    )
    return cells, records + doublet_records


def count_store_windows(path: Path, imported: AnnData, cells: pd.DataFrame) -> RowBlocks:
    contigs, size = Contigs.from_record(imported.uns["contigs"]), WINDOWS["size"]
    store = FragmentStore(path, contigs, cells)
    return build_window_blocks([store], contigs, size, "paired_insertion")


def tile_store_windows(imported: AnnData) -> pd.DataFrame:
    """Return the features of `count_store_windows`."""
    return tile_genome(Contigs.from_record(imported.uns["contigs"]), WINDOWS["size"])


def read_matrix_rows(path: Path, imported: AnnData, cells: pd.DataFrame) -> RowBlocks:
    return select_rows(read_rows(path), imported.obs_names.get_indexer(cells.index))
