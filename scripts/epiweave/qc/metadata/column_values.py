"""Parsing of untyped metadata columns, and merging them across sources."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from epiweave.errors import InputError
from epiweave.io.numbers import MISSING_VALUES, format_number, parse_numbers


@dataclass(frozen=True)
class SourceColumn:
    """`codes` has each cell's row in `levels`, or -1 for a missing value.

    `levels` has each distinct value's `text`, its `number` or NaN, and its source `location`.
    `is_binary` marks values that a file stored as numbers, so that `text` is not the user's.
    """

    codes: np.ndarray
    levels: pd.DataFrame
    is_binary: bool = False

    def get_values(self, field: str) -> np.ndarray:
        """Return a field of `levels` for each cell, with NaN for a missing value."""
        return np.append(self.levels[field].to_numpy(), np.nan)[self.codes]

    def select_rows(self, rows: np.ndarray) -> SourceColumn:
        """Select `rows`. An index of -1 gives a missing value."""
        return SourceColumn(np.append(self.codes, -1)[rows], self.levels, self.is_binary)


def normalise_label(value: object) -> str:
    """Unify the Unicode encodings of accents and spaces."""
    return unicodedata.normalize("NFC", str(value)).replace("\N{NO-BREAK SPACE}", " ")


def parse_column(
    values: pd.Series, decimal_mark: str, get_location: Callable[[int], str]
) -> SourceColumn:
    """Factorize `values`. `get_location` maps a row index to its source, for error messages."""
    is_binary = values.dtype.kind in "iuf"
    codes, distinct = pd.factorize(values if is_binary else values.mask(_is_missing(values)))
    texts = [
        format_number(value) if isinstance(value, float) else normalise_label(value)
        for value in distinct.tolist()
    ]
    first_rows = np.flatnonzero((codes >= 0) & ~pd.Index(codes).duplicated())
    levels = {
        "text": pd.Series(texts, dtype=object),
        "number": np.array(distinct if is_binary else parse_numbers(texts, decimal_mark), float),
        "location": pd.Series(list(map(get_location, first_rows.tolist())), dtype=object),
    }
    return SourceColumn(codes, pd.DataFrame(levels), is_binary)


def merge_columns(
    first: SourceColumn, second: SourceColumn, name: str, is_number: bool, is_kept: pd.Series
) -> SourceColumn:
    """Fill the missing values of `first` from `second`. They must agree on every kept cell.

    Other barcodes are not compared: a table row can match an empty droplet of another sample.
    """
    compare_numbers = is_number or first.is_binary or second.is_binary
    second = _normalise_export_formats(second, first)
    is_conflict = (first.codes >= 0) & (second.codes >= 0) & is_kept.to_numpy()
    is_conflict &= first.get_values("text") != second.get_values("text")
    if compare_numbers:
        is_conflict &= ~_are_equal(first.get_values("number"), second.get_values("number"))
    if is_conflict.any():
        row = int(is_conflict.argmax())
        old, new = (column.levels.iloc[column.codes[row]] for column in (first, second))
        cause = (
            f"column {name!r} conflicts in {is_conflict.sum():,} cells: {is_kept.index[row]} has "
            f"{new['text']!r} here and {old['text']!r} in {old['location']}"
        )
        raise InputError(new["location"], cause, "Correct the values, or rename one of the columns")
    is_filled = (first.codes < 0) & (second.codes >= 0)
    used_levels, filled_codes = np.unique(second.codes[is_filled], return_inverse=True)
    codes = first.codes.copy()
    codes[is_filled] = len(first.levels) + filled_codes
    levels = pd.concat([first.levels, second.levels.iloc[used_levels]], ignore_index=True)
    return SourceColumn(codes, levels, first.is_binary)


def _is_missing(values: pd.Series) -> pd.Series:
    return values.isin(MISSING_VALUES)


def _normalise_export_formats(column: SourceColumn, reference: SourceColumn) -> SourceColumn:
    """Adopt the format in `reference` of equal values: `1`/`1.0`, `0,5`/`0.5`, `TRUE`/`True`."""
    texts, reference_texts = column.levels["text"], reference.levels["text"]
    keys = texts.map(_get_export_key)
    reference_formats = keys.map({_get_export_key(text): text for text in reference_texts})
    is_adopted = (
        reference_formats.notna() & ~texts.isin(reference_texts) & ~keys.duplicated(keep=False)
    )
    levels = column.levels.assign(text=texts.mask(is_adopted, reference_formats))
    return SourceColumn(column.codes, levels, column.is_binary)


def _get_export_key(text: str) -> str:
    if text.lower() in ("true", "false"):
        return text.lower()
    return re.sub(r"^(-?\d+),(\d+)$", r"\1.\2", text).removesuffix(".0")


def _are_equal(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Compare non-integers at float32 precision, at which h5ad files often store them."""
    return (first == second) | ((first % 1 != 0) & np.isclose(first, second, rtol=1e-6, atol=0))
