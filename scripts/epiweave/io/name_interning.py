"""Interning of names from a byte stream, without a Python object per record."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from epiweave.errors import InputError
from epiweave.io.limits import MAX_NAME_BYTES, require_within_limit
from epiweave.numerics.kernels import compile_kernel

FNV_BASIS, FNV_PRIME = -3750763034362895579, 1099511628211
FIBONACCI_MULTIPLIER = -7046029254386353131  # 2**64 divided by the golden ratio


@dataclass
class NameTable:
    """Indexes up to `max_count` names in order of first occurrence, appending them to `names`.

    Names are compared by 64-bit hash: among a million names, the probability of a collision is 1 in
    37 million.
    """

    names: list[str]
    source: Path
    kind: str
    max_count: int
    decode: Callable[[bytes], str] = bytes.decode

    def __post_init__(self) -> None:
        self._slots = np.full((1 << 10, 2), -1, np.int64)

    def index_names(self, text: bytes, spans: np.ndarray) -> np.ndarray:
        """Return the index of each name.

        Each row of `spans` has a name's hash, and its start and end offsets in `text`.
        """
        indices = np.empty(len(spans), np.int32)
        self._slots, new_rows = _look_up_hashes(self._slots, len(self.names), spans[:, 0], indices)
        new_spans = spans[new_rows, 1:]
        require_within_limit(
            len(self.names) + len(new_spans), self.max_count, self.kind, self.source
        )
        require_within_limit(
            np.diff(new_spans).max(initial=0), MAX_NAME_BYTES, "bytes in a name", self.source
        )
        try:
            self.names.extend(self.decode(text[start:end]) for start, end in new_spans.tolist())
        except UnicodeDecodeError as error:
            cause = f"{error.object!r}, one of its {self.kind}, is not UTF-8 text"
            raise InputError(self.source, cause, "Save it as UTF-8") from error
        return indices


@compile_kernel
def _look_up_hashes(
    slots: np.ndarray, n_names: int, digests: np.ndarray, indices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    new_rows = np.empty(len(digests), np.int64)
    n_new = row = 0
    while row < len(digests):
        if 2 * (n_names + n_new) >= len(slots):
            slots = _grow_table(slots)
        while row < len(digests) and 2 * (n_names + n_new) < len(slots):
            slot = _find_slot(slots, digests[row])
            if slots[slot, 1] < 0:
                slots[slot, 0], slots[slot, 1] = digests[row], n_names + n_new
                new_rows[n_new] = row
                n_new += 1
            indices[row] = slots[slot, 1]
            row += 1
    return slots, new_rows[:n_new]


@compile_kernel
def _find_slot(slots: np.ndarray, digest: int) -> int:
    mask = len(slots) - 1
    slot = ((digest * FIBONACCI_MULTIPLIER) >> 32) & mask
    while slots[slot, 1] >= 0 and slots[slot, 0] != digest:
        slot = (slot + 1) & mask
    return slot


@compile_kernel
def _grow_table(slots: np.ndarray) -> np.ndarray:
    new_slots = np.full((2 * len(slots), 2), -1, np.int64)
    for old_slot in range(len(slots)):
        if slots[old_slot, 1] >= 0:
            slot = _find_slot(new_slots, slots[old_slot, 0])
            new_slots[slot, 0], new_slots[slot, 1] = slots[old_slot, 0], slots[old_slot, 1]
    return new_slots
