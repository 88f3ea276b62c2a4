"""Cell calling and doublet detection in one RNA sample."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ReadOnly, TypedDict

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.assays.rna.controls import add_control_fractions
from epiweave.assays.rna.selection import select_variable_counts
from epiweave.assays.rna.thresholds import ThresholdRecords, call_rna_cells
from epiweave.assays.values import has_counts
from epiweave.qc.cell_calling import apply_thresholds, initialise_status, is_kept
from epiweave.qc.doublets import build_doublet_threshold, compute_doublet_scores
from epiweave.settings import RnaQcSettings


class RnaCallingSettings(TypedDict):
    sample: ReadOnly[str]
    qc: ReadOnly[RnaQcSettings]
    controls: ReadOnly[Mapping[str, Sequence[str]]]
    seed: ReadOnly[int]


def call_singlet_cells(
    data: AnnData, listed_path: Path | None, settings: RnaCallingSettings
) -> tuple[pd.DataFrame, ThresholdRecords]:
    """Return the barcodes with their status and QC metrics, and a record of each threshold."""
    qc, sample, controls = settings["qc"], settings["sample"], settings["controls"]
    cells = initialise_status(add_control_fractions(data, controls), "n_features", listed_path)
    raw_counts = data.X if has_counts(data) else None
    cells, records = call_rna_cells(cells, raw_counts, list(controls), qc, sample)
    if raw_counts is not None:  # simulated doublets require additive raw counts
        kept_barcodes = cells.index[is_kept(cells)]
        counts = select_variable_counts(data.X[data.obs_names.get_indexer(kept_barcodes)])
        scores = compute_doublet_scores(counts, np.random.default_rng(settings["seed"]))
        cells["doublet_score"] = pd.Series(scores, kept_barcodes)
    cells, doublet_records = apply_thresholds(
        cells, [build_doublet_threshold(qc["max_doublet_rate"])], qc, sample
    )
    return cells, records + doublet_records
