"""QC thresholds and cell calling for RNA."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from epiweave.assays.rna.ambient import MAX_AMBIENT_FDR, compare_with_ambient
from epiweave.assays.rna.size_factors import compute_batch_factors
from epiweave.errors import InputError, suggest_choice
from epiweave.qc.cell_calling import NON_CELL_STATUSES, Threshold, apply_thresholds, is_kept
from epiweave.qc.depth_model import find_depth_threshold
from epiweave.qc.thresholds import compute_mad, compute_upper_threshold
from epiweave.settings import RnaQcSettings

TOO_FEW_COUNTS, AMBIENT = "too few counts", "ambient RNA"
# Nuclei have almost no mitochondrial counts, so a small fraction would otherwise be an outlier.
MIN_FRACTION_THRESHOLD = 0.1

ThresholdRecords = list[dict[str, Any]]


def call_rna_cells(
    cells: pd.DataFrame,
    counts: csr_matrix | None,
    set_names: Sequence[str],
    qc: RnaQcSettings,
    sample: str,
) -> tuple[pd.DataFrame, ThresholdRecords]:
    """Remove background barcodes, then MAD outliers, then cells that fail other thresholds.

    `counts` has the leading rows of `cells`, or is None if the values are not counts.
    """
    cells, calling_records = _remove_background(cells, counts, qc, sample)
    mad_records: ThresholdRecords = []
    if qc["outlier_mads"]:
        cells = _add_log_totals(cells)
        outliers = _build_outlier_thresholds(cells[is_kept(cells)], set_names, qc["outlier_mads"])
        automatic = dict.fromkeys((threshold.setting for threshold in outliers), "auto")
        cells, mad_records = apply_thresholds(cells, outliers, {**qc, **automatic}, sample)
    fraction_settings = {
        f"max_fractions.{name}": value for name, value in qc["max_fractions"].items()
    }
    cells, qc_records = apply_thresholds(
        cells, _build_qc_thresholds(set_names, qc), {**qc, **fraction_settings}, sample
    )
    return cells, calling_records + mad_records + qc_records


def _remove_background(
    cells: pd.DataFrame, counts: csr_matrix | None, qc: RnaQcSettings, sample: str
) -> tuple[pd.DataFrame, ThresholdRecords]:
    """Remove empty droplets. A numeric `min_counts` disables the ambient RNA test."""
    by_depth = Threshold("min_counts", "n_counts", find_depth_threshold, TOO_FEW_COUNTS)
    rows = np.flatnonzero(is_kept(cells))
    is_automatic = (
        qc["filter_cells"] and qc["min_counts"] == "auto" and qc["max_ambient_fdr"] is not None
    )
    if counts is None or not is_automatic or not len(rows):
        return apply_thresholds(cells, [by_depth], qc, sample)
    if (test := compare_with_ambient(counts, rows)) is None:
        return apply_thresholds(cells, [by_depth], qc, sample)
    thresholds = [
        replace(by_depth, estimate=lambda _: test.min_depth),
        Threshold("max_ambient_fdr", "ambient_fdr", lambda _: MAX_AMBIENT_FDR, AMBIENT),
    ]
    fdr = pd.Series(test.fdr, cells.index[rows])
    return apply_thresholds(cells.assign(ambient_fdr=fdr), thresholds, qc, sample)


def is_called_cell(barcodes: pd.DataFrame) -> np.ndarray:
    """Return a mask of the barcodes called as cells, whether or not they pass QC."""
    return ~barcodes["status"].isin([*NON_CELL_STATUSES, TOO_FEW_COUNTS, AMBIENT]).to_numpy()


def _build_qc_thresholds(set_names: Sequence[str], qc: RnaQcSettings) -> list[Threshold]:
    for name in qc["max_fractions"].keys() - set(set_names):
        cause = f"no control set {name!r}"
        raise InputError("Setting rna.qc.max_fractions", cause, suggest_choice(name, set_names))
    fraction_settings = [("max_mito_fraction", "mito"), ("max_ribo_fraction", "ribo")]
    fraction_settings += [(f"max_fractions.{name}", name) for name in qc["max_fractions"]]
    return [
        Threshold("max_counts", "n_counts", compute_upper_threshold, "too many counts"),
        Threshold("min_genes", "n_features", find_depth_threshold, "too few genes"),
        *(
            Threshold(key, f"{name}_fraction", _compute_max_fraction, f"high {name} fraction")
            for key, name in fraction_settings
        ),
    ]


def _compute_max_fraction(fractions: np.ndarray) -> float:
    return max(compute_upper_threshold(fractions), MIN_FRACTION_THRESHOLD)


def _add_log_totals(cells: pd.DataFrame) -> pd.DataFrame:
    """Add log10 totals, scaled to a common depth across Cell Ranger aggr libraries.

    The barcode suffix identifies the library.
    """
    totals = cells[is_kept(cells)].filter(["n_counts", "n_endogenous"])
    if totals.empty:
        return cells
    library = totals.index.to_series().str.extract(r"^[ACGT]+-(\d+)$")[0].fillna("")
    scaled = totals.clip(lower=1).div(compute_batch_factors(totals["n_counts"], library), axis=0)
    return cells.assign(**scaled.map(np.log10).rename(columns=lambda name: f"log_{name[2:]}"))


def _build_outlier_thresholds(
    called: pd.DataFrame, set_names: Sequence[str], n_mads: float
) -> list[Threshold]:
    """Build ascend's MAD thresholds (Senabouth 2019), all computed on the cells in `called`."""
    tails = [
        ("min_by_mad", "log_counts", "low outlier in counts"),
        ("max_by_mad", "log_counts", "high outlier in counts"),
        ("min_by_mad", "log_endogenous", "low outlier in non-control counts"),
        ("min_by_mad", "n_features", "low outlier in genes"),
        *(
            ("max_by_mad", f"{name}_fraction", f"high outlier in {name} fraction")
            for name in set_names
        ),
    ]
    return [
        Threshold(
            side,
            metric,
            _build_mad_estimator(called[metric], n_mads if side == "max_by_mad" else -n_mads),
            reason,
        )
        for side, metric, reason in tails
        if metric in called
    ]


def _build_mad_estimator(values: pd.Series, n_mads: float) -> Callable[[np.ndarray], float]:
    """Return a function that gives `median + n_mads * MAD`, or NaN if the MAD is zero."""
    return lambda _: float(values.median() + n_mads * (compute_mad(values.to_numpy()) or np.nan))
