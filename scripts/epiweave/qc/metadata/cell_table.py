"""Concatenation of samples into one cell table, with user-supplied metadata."""

import logging
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from epiweave.errors import InputError, format_examples
from epiweave.io.numbers import parse_numbers
from epiweave.io.tables import read_table
from epiweave.qc.barcodes import build_no_match_error, match_barcodes
from epiweave.qc.cell_calling import KEPT, is_kept
from epiweave.qc.metadata.column_values import SourceColumn, normalise_label, parse_column
from epiweave.qc.metadata.columns import BOOLEAN_WORDS, find_column, to_obs_name

log = logging.getLogger(__name__)


def join_samples(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Concatenate the samples' tables, indexed by `sample:barcode`."""
    cells = pd.concat(tables.values())
    sample = np.repeat(np.arange(len(tables)), [len(table) for table in tables.values()])
    cells.insert(0, "sample", pd.Categorical.from_codes(sample, list(tables)))
    cells.insert(1, "barcode", cells.index)
    cells.index = pd.Index(cells["sample"].astype(str) + ":" + cells["barcode"].astype(str))
    if cells.index.has_duplicates:
        repeated = format_examples(cells.index[cells.index.duplicated()])
        cause = f"duplicate cell names across samples: {repeated}"
        raise InputError("The sample sheet", cause, "Remove the colon from the sample name")
    return cells


def parse_sheet_columns(
    cells: pd.DataFrame,
    rows: Sequence[Mapping[str, str]],
    decimal_mark: str,
    reserved: Collection[str],
) -> dict[str, SourceColumn]:
    """Expand sample sheet metadata to cells. `rows` follows the categories of `cells["sample"]`."""
    locations = [f"the sample sheet, sample {name!r}" for name in cells["sample"].cat.categories]
    sheet = _rename_columns(pd.DataFrame(list(rows)), reserved, "The sample sheet")
    sample_rows = cells["sample"].cat.codes.to_numpy()
    return {
        name: parse_column(values, decimal_mark, locations.__getitem__).select_rows(sample_rows)
        for name, values in sheet.items()
    }


def read_cell_columns(
    cells: pd.DataFrame, path: Path, reserved: Collection[str]
) -> dict[str, SourceColumn]:
    """Read the `cells` table. Its `sample` is part of the key if it names the sheet's samples."""
    table = read_table(path, ["barcode"], ["sample"])
    metadata = pd.DataFrame(table.columns, table.lines, dtype=str)
    metadata = metadata[metadata["barcode"] != ""].drop_duplicates()
    if metadata.empty:
        raise InputError(path, "no row has a barcode", "Add a row for each cell, below the header")
    by_sample = (
        "sample" in metadata and metadata["sample"].isin(cells["sample"].cat.categories).any()
    )
    keys = ["sample", "barcode"] if by_sample else ["barcode"]
    if (is_duplicate := metadata.duplicated(keys)).any():
        cause = (
            f"conflicting rows for barcodes {format_examples(metadata['barcode'][is_duplicate])}"
        )
        hint = f"Keep one row per cell, or add a sample column ({_format_sample_names(cells)})"
        raise InputError(path, cause, hint)
    source_rows = _match_metadata_rows(cells, metadata, by_sample, path)
    _require_one_cell_per_row(source_rows[is_kept(cells)], metadata, cells, path)
    decimal_mark, lines = table.decimal_mark, metadata.index.to_numpy()

    def get_location(row: int) -> str:
        return f"{path}, line {lines[row]}"

    return {
        name: parse_column(values, decimal_mark, get_location).select_rows(source_rows)
        for name, values in _rename_columns(metadata.drop(columns=keys), reserved, path).items()
    }


def _match_metadata_rows(
    cells: pd.DataFrame, metadata: pd.DataFrame, by_sample: bool, path: Path
) -> np.ndarray:
    """Return each cell's row in `metadata`, or -1.

    Each sample is matched on `barcode` or `paired_barcode`, whichever matches more cells.
    """
    source_rows = np.full(len(cells), -1)
    for sample, cell_rows in cells.groupby("sample", observed=True).indices.items():
        candidate_rows = (
            np.flatnonzero(metadata["sample"] == sample) if by_sample else np.arange(len(metadata))
        )
        listed_barcodes = pd.Index(metadata["barcode"].iloc[candidate_rows])
        barcode_columns = cells.filter(["barcode", "paired_barcode"]).iloc[cell_rows].items()
        matches = (
            match_barcodes(listed_barcodes, pd.Index(barcodes), path)
            for _, barcodes in barcode_columns
        )
        rows = max(matches, key=lambda match: int((match >= 0).sum()))
        source_rows[cell_rows[rows[rows >= 0]]] = candidate_rows[rows >= 0]
    return source_rows


def _rename_columns(table: pd.DataFrame, reserved: Collection[str], source: object) -> pd.DataFrame:
    names = pd.Index([to_obs_name(name, reserved) for name in table])
    if (is_repeated := names.duplicated(keep=False)).any():
        cause = f"columns {format_examples(table.columns[is_repeated])} map to the same obs name"
        raise InputError(source, cause, "Rename one of the columns")
    return table.set_axis(names, axis=1)


def _require_one_cell_per_row(
    rows: np.ndarray, metadata: pd.DataFrame, cells: pd.DataFrame, path: Path
) -> None:
    match_counts = np.bincount(rows[rows >= 0], minlength=len(metadata))
    log.info("%s describes %d of %d cells", path, match_counts.sum(), len(rows))
    if not match_counts.any():
        raise build_no_match_error(
            pd.Index(metadata["barcode"]), pd.Index(cells["barcode"][is_kept(cells)]), path
        )
    if (match_counts > 1).any():
        cause = (
            f"{format_examples(metadata['barcode'][match_counts > 1])} "
            "are cells of more than one sample"
        )
        hint = f"Add a sample column, with the sample sheet's names ({_format_sample_names(cells)})"
        raise InputError(path, cause, hint)


def _format_sample_names(cells: pd.DataFrame) -> str:
    return format_examples(cells["sample"].cat.categories)


def filter_cells_by_metadata(
    cells: pd.DataFrame, allowed_values: Mapping[str, Sequence[object]], setting: str
) -> pd.DataFrame:
    status = cells["status"].astype(object)
    for name, values in allowed_values.items():
        column = cells[find_column(name, cells.columns, setting)]
        _require_exact_label(column, values, setting)
        status = status.mask((status == KEPT) & ~has_value(column, values), f"excluded by {name}")
        if not (status == KEPT).any():
            cause = f"no cell has {name} {format_examples(values)}"
            raise InputError(
                f"Setting {setting}", cause, f"Use {format_examples(column.dropna().unique(), 10)}"
            )
    return cells.assign(status=status)


def has_value(column: pd.Series, values: Sequence[object]) -> pd.Series:
    """Compare setting values with a numeric column as numbers, and with any other as labels."""
    if column.dtype.kind in "iuf":
        numbers = parse_numbers(list(map(str, values)), ".")
        return column.isin([number for number in numbers if number is not None])
    labels = {str(label) for label in column.dropna().unique()}
    matches = [label for value in values for label in _match_labels(value, labels)]
    return column.astype(str).isin(matches) & column.notna()


def _match_labels(value: object, labels: set[str]) -> set[str]:
    """Return the labels equal to `value`. Failing that, 1 matches `1.0` and `yes` any true."""
    text = str(value)
    exact = labels & {text, normalise_label(text)}
    if exact and not isinstance(value, bool):
        return exact
    if (boolean := BOOLEAN_WORDS.get(text.lower())) is not None:
        return {label for label in labels if BOOLEAN_WORDS.get(label.lower()) is boolean}
    return labels & {f"{text}.0"} if text.isdigit() else set()


def _require_exact_label(column: pd.Series, values: Sequence[object], setting: str) -> None:
    """Reject a value such as 0.5, which would silently exclude the label `0.50`."""
    labels = list(map(str, column.dropna().unique()))
    by_number = dict(zip(parse_numbers(labels, "."), labels, strict=True))
    for value, number in zip(values, parse_numbers(list(map(str, values)), "."), strict=True):
        if number is not None and number in by_number and not has_value(column, [value]).any():
            cause = f"column {column.name!r} has the label {by_number[number]!r}, not {value}"
            raise InputError(f"Setting {setting}", cause, "Use the column's exact label")
