"""Cell selection by `trajectory.root`, `trajectory.terminal_states` and `trajectory.keep`."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from epiweave.errors import InputError, format_examples, suggest_choice
from epiweave.qc.barcodes import match_barcodes
from epiweave.qc.metadata.cell_table import has_value
from epiweave.qc.metadata.columns import find_column
from epiweave.trajectory.settings import CellSelector, is_cluster_selector


def select_cells(cells: pd.DataFrame, selector: CellSelector, setting: str) -> np.ndarray:
    """Return a mask of the cell named by `cell`, or of all cells whose `column` has `value`."""
    if "cell" in selector:
        return _match_cell_name(cells, selector["cell"], f"Setting {setting}.cell")
    return _match_column_value(cells, selector["column"], selector["value"], setting)


def select_trajectory_cells(
    cells: pd.DataFrame, keep: Mapping[str, Sequence[object]]
) -> np.ndarray:
    is_selected = np.ones(len(cells), bool)
    for name, values in keep.items():
        is_selected &= np.any(
            [_match_column_value(cells, name, v, "trajectory.keep") for v in values], axis=0
        )
    return is_selected


def find_assays_with_root(cells: Mapping[str, pd.DataFrame], root: CellSelector) -> list[str]:
    """Return the assays that contain `root`, given each assay's `obs` before clustering.

    Raise InputError if none does.
    """
    if is_cluster_selector(root):
        return list(cells)
    errors = dict(_iterate_root_errors(cells, root))
    if len(errors) == len(cells):
        raise next(iter(errors.values()))
    return [assay for assay in cells if assay not in errors]


def _iterate_root_errors(
    cells: Mapping[str, pd.DataFrame], root: CellSelector
) -> Iterator[tuple[str, InputError]]:
    for assay, assay_cells in cells.items():
        try:
            select_cells(assay_cells, root, "trajectory.root")
        except InputError as error:
            yield assay, error


def _match_column_value(cells: pd.DataFrame, name: str, value: object, setting: str) -> np.ndarray:
    column = cells[find_column(name, cells.columns, setting)]
    members = has_value(column, [value])
    if not members.any():
        members = column.astype(str).str.lower() == str(value).lower()
    if not members.any():
        cause = f"no retained cell has {name} {str(value)!r}"
        hint = suggest_choice(str(value), map(str, column.dropna().unique()))
        raise InputError(f"Setting {setting}", cause, hint)
    return members.to_numpy()


def _match_cell_name(cells: pd.DataFrame, name: str, source: str) -> np.ndarray:
    if name in cells.index:
        return cells.index == name
    barcodes = pd.Index(cells["barcode"].astype(str))
    unique_barcodes = barcodes.unique()
    rows = match_barcodes(pd.Index([name]), unique_barcodes, source)
    members = barcodes.isin(unique_barcodes[rows[rows >= 0]])
    if members.sum() != 1:
        cause = f"barcode {name!r} matches {members.sum() or 'none'} of the retained cells"
        candidates = cells.index[members] if members.any() else cells.index
        raise InputError(
            source, cause, f"Specify one cell, such as {format_examples(candidates, 2)}"
        )
    return members
