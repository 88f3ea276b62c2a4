"""Pairing of reads into fragments. Mates are matched by name, in any sort order."""

from collections import Counter

import numpy as np

from epiweave.io.alignments.records import CONTIG, FIVE_PRIME, FLAG, MAPQ, NAME, PAIRED, REVERSE
from epiweave.io.alignments.tn5_shift import Shift
from epiweave.io.limits import MAX_CONTIG_LENGTH
from epiweave.io.name_interning import FIBONACCI_MULTIPLIER
from epiweave.numerics.kernels import compile_kernel

_DROP_REASONS = [
    "low mapping quality",
    "mates that do not face each other",
    "no barcode",
    "mates with different barcodes",
    "no length",
]
_LOW_QUALITY, _NOT_FR_PAIR, _NO_BARCODE, _TWO_BARCODES, _NO_LENGTH = range(len(_DROP_REASONS))
# Columns of a pending read. A slot is empty if its flag is 0.
_NAME, _FLAG, _CONTIG, _FIVE_PRIME, _MAPQ, _BARCODE = range(6)


class MatePairer:
    """A hash table of the reads whose mate has not been read yet."""

    def __init__(self, min_mapq: int, shift: Shift) -> None:
        self._min_mapq, self._shift = min_mapq, shift
        self._slots = np.zeros((1 << 10, _BARCODE + 1), np.int64)
        self._n_pending = 0
        self._drop_counts = np.zeros(len(_DROP_REASONS), np.int64)

    def pair_reads(self, reads: np.ndarray, barcodes: np.ndarray) -> np.ndarray:
        """Return the contigs, starts, ends and barcodes of the fragments that `reads` complete.

        For a single-end read, end equals start.
        """
        while 2 * (self._n_pending + len(reads)) > len(self._slots):
            self._slots = _grow_table(self._slots)
        fragments, pending_change = _pair_reads(
            self._slots, reads, barcodes, self._min_mapq, self._drop_counts, *self._shift
        )
        self._n_pending += pending_change
        return fragments

    def count_dropped(self) -> Counter[str]:
        drop_counts = dict(zip(_DROP_REASONS, self._drop_counts.tolist(), strict=True))
        return Counter(drop_counts | {"reads without their mate": self._n_pending})


@compile_kernel
def _pair_reads(
    slots: np.ndarray,
    reads: np.ndarray,
    barcodes: np.ndarray,
    min_mapq: int,
    drop_counts: np.ndarray,
    forward_shift: int,
    reverse_shift: int,
) -> tuple[np.ndarray, int]:
    fragments = np.empty((4, len(reads)), np.int64)
    n_fragments = pending_change = 0
    for row in range(len(reads)):
        flag, contig, mapq = reads[row, FLAG], reads[row, CONTIG], reads[row, MAPQ]
        forward_position = reverse_position = reads[row, FIVE_PRIME]
        barcode = mate_barcode = np.int64(barcodes[row])
        is_fr_pair = True
        if flag & PAIRED:
            slot = _find_slot(slots, reads[row, NAME])
            if not slots[slot, _FLAG]:
                for column, value in enumerate(
                    (reads[row, NAME], flag, contig, forward_position, mapq, barcode)
                ):
                    slots[slot, column] = value
                pending_change += 1
                continue
            mate_position = slots[slot, _FIVE_PRIME]
            forward_position, reverse_position = (
                (mate_position, reverse_position)
                if flag & REVERSE
                else (forward_position, mate_position)
            )
            mapq, mate_barcode = min(mapq, slots[slot, _MAPQ]), slots[slot, _BARCODE]
            are_opposite_strands = (flag ^ slots[slot, _FLAG]) & REVERSE != 0
            is_fr_pair = are_opposite_strands and contig == slots[slot, _CONTIG]
            _delete_slot(slots, slot)
            pending_change -= 1
        start, end = max(forward_position + forward_shift, 0), reverse_position + reverse_shift
        if not flag & PAIRED:
            start = end = max(end - 1, 0) if flag & REVERSE else start
        if mapq < min_mapq:
            drop_counts[_LOW_QUALITY] += 1
        elif not is_fr_pair:
            drop_counts[_NOT_FR_PAIR] += 1
        elif max(barcode, mate_barcode) < 0:
            drop_counts[_NO_BARCODE] += 1
        elif barcode != mate_barcode and min(barcode, mate_barcode) >= 0:
            drop_counts[_TWO_BARCODES] += 1
        elif flag & PAIRED and end <= start:
            drop_counts[_NO_LENGTH] += 1
        else:
            overhang = max(start - MAX_CONTIG_LENGTH, 0)  # still beyond the end of any contig
            for column, value in enumerate(
                (contig, start - overhang, end - overhang, max(barcode, mate_barcode))
            ):
                fragments[column, n_fragments] = value
            n_fragments += 1
    return fragments[:, :n_fragments].copy(), pending_change


@compile_kernel
def _compute_home_slot(name_hash: int, mask: int) -> int:
    return ((name_hash * FIBONACCI_MULTIPLIER) >> 32) & mask


@compile_kernel
def _find_slot(slots: np.ndarray, name_hash: int) -> int:
    mask = len(slots) - 1
    slot = _compute_home_slot(name_hash, mask)
    while slots[slot, _FLAG] and slots[slot, _NAME] != name_hash:
        slot = (slot + 1) & mask
    return slot


@compile_kernel
def _delete_slot(slots: np.ndarray, slot: int) -> None:
    """Delete by backward shift, so that linear probing still finds the later entries."""
    mask = len(slots) - 1
    next_slot = (slot + 1) & mask
    while slots[next_slot, _FLAG]:
        if (next_slot - _compute_home_slot(slots[next_slot, _NAME], mask)) & mask >= (
            next_slot - slot
        ) & mask:
            for column in range(slots.shape[1]):
                slots[slot, column] = slots[next_slot, column]
            slot = next_slot
        next_slot = (next_slot + 1) & mask
    slots[slot, _FLAG] = 0


@compile_kernel
def _grow_table(slots: np.ndarray) -> np.ndarray:
    new_slots = np.zeros((2 * len(slots), slots.shape[1]), np.int64)
    for old_slot in range(len(slots)):
        if slots[old_slot, _FLAG]:
            slot = _find_slot(new_slots, slots[old_slot, _NAME])
            for column in range(slots.shape[1]):
                new_slots[slot, column] = slots[old_slot, column]
    return new_slots
