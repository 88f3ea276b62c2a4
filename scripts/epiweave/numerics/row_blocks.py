"""A lazy CSR matrix whose row blocks are loaded on each pass, to bound memory use."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_matrix

from epiweave.numerics.parallel import map_ordered

BLOCK_ENTRIES = 1 << 22

BlockLoader = Callable[[], csr_matrix]


@dataclass(frozen=True)
class RowBlocks:
    """`blocks` is a non-empty sequence of (row count, loader function) pairs."""

    blocks: Sequence[tuple[int, BlockLoader]]
    width: int

    @classmethod
    def from_matrix(cls, matrix: csr_matrix | RowBlocks) -> RowBlocks:
        if isinstance(matrix, RowBlocks):
            return matrix
        spans = split_row_spans(matrix.indptr)
        return cls(
            [(s.stop - s.start, partial(_slice_rows, matrix, s)) for s in spans], matrix.shape[1]
        )

    @property
    def shape(self) -> tuple[int, int]:
        return sum(row_count for row_count, _ in self.blocks), self.width

    def __iter__(self) -> Iterator[csr_matrix]:
        return self.iterate_results(lambda block: block)

    def iterate_results[Result](self, function: Callable[[csr_matrix], Result]) -> Iterator[Result]:
        return map_ordered(lambda block: function(block[1]()), self.blocks)

    def __getitem__(self, rows: np.ndarray) -> RowBlocks:
        """Select `rows`, which must be ascending. Blocks with no selected row are skipped."""
        starts = np.cumsum([0] + [row_count for row_count, _ in self.blocks])
        rows_by_block = np.split(rows, np.searchsorted(rows, starts[1:-1]))
        selected_blocks = [
            (
                len(block_rows),
                load_block
                if len(block_rows) == row_count
                else partial(_load_rows, load_block, block_rows - start),
            )
            for (row_count, load_block), start, block_rows in zip(
                self.blocks, starts, rows_by_block, strict=False
            )
        ]
        return RowBlocks(
            [block for block in selected_blocks if block[0]] or selected_blocks[:1], self.width
        )

    def map(
        self, transform: Callable[[csr_matrix], csr_matrix], width: int | None = None
    ) -> RowBlocks:
        mapped_blocks = [
            (row_count, partial(_load_transformed, load_block, transform))
            for row_count, load_block in self.blocks
        ]
        return RowBlocks(mapped_blocks, self.width if width is None else width)

    def load(self) -> csr_matrix:
        return stack_rows(self)


def select_rows(matrix: RowBlocks, rows: np.ndarray) -> RowBlocks:
    """Select `rows` in any order. Ascending rows are streamed; others are loaded first."""
    sorted_rows, order = np.unique(rows, return_inverse=True)
    selected = matrix[sorted_rows]
    return (
        selected
        if np.array_equal(sorted_rows, rows)
        else RowBlocks.from_matrix(selected.load()[order])
    )


def split_row_spans(indptr: np.ndarray) -> list[slice]:
    """Split a CSR `indptr` into row slices of about `BLOCK_ENTRIES` stored values."""
    boundaries = np.flatnonzero(np.diff(indptr[:-1] // BLOCK_ENTRIES)) + 1
    return [slice(*ends) for ends in pairwise([0, *boundaries.tolist(), len(indptr) - 1])]


def stack_rows(blocks: Iterable[csr_matrix]) -> csr_matrix:
    """Stack `blocks` vertically, resizing the arrays in place to avoid a second copy."""
    values, columns, lengths = np.empty(0, bool), np.empty(0, np.int32), []
    for block in blocks:
        values = extend_array(values, block.data)
        columns = extend_array(columns, block.indices.astype(np.int32, copy=False))
        lengths.append(np.diff(block.indptr))
    indptr = np.concatenate([[0], *lengths]).cumsum()
    return csr_matrix((values, columns, indptr), shape=(len(indptr) - 1, block.shape[1]))


def extend_array(array: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Append `values` to `array`, in place unless they need a wider dtype.

    The caller must not use `array` afterwards.
    """
    array = array.astype(np.promote_types(array.dtype, values.dtype), copy=False)
    array.resize(len(array) + len(values), refcheck=False)
    array[len(array) - len(values) :] = values
    return array


def _slice_rows(matrix: csr_matrix, rows: slice) -> csr_matrix:
    indptr = matrix.indptr[rows.start : rows.stop + 1]
    entries = slice(indptr[0], indptr[-1])
    arrays = (matrix.data[entries], matrix.indices[entries], indptr - indptr[0])
    return csr_matrix(arrays, (len(indptr) - 1, matrix.shape[1]))


def _load_rows(load_block: BlockLoader, rows: np.ndarray) -> csr_matrix:
    return load_block()[rows]


def _load_transformed(
    load_block: BlockLoader, transform: Callable[[csr_matrix], csr_matrix]
) -> csr_matrix:
    return transform(load_block())
