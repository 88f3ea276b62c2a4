"""The interface that all fragment readers implement."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from epiweave.errors import InputError, format_examples
from epiweave.io.limits import REPEAT_CHECK_MIN_FRAGMENTS

LENGTH_BITS = 13
MAX_FRAGMENT_LENGTH = (1 << LENGTH_BITS) - 1


class FragmentBatch(NamedTuple):
    """Tn5-shifted fragments. One with end equal to start is a single insertion."""

    contig: np.ndarray
    start: np.ndarray
    end: np.ndarray
    barcode: np.ndarray
    copies: np.ndarray


@dataclass
class FragmentSource(ABC):
    """A stream of fragment batches, which index `contigs` and `barcodes`.

    Both lists grow as batches are read.
    """

    path: Path
    contigs: list[str] = field(default_factory=list)
    barcodes: list[str] = field(default_factory=list)
    declared_lengths: dict[str, int] = field(default_factory=dict)
    dropped: Counter[str] = field(default_factory=Counter)

    @abstractmethod
    def iter_batches(self) -> Iterator[FragmentBatch]: ...

    def require_repeated_barcodes(self, n_fragments: int) -> None:
        """Reject nearly unique barcodes long before their count reaches MAX_BARCODES.

        Even MAX_BARCODES barcodes of equal depth would repeat in 1% of a million fragments.
        """
        if n_fragments > REPEAT_CHECK_MIN_FRAGMENTS and len(self.barcodes) > 0.99 * n_fragments:
            cause = (
                f"its first {n_fragments:,} fragments have {len(self.barcodes):,} barcodes, "
                f"such as {format_examples(self.barcodes, 2)}"
            )
            hint = "Provide cell barcodes, not peak names, read names or UMIs"
            raise InputError(self.path, cause, hint)

    def filter_by_length(self, batch: FragmentBatch, min_length: int) -> FragmentBatch:
        length = batch.end - batch.start
        drop_masks = {
            "no length": length < min_length,
            f"longer than {MAX_FRAGMENT_LENGTH} bp": length > MAX_FRAGMENT_LENGTH,
        }
        is_dropped = np.logical_or(*drop_masks.values())
        if not is_dropped.any():
            return batch
        self.dropped += Counter({reason: int(mask.sum()) for reason, mask in drop_masks.items()})
        return FragmentBatch(*(column[~is_dropped] for column in batch))
