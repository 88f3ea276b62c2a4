"""Cell calling for one sample, with the reason for each rejected barcode."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ReadOnly, TypedDict, cast

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.errors import InputError
from epiweave.io.results.provenance import add_provenance_step
from epiweave.io.tables import read_barcodes
from epiweave.qc.barcodes import build_no_match_error, match_barcodes

log = logging.getLogger(__name__)

KEPT = "kept"
NON_CELL_STATUSES = EMPTY, NOT_LISTED, ABSENT = "empty", "not listed", "not in the data"
_COUNTING_KEYS = ["name", "order", "contigs", "n_chunks"]
MIN_EMBEDDING_SIZE = 5


class SampleStepSettings(TypedDict):
    sample: ReadOnly[str]


@dataclass(frozen=True)
class Threshold:
    """A QC threshold: its `min_*` or `max_*` setting, its metric and its `auto` estimator.

    `estimate_in_plate` replaces `estimate` for cells that are known to share a plate.
    """

    setting: str
    metric: str
    estimate: Callable[[np.ndarray], float]
    failure_status: str
    estimate_in_plate: Callable[[np.ndarray], float] | None = None

    def estimate_for_plate(self, values: np.ndarray, plates: np.ndarray, plate: int) -> float:
        """Estimate from one plate's `values`, or from all if `plate` is -1, which is unknown."""
        if plate < 0:
            return self.estimate(values)
        return (self.estimate_in_plate or self.estimate)(values[plates == plate])


def initialise_status(
    cells: pd.DataFrame, depth_column: str, listed_path: Path | None
) -> pd.DataFrame:
    """Add a `status` column.

    A barcode that is in `listed_path` but not in the data gets a row.
    """
    cells = cells.assign(
        status=pd.Series(KEPT, cells.index, object).mask(cells[depth_column] == 0, EMPTY)
    )
    if listed_path is None:
        return cells
    listed_barcodes = pd.Index(read_barcodes(listed_path))
    rows = match_barcodes(listed_barcodes, cells.index, listed_path)
    if (rows < 0).all():
        raise build_no_match_error(
            listed_barcodes, cells.sort_values(depth_column, ascending=False).index, listed_path
        )
    cells.loc[~cells.index.isin(cells.index[rows[rows >= 0]]), "status"] = NOT_LISTED
    zero_counts = dict.fromkeys(cells.select_dtypes("integer"), 0)
    absent = pd.DataFrame({**zero_counts, "status": ABSENT}, index=listed_barcodes[rows < 0])
    return pd.concat([cells, absent]) if len(absent) else cells


def apply_thresholds(
    cells: pd.DataFrame,
    thresholds: Sequence[Threshold],
    settings: Mapping[str, object],
    sample: str,
    plates: np.ndarray | None = None,
) -> tuple[pd.DataFrame, list[dict[str, Any]]]:
    """Apply `thresholds` in order, estimating each from the cells that passed so far.

    With `plates`, an integer code per cell, automatic thresholds are estimated per plate. Return
    the cells with their new status, and a record of each threshold for the report.
    """
    require_cells(cells, sample)
    status, records = cells["status"].copy(), []
    for threshold in (threshold for threshold in thresholds if threshold.metric in cells):
        values, is_passing = cells[threshold.metric].to_numpy(), (status == KEPT).to_numpy()
        configured = settings[threshold.setting] if settings["filter_cells"] else None
        groups = plates if plates is not None and configured == "auto" else np.full(len(cells), -1)
        is_usable = is_passing & np.isfinite(values)
        for group in np.unique(groups[is_passing]):
            in_group = is_passing & (groups == group)
            finite_values = values[in_group & is_usable]
            effective = configured if len(finite_values) else None
            is_automatic = effective == "auto"
            value = (
                np.nan
                if effective is None
                else threshold.estimate_for_plate(values[is_usable], groups[is_usable], group)
                if is_automatic
                else cast(float, effective)
            )
            is_failing = values < value if threshold.setting.startswith("min_") else values > value
            status[in_group & is_failing] = threshold.failure_status
            log.info(
                "%s = %.4g drops %d barcodes", threshold.setting, value, is_failing[in_group].sum()
            )
            record = {
                "setting": threshold.setting,
                "metric": threshold.metric,
                "reason": threshold.failure_status,
            }
            records.append(record | {"value": float(value), "automatic": is_automatic})
        if not (status == KEPT).any():
            cause = f"no cell passes {threshold.setting} = {value:g}"
            cause += f"; {threshold.metric} ranges from "
            cause += f"{finite_values.min():g} to {finite_values.max():g}"
            raise InputError(
                f"Sample {sample!r}", cause, "Relax it in the settings or sample sheet"
            )
    return cells.assign(status=status), records


def require_cells(cells: pd.DataFrame, sample: str) -> None:
    if not is_kept(cells).any():
        counts = "; ".join(f"{n:,} {reason}" for reason, n in count_dropped_barcodes(cells).items())
        hint = "Check its `path` and `barcodes` in the sample sheet"
        raise InputError(f"Sample {sample!r}", f"no barcode is a cell ({counts})", hint)


def is_kept(cells: pd.DataFrame) -> np.ndarray:
    return (cells["status"] == KEPT).to_numpy()


def select_kept_cells(barcodes: AnnData) -> AnnData:
    """Return the kept cells, with each sample's record reduced to `_COUNTING_KEYS`.

    Full records would cost every later step about 0.1 s per sample.
    """
    samples = {
        key: {name: record[name] for name in _COUNTING_KEYS if name in record}
        for key, record in barcodes.uns["samples"].items()
    }
    return AnnData(obs=barcodes.obs[is_kept(barcodes.obs)], uns=barcodes.uns | {"samples": samples})


def list_sample_records(data: AnnData) -> list[Mapping[str, Any]]:
    return sorted(data.uns["samples"].values(), key=lambda sample: sample["order"])


def count_dropped_barcodes(cells: pd.DataFrame) -> dict[str, int]:
    counts = cells["status"][~is_kept(cells)].astype(str).value_counts()
    return {f"barcodes: {reason}": count for reason, count in counts.items()}


def build_sample_record(
    import_record: Mapping[str, Any],
    threshold_records: list[dict[str, Any]],
    settings: SampleStepSettings,
) -> dict[str, Any]:
    """Build one sample's `uns` entry from its import record and the applied thresholds."""
    record = add_provenance_step(import_record, "call_cells", settings)
    return record | {"name": settings["sample"], "limits": pd.DataFrame(threshold_records)}


def require_embeddable_shape(
    n_cells: int, n_features: int, source: Path, removed: Mapping[str, int]
) -> None:
    if min(n_cells, n_features) < MIN_EMBEDDING_SIZE:
        reasons = "; ".join(f"{count:,} {reason}" for reason, count in removed.items() if count)
        cause = f"{n_cells} cells and {n_features} features remain (removed: {reasons or 'none'})"
        hint = (
            f"At least {MIN_EMBEDDING_SIZE} of each are required: relax the qc or filter settings"
        )
        raise InputError(source, cause, hint)
