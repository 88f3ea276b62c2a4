"""On-disk format of imported methylation calls.

A chunk's file is an array of `CALL_DTYPE` records, grouped by cell. Pages index the file: each
covers up to `PAGE_CALLS` sorted calls of one cell, context and contig.
"""

from collections.abc import Sequence
from typing import IO, Any

import numpy as np

from epiweave.assays.methylation.calls.reading import POSITION_BITS, CellCalls, SiteCounts
from epiweave.genome.contigs import Contigs

CALL_DTYPE = np.dtype([("position", "<i4"), ("methylated", "<u2"), ("covered", "<u2")])
PAGE_DTYPE = np.dtype(
    [("offset", "<i8"), *((name, "<i4") for name in ("count", "cell", "contig", "first", "last"))]
)
PAGE_CALLS = 1 << 10
MAX_SITE_READS = np.iinfo(np.uint16).max


class PageWriter:
    def __init__(self, file: IO[bytes], contexts: Sequence[str]) -> None:
        self._file, self._n_cells = file, 0
        self._pages = {context: [np.empty(0, PAGE_DTYPE)] for context in contexts}
        self._contig_indices: dict[str, int] = {}

    def write_cell(self, cell: CellCalls) -> None:
        contig_indices = [
            self._contig_indices.setdefault(name, len(self._contig_indices))
            for name in cell.contigs
        ]
        for context, sites in cell.sites.items():
            calls, pages = _encode_calls(sites), _build_pages(sites, len(contig_indices))
            pages["cell"], pages["contig"] = self._n_cells, np.take(contig_indices, pages["contig"])
            pages["offset"] += self._file.tell() // CALL_DTYPE.itemsize
            self._pages[context].append(pages)
            self._file.write(calls.data)
        self._n_cells += 1

    def to_record(self) -> dict[str, Any]:
        """Return the pages and their contigs. Each contig ends at its last call."""
        pages = {context: np.concatenate(cell_pages) for context, cell_pages in self._pages.items()}
        extents = np.ones(len(self._contig_indices), np.int64)
        for context_pages in pages.values():
            np.maximum.at(extents, context_pages["contig"], context_pages["last"] + 1)
        return {"pages": pages, "contigs": Contigs(list(self._contig_indices), extents).to_record()}


def _encode_calls(sites: SiteCounts) -> np.ndarray:
    """Encode sites as records, scaling read counts down to at most `MAX_SITE_READS`."""
    key, methylated, covered = sites
    if covered.max(initial=0) > MAX_SITE_READS:
        scale = np.minimum(MAX_SITE_READS / covered, 1)
        methylated, covered = np.rint(methylated * scale), np.rint(covered * scale)
    calls = np.empty(len(key), CALL_DTYPE)
    calls["position"], calls["methylated"], calls["covered"] = key, methylated, covered
    return calls


def _build_pages(sites: SiteCounts, n_contigs: int) -> np.ndarray:
    contig_bounds = np.searchsorted(sites.key, np.arange(n_contigs + 1) << POSITION_BITS)
    bounds = np.union1d(contig_bounds, np.arange(0, len(sites.key), PAGE_CALLS))
    pages = np.zeros(len(bounds) - 1, PAGE_DTYPE)
    pages["offset"], pages["count"] = bounds[:-1], np.diff(bounds)
    pages["first"], pages["last"] = sites.key[bounds[:-1]], sites.key[bounds[1:] - 1]
    pages["contig"] = sites.key[bounds[:-1]] >> POSITION_BITS
    return pages
