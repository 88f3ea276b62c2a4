"""Reading of Matrix Market files.

SciPy's reader is not used: it parses `1e+05` under an integer header, or `1,5`, as 1, and it
crashes if the last line ends in a space.
"""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
from scipy.sparse import csr_matrix, tril, triu

from epiweave.errors import InputError
from epiweave.io.text import build_truncation_error, iter_line_chunks
from epiweave.numerics.kernels import compile_kernel
from epiweave.numerics.parallel import map_ordered
from epiweave.numerics.row_blocks import extend_array
from epiweave.numerics.sparse import cast_to_compact_dtype

_HEADER = re.compile(
    rb"(?i)%%?MatrixMarket\s+matrix\s+(coordinate|array)\s+"
    rb"(integer|unsigned-integer|real|double|pattern)\s+(general|symmetric)\b.*\n(?:%.*\n|\s)*+"
    rb"(\d{1,10})[ \t]+(\d{1,10})(?:[ \t]+(\d{1,18}))?[ \t\r]*(?:\n|\Z)"
)


class MtxHeader(NamedTuple):
    """A parsed header. `columns` names an entry's fields; `end` is the first entry's offset."""

    shape: tuple[int, int]
    n_entries: int
    columns: list[str]
    is_symmetric: bool
    end: int


def read_mtx_header(path: Path) -> MtxHeader:
    text = next(iter_line_chunks(path), b"")
    if match := _HEADER.match(text):
        layout, value_type, symmetry = (word.lower() for word in match.groups()[:3])
        shape, is_symmetric = (int(match[4]), int(match[5])), symmetry == b"symmetric"
        if layout == b"array" and not (match[6] or is_symmetric or value_type == b"pattern"):
            return MtxHeader(shape, shape[0] * shape[1], ["value"], False, match.end())
        if layout == b"coordinate" and match[6] and (shape[0] == shape[1] or not is_symmetric):
            columns = ["row", "column", "value"][: 2 if value_type == b"pattern" else 3]
            return MtxHeader(shape, int(match[6]), columns, is_symmetric, match.end())
    cause = f"invalid or unsupported Matrix Market header: {text[:80].decode(errors='replace')!r}"
    raise InputError(path, cause, "Start the file with a %%MatrixMarket line and a size line")


def read_mtx(path: Path, header: MtxHeader, *, transposed: bool) -> csr_matrix:
    """Read the entries as CSR. Allocation follows the data, not the header's entry count."""
    entries = [np.empty(0, np.uint16) for _ in header.columns]
    for column_arrays in map_ordered(
        partial(_parse_entries, header), _iter_entry_chunks(path, header)
    ):
        entries = list(map(extend_array, entries, column_arrays, strict=True))
    if len(entries[0]) != header.n_entries:
        raise build_truncation_error(
            path, f"expected {header.n_entries:,} entries, got {len(entries[0]):,}"
        )
    if len(entries) == 1:
        table = entries[0].reshape(header.shape, order="F")
        return csr_matrix(table.T if transposed else table)
    rows, columns = entries[1::-1] if transposed else entries[:2]
    values = entries[2] if entries[2:] else np.ones(len(rows), np.uint16)
    shape = header.shape[::-1] if transposed else header.shape
    indptr = _group_by_row(rows, columns, values, shape[0])
    matrix = csr_matrix((values, columns, indptr), shape)
    if header.is_symmetric:
        return matrix.astype(np.float32) + (tril(matrix, -1) + triu(matrix, 1)).T
    return matrix


def _parse_entries(header: MtxHeader, text: bytes) -> list[np.ndarray]:
    """Parse one array per column of `header.columns`, with 0-based row and column indices."""
    table = _parse_table(text, header.columns)
    sizes, column_arrays = dict(zip(("row", "column"), header.shape, strict=True)), []
    for name in header.columns:
        numbers = table[name].to_numpy()
        if (
            name in sizes
            and (out_of_range := numbers[(numbers < 1) | (numbers > sizes[name])]).size
        ):
            raise ValueError(f"{name} index {out_of_range[0]} is outside 1 to {sizes[name]}")
        column_arrays.append(numbers - 1 if name in sizes else cast_to_compact_dtype(numbers))
    return column_arrays


def _iter_entry_chunks(path: Path, header: MtxHeader) -> Iterator[bytes]:
    for chunk_index, text in enumerate(iter_line_chunks(path)):
        if (body := text if chunk_index else text[header.end :]) and not body.isspace():
            yield body


def _parse_table(text: bytes, columns: list[str]) -> pa.Table:
    types = {"row": pa.int32(), "column": pa.int32(), "value": pa.float32()}
    options = (
        pyarrow.csv.ReadOptions(column_names=columns, use_threads=False),
        pyarrow.csv.ParseOptions(delimiter=" ", quote_char=False),
        pyarrow.csv.ConvertOptions(column_types=types, null_values=[]),
    )
    try:
        return pyarrow.csv.read_csv(pa.BufferReader(text), *options)
    except pa.ArrowInvalid:  # the format allows any whitespace between fields
        normalised_text = b"\n".join(b" ".join(line.split()) for line in text.splitlines())
        return pyarrow.csv.read_csv(pa.BufferReader(normalised_text), *options)


@compile_kernel
def _group_by_row(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, n_rows: int
) -> np.ndarray:
    """Counting-sort the entries by row in place, and return indptr. SciPy would copy them."""
    indptr = np.zeros(n_rows + 1, np.int64)
    for row in rows:
        indptr[row + 1] += 1
    indptr = np.cumsum(indptr)
    next_slot, n_placed = indptr[:-1].copy(), 0
    while n_placed < len(rows):
        # Each swap moves one entry to its row. The displaced entry is deferred to the next pass, so
        # that consecutive swaps have no dependent memory loads.
        for row in range(n_rows):
            for source in range(next_slot[row], indptr[row + 1]):
                target = next_slot[rows[source]]
                next_slot[rows[source]] += 1
                rows[source], rows[target] = rows[target], rows[source]
                columns[source], columns[target] = columns[target], columns[source]
                values[source], values[target] = values[target], values[source]
                n_placed += 1
    return indptr
