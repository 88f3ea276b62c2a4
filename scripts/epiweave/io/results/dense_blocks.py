"""Dense result matrices, written and read in blocks of cells to bound memory."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import h5py
import numpy as np

from epiweave.numerics.parallel import split_into_blocks

SCORE_BLOCK_SIZE = 4_096


def add_scores(path: Path, keys: list[str], score_blocks: Iterable[tuple[np.ndarray, ...]]) -> None:
    """Add dense matrices under `keys` (`X` or `layers/NAME`) to a result being written.

    Each item of `score_blocks` has the next rows of every matrix.
    """
    with h5py.File(path, "r+", locking=False) as file:
        shape = [len(file[axis][file[axis].attrs["_index"]]) for axis in ("obs", "var")]
        matrices = [file.create_dataset(key, shape, np.float32) for key in keys]
        for matrix in matrices:
            matrix.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
        start = 0
        for block in score_blocks:
            for matrix, rows in zip(matrices, block, strict=True):
                matrix[start : start + len(rows)] = rows
            start += len(rows)


def read_scores(path: Path) -> Iterator[np.ndarray]:
    with h5py.File(path, "r", locking=False) as file:
        for rows in split_into_blocks(len(file["X"]), SCORE_BLOCK_SIZE):
            yield file["X"][rows]
