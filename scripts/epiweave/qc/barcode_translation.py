"""Barcode translation between paired assays of the same cells."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from epiweave.errors import InputError, format_examples
from epiweave.io.text import open_text
from epiweave.qc.barcodes import build_no_match_error, match_barcodes

log = logging.getLogger(__name__)

_SEPARATOR = re.compile(r"\s*[\t,;|]\s*")


def add_paired_barcodes(cells: pd.DataFrame, tables: Mapping[str, Path]) -> pd.DataFrame:
    """Add `paired_barcode` and index the cells by it. `barcode` keeps the input's value."""
    if not tables:
        return cells
    paired = cells["barcode"].to_numpy(object, copy=True)
    for sample, path in tables.items():
        in_sample = (cells["sample"] == sample).to_numpy()
        paired[in_sample] = translate_barcodes(pd.Index(paired[in_sample]), path)
    names = pd.Index(cells["sample"].astype(str).to_numpy(object) + ":" + paired)
    return cells.assign(paired_barcode=paired).set_axis(names)


def translate_barcodes(barcodes: pd.Index, path: Path) -> np.ndarray:
    """Translate from the table column that matches more of `barcodes` to the other column."""
    table = _read_pairs(path)
    matches = [match_barcodes(pd.Index(table[side]), barcodes, path) for side in (0, 1)]
    source_column = int(np.argmax([(rows >= 0).sum() for rows in matches]))
    rows, table = (
        matches[source_column][matches[source_column] >= 0],
        table[matches[source_column] >= 0],
    )
    if table.empty:
        raise build_no_match_error(pd.Index(_read_pairs(path).to_numpy().ravel()), barcodes, path)
    for _, column in table.items():
        if column.duplicated().any():
            cause = f"conflicting rows for barcodes {format_examples(column[column.duplicated()])}"
            raise InputError(path, cause, "Keep one row per cell")
    log.info("%s translates %d of %d barcodes", path, len(rows), len(barcodes))
    # Whitelists lack the -1 suffix that Cell Ranger appends to the barcodes of both assays.
    suffixes = [
        barcode[len(listed_barcode) :]
        for barcode, listed_barcode in zip(barcodes[rows], table[source_column], strict=True)
    ]
    result = (barcodes + " (untranslated)").to_numpy(object, copy=True)
    result[rows] = [
        name if re.search(r"-\d+$", name) else name + suffix
        for name, suffix in zip(table[1 - source_column], suffixes, strict=True)
    ]
    return result


def _read_pairs(path: Path) -> pd.DataFrame:
    """Read the two-column rows. Header and title rows match no barcode, so they can remain."""
    with open_text(path) as file:
        lines = [line.replace('"', "").strip("\r\n\t ,;|") for line in file]
    rows = (_SEPARATOR.split(line) if _SEPARATOR.search(line) else line.split() for line in lines)
    pairs = pd.DataFrame([row for row in rows if len(row) == 2], dtype=object)
    if pairs.empty:
        cause = (
            f"no row has two columns; the first line is {format_examples(filter(None, lines), 1)}"
        )
        raise InputError(path, cause, "Write one row per cell, with its barcode in each assay")
    return pairs.drop_duplicates()
