"""Random access to imported methylation calls, by cell or by genome block."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.assays.methylation.calls.pages import CALL_DTYPE, PAGE_DTYPE
from epiweave.errors import InputError
from epiweave.genome.contigs import Contigs
from epiweave.io.results.h5ad import read_result
from epiweave.numerics.kernels import compile_kernel
from epiweave.qc.cell_calling import list_sample_records

BLOCK_CALLS = 1 << 21
# Contigs start at multiples of 1,000 on the genome axis, padded so that no sliding window spans two
# contigs.
PADDING = 10_000


class Calls(NamedTuple):
    """Calls sorted by genome axis position within each cell. `bounds` delimits the cells."""

    position: np.ndarray
    methylated: np.ndarray
    covered: np.ndarray
    bounds: np.ndarray


@dataclass(frozen=True)
class CallStore:
    """The calls of a set of cells in one context. `pages` is sorted by cell and position.

    A page's `cell` is a row index into this set, and its `contig` an index into `contigs`.
    """

    paths: Sequence[Path]
    file_indices: np.ndarray
    contigs: Contigs
    pages: np.ndarray

    @property
    def n_cells(self) -> int:
        return len(self.file_indices)

    @cached_property
    def axis(self) -> Contigs:
        return Contigs(self.contigs.names, -(-self.contigs.lengths // 1_000) * 1_000 + PADDING)

    def to_intervals(self, starts: np.ndarray, ends: np.ndarray) -> pd.DataFrame:
        """Convert genome axis ranges, which may overlap the padding, to clipped intervals."""
        contig = self.axis.map_from_axis(starts + PADDING // 2)[0]
        offset, length = self.axis.offsets[contig], self.contigs.lengths[contig]
        return self.contigs.build_intervals(
            contig, np.maximum(starts - offset, 0), np.minimum(ends - offset, length)
        )

    def split_cells(self) -> list[slice]:
        """Split the cells into slices of about `BLOCK_CALLS` calls."""
        sizes = np.bincount(self.pages["cell"], self.pages["count"], self.n_cells)
        starts = np.flatnonzero(np.diff(sizes.cumsum() // BLOCK_CALLS, prepend=-1))
        return [slice(*pair) for pair in pairwise([*starts.tolist(), self.n_cells])]

    def split_axis(self, max_length: int, step: int = 1) -> list[tuple[int, int]]:
        """Split the genome axis at multiples of `step` into blocks of up to about `BLOCK_CALLS`
        calls.
        """
        starts, end = self._page_spans[0] % self._length, self._length
        order = np.argsort(starts)
        block_ids = self.pages["count"][order].cumsum() // BLOCK_CALLS
        block_starts = starts[order][np.flatnonzero(np.diff(block_ids)) + 1]
        cuts = np.unique(
            np.concatenate([block_starts, np.arange(0, end, max_length), [end]]) // step * step
        )
        return list(pairwise(cuts.tolist()))

    def read(self, start: int = 0, end: int | None = None, cells: slice = slice(None)) -> Calls:
        """Read the calls of `cells` in [start, end) on the genome axis."""
        start, end = max(start, 0), min(end or self._length, self._length)
        rows = np.arange(self.n_cells)[cells]
        page_firsts, page_lasts = self._page_spans
        first = np.searchsorted(page_lasts, rows * self._length + start)
        counts = np.searchsorted(page_firsts, rows * self._length + end) - first
        bounds = np.concatenate([[0], counts.cumsum()])
        pages = self.pages[np.repeat(first - bounds[:-1], counts) + np.arange(bounds[-1])]
        origins = self.axis.offsets[pages["contig"]]
        sizes = pages["count"].copy()
        return Calls(
            *_select_calls_in_range(self._read_records(pages), sizes, origins, bounds, start, end)
        )

    @property
    def _length(self) -> int:
        return int(self.axis.offsets[-1])

    @cached_property
    def _page_spans(self) -> list[np.ndarray]:
        """Each page's first and last position, with the cells' genome axes concatenated."""
        cell, contig = self.pages["cell"].astype(np.int64), self.pages["contig"]
        origin = cell * self._length + self.axis.offsets[contig]
        return [origin + self.pages["first"], origin + self.pages["last"]]

    def _read_records(self, pages: np.ndarray) -> np.ndarray:
        """Read the records of `pages`, coalescing adjacent pages, with one file open at a time."""
        files, ends = self.file_indices[pages["cell"]], pages["count"].cumsum()
        # Each page's file offset minus its offset in `records`. Adjacent pages have equal shifts.
        shifts = pages["offset"] + pages["count"] - ends
        last = np.flatnonzero(np.diff(shifts, append=np.inf) != 0)
        last = np.union1d(last, np.flatnonzero(np.diff(files)))
        runs = np.column_stack([np.append(0, ends[last])[:-1], ends[last], shifts[last]])
        records = np.empty(pages["count"].sum(), CALL_DTYPE)
        content = records.view(np.uint8).data
        for file_index in np.unique(files):
            with open(self.paths[file_index], "rb") as file:
                for start, end, shift in (
                    runs[files[last] == file_index] * CALL_DTYPE.itemsize
                ).tolist():
                    file.seek(start + shift)
                    if file.readinto(content[start:end]) != end - start:
                        raise EOFError(f"{file.name} is truncated: delete it to rerun the import")
        return records


def open_call_store(
    cells: AnnData, chunks: Sequence[Path], paths: Sequence[Path], context: str
) -> CallStore:
    """Open the calls of `cells`. `chunks` has the index of each of `paths`, in sample order."""
    samples = list_sample_records(cells)
    genomes = (Contigs.from_record(sample["contigs"]) for sample in samples)
    contigs = Contigs.from_extents(item for genome in genomes for item in genome.items())
    chunk_samples = [sample["name"] for sample in samples for _ in range(sample["n_chunks"])]
    file_indices, chunk_pages = np.zeros(cells.n_obs, int), []
    for chunk_index, (sample_name, path) in enumerate(zip(chunk_samples, chunks, strict=True)):
        chunk = read_result(path)
        rows = cells.obs_names.get_indexer(f"{sample_name}:" + chunk.obs_names)
        file_indices[rows[rows >= 0]] = chunk_index
        pages = np.array(chunk.uns["pages"][context], PAGE_DTYPE)
        pages["cell"] = rows[pages["cell"]]
        pages["contig"] = contigs.find_indices(chunk.uns["contigs"]["names"])[pages["contig"]]
        chunk_pages.append(pages[(pages["cell"] >= 0) & (pages["contig"] >= 0)])
    pages = np.concatenate(chunk_pages)
    if not len(pages):
        hint = "Set genome.fasta if the files mix unlabelled contexts, or choose another context"
        raise InputError(f"Context {context}", "no cell has a call in this context", hint)
    order = np.lexsort((pages["first"], pages["contig"], pages["cell"]))
    return CallStore(paths, file_indices, contigs, pages[order])


@compile_kernel
def _select_calls_in_range(
    records: np.ndarray,
    sizes: np.ndarray,
    origins: np.ndarray,
    page_bounds: np.ndarray,
    start: int,
    end: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the fields of `Calls` for the records in [start, end)."""
    position, bounds = np.empty(len(records), np.int64), np.zeros_like(page_bounds)
    methylated, covered = np.empty(len(records), np.uint16), np.empty(len(records), np.uint16)
    record_index = kept_count = 0
    for cell in range(len(bounds) - 1):
        for page in range(page_bounds[cell], page_bounds[cell + 1]):
            origin = origins[page]
            for call in records[record_index : record_index + sizes[page]]:
                if start <= origin + call.position < end:
                    row = np.uint64(kept_count)
                    position[row] = origin + call.position
                    methylated[row], covered[row] = call.methylated, call.covered
                    kept_count += 1
            record_index += sizes[page]
        bounds[cell + 1] = kept_count
    return position[:kept_count], methylated[:kept_count], covered[:kept_count], bounds
