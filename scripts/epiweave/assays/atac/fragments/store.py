"""On-disk store of a sample's unique nuclear fragments, grouped by cell.

The file is an array of int64 values, each `start << LENGTH_BITS | length`, where `start` is on the
genome axis of the store's contigs. Each cell's fragments are sorted. A length of 0 denotes a single
insertion.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from epiweave.genome.contigs import Contigs
from epiweave.io.fragments.records import LENGTH_BITS, MAX_FRAGMENT_LENGTH

BLOCK_FRAGMENTS = 1 << 20


@dataclass(frozen=True)
class FragmentStore:
    """A view of a store. `cells` has the columns `first_fragment` and `n_fragments`."""

    path: Path
    contigs: Contigs
    cells: pd.DataFrame

    def select_cells(self, rows: np.ndarray | slice) -> FragmentStore:
        return replace(self, cells=self.cells.iloc[rows])

    def iterate_blocks(self) -> Iterator[FragmentStore]:
        block_ids = self.cells["n_fragments"].to_numpy().cumsum() // BLOCK_FRAGMENTS
        starts = np.flatnonzero(np.diff(block_ids, prepend=-1)).tolist()
        for start, end in zip(starts, [*starts[1:], len(block_ids)], strict=False):
            yield self.select_cells(slice(start, end))

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the fragments and the per-cell bounds."""
        bounds = np.concatenate([[0], self.cells["n_fragments"].to_numpy().cumsum()])
        fragments = np.empty(bounds[-1], np.int64)
        with open(self.path, "rb") as file:
            for cell, first_fragment in enumerate(self.cells["first_fragment"].tolist()):
                cell_fragments = fragments[bounds[cell] : bounds[cell + 1]]
                file.seek(first_fragment * cell_fragments.itemsize)
                if file.readinto(cell_fragments.data) != cell_fragments.nbytes:
                    raise EOFError(f"{self.path} is truncated: delete it to rerun the import")
        return fragments, bounds

    def read_insertions(self) -> np.ndarray:
        """Return the genome axis positions of both ends of every fragment."""
        fragments, _ = self.read()
        starts, lengths = fragments >> LENGTH_BITS, fragments & MAX_FRAGMENT_LENGTH
        return np.concatenate([starts, (starts + lengths - 1)[lengths > 0]])


def split_stores_by_cluster(
    stores: Sequence[FragmentStore], clusters: pd.Series
) -> dict[str, list[FragmentStore]]:
    """Split the stores by cluster, largest first, to balance the workers' load."""
    return {
        name: [
            store.select_cells((clusters[store.cells.index] == name).to_numpy()) for store in stores
        ]
        for name in clusters.value_counts().index
    }
