"""Reading of a dense text matrix, converted to sparse block by block."""

import csv
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from epiweave.errors import InputError, format_examples
from epiweave.io.limits import MAX_MATRIX_LINE_BYTES
from epiweave.io.text import open_text
from epiweave.numerics.row_blocks import stack_rows
from epiweave.numerics.sparse import cast_to_compact_dtype

_BLOCK_VALUES = 1 << 24
_LINES_SNIFFED, _BYTES_SNIFFED = 200, 1 << 26
_AMBIGUOUS_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


class DenseTable(NamedTuple):
    """A matrix with its names. `corner` is the header of the row names, which R omits."""

    values: csr_matrix
    corner: str
    rows: pd.Index
    columns: pd.Index


def read_dense(path: Path) -> DenseTable:
    rows: list[str] = []

    def sparsify_block(block: pd.DataFrame) -> csr_matrix:
        block = block.dropna(how="all").fillna({0: ""})
        rows.extend(block.pop(0))
        return csr_matrix(cast_to_compact_dtype(_to_numeric_array(block, path)))

    separator, decimal = _detect_delimiters(path)
    with open_text(path, MAX_MATRIX_LINE_BYTES) as file:
        lines = csv.reader(
            (line for line in file if not line.startswith("# ")), delimiter=separator
        )
        # Skip title lines, which have at most one non-empty field.
        header = next((fields for fields in lines if sum(map(bool, fields)) > 1), [""])
        blocks = pd.read_csv(
            file,
            sep=separator,
            header=None,
            dtype={0: object},
            keep_default_na=False,
            na_values=[""],
            decimal=decimal,
            low_memory=False,
            chunksize=_BLOCK_VALUES // (len(header) + 1) + 1,
        )
        values = stack_rows(map(sparsify_block, blocks))
    n_corners = len(header) - values.shape[1]
    if n_corners not in (0, 1):
        cause = f"the header has {len(header)} names but the rows have {values.shape[1]} values"
        raise InputError(
            path, cause, "Provide one header row, and a name in each row's first field"
        )
    return DenseTable(values, header[0] * n_corners, pd.Index(rows), pd.Index(header[n_corners:]))


def _detect_delimiters(path: Path) -> tuple[str, str]:
    """Infer the field separator and the decimal mark from the first lines."""
    with open_text(path, MAX_MATRIX_LINE_BYTES) as file:
        head = "".join(file.readlines(_BYTES_SNIFFED)[:_LINES_SNIFFED])
    separator = next((mark for mark in "\t;," if head.count(mark) > head.count("\n") / 2), " ")
    numbers_with_mark = [] if separator == "," else re.findall(rf"{separator}(\d+[.,]\d+)", head)
    integer_match = re.search(rf"{separator}[1-9]\d*[{separator}\n]", head)
    if (
        numbers_with_mark
        and integer_match
        and all(map(_AMBIGUOUS_THOUSANDS.fullmatch, numbers_with_mark))
    ):
        cause = f"{format_examples(numbers_with_mark)} could be thousands or decimals"
        raise InputError(path, cause, "Save the table without thousands separators")
    return separator, "," if any("," in number for number in numbers_with_mark) else "."


def _to_numeric_array(block: pd.DataFrame, path: Path) -> np.ndarray:
    if not (text_columns := block.select_dtypes(exclude="number")).empty:
        column = text_columns.iloc[:, 0]
        non_numeric_values = column[pd.to_numeric(column, errors="coerce").isna()]
        cause = (
            f"column {text_columns.columns[0] + 1} contains text, "
            f"such as {format_examples(non_numeric_values)}"
        )
        raise InputError(path, cause, "Provide one column of names; all others must be numeric")
    return block.to_numpy(np.float32)
