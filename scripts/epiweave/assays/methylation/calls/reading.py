"""Parsing of one cell's cytosine table into sorted, validated calls per context."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from epiweave.assays.methylation.contexts import (
    CONTEXT_MASKS,
    MIN_UNKNOWN_UPSTREAM_CODE,
    NOME_CONTEXTS,
    SYMMETRIC_CONTEXTS,
)
from epiweave.errors import InputError
from epiweave.genome.contigs import MITOCHONDRION, Contigs, normalise_contig_name
from epiweave.io.cytosines.layouts import Layout
from epiweave.io.cytosines.reader import CytosineBatch, CytosineFile
from epiweave.io.fasta import look_up_cytosines

POSITION_BITS = 32
UNCOVERED = "without a call"
UNKNOWN_CONTIG = "on an unknown contig"
PAST_END = "past the contig's end"
NO_CYTOSINE = "not at a cytosine of the genome"


class SiteCounts(NamedTuple):
    """Read counts per site. `key` is `contig_index << POSITION_BITS | position`."""

    key: np.ndarray
    methylated: np.ndarray
    covered: np.ndarray


@dataclass
class CellCalls:
    """One cell's calls.

    `reads` has the methylated and total read counts per context. `records` counts the input rows by
    outcome.
    """

    contigs: list[str]
    sites: dict[str, SiteCounts] = field(default_factory=dict)
    reads: dict[str, np.ndarray] = field(default_factory=dict)
    records: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class CellReader:
    """Reads the calls in `contexts`. Rows of unknown context are assigned to the first.

    `bases` is indexed by position on the axis of `genome`.
    """

    contexts: Sequence[str]
    declared_layout: str | Layout = ""
    genome: Contigs | None = None
    bases: np.ndarray | None = None

    def read(self, path: Path) -> CellCalls:
        file = CytosineFile(path, self.declared_layout)
        cell = CellCalls(file.contigs)
        site_batches: dict[str, list[SiteCounts]] = {context: [] for context in self.contexts}
        for batch in file.iter_batches():
            rows = self._filter_by_genome(batch, cell)
            self._require_upstream(rows, path)
            for context, sites in self._split_by_context(rows, cell).items():
                site_batches[context].append(sites)
        cell.sites = {
            context: _merge_sites(batches) for context, batches in site_batches.items() if batches
        }
        return cell

    def _filter_by_genome(self, rows: CytosineBatch, cell: CellCalls) -> CytosineBatch:
        keys = [normalise_contig_name(name) for name in cell.contigs]
        first_indices = {key: index for index, key in reversed(list(enumerate(keys)))}
        if len(first_indices) < len(keys):
            rows = rows._replace(contig=np.array([*map(first_indices.get, keys)])[rows.contig])
        rows = _drop_rows(rows, rows.covered == 0, UNCOVERED, cell)
        if MITOCHONDRION in keys:
            rows = _drop_rows(rows, rows.contig == keys.index(MITOCHONDRION), "mitochondrial", cell)
        if self.genome is None:
            return rows
        contig_indices = self.genome.find_indices(cell.contigs)
        if (contig_indices < 0).any():
            rows = _drop_rows(rows, (contig_indices < 0)[rows.contig], UNKNOWN_CONTIG, cell)
        lengths = self.genome.lengths[contig_indices].take(rows.contig)
        rows = _drop_rows(rows, rows.position >= lengths, PAST_END, cell)
        if self.bases is None:
            return rows
        axis_positions = self.genome.offsets[contig_indices][rows.contig] + rows.position
        is_cytosine, minus, flanks = look_up_cytosines(self.bases, axis_positions)
        return _drop_rows(
            rows._replace(minus=minus, flanks=flanks), ~is_cytosine, NO_CYTOSINE, cell
        )

    def _require_upstream(self, rows: CytosineBatch, path: Path) -> None:
        nome_contexts = [context for context in self.contexts if context in NOME_CONTEXTS]
        if not nome_contexts or self.bases is not None or rows.flanks is None:
            return
        if len(rows.flanks) and rows.flanks.min() >= MIN_UNKNOWN_UPSTREAM_CODE:
            cause = f"{nome_contexts[0]} requires the upstream base, which the file lacks"
            raise InputError(path, cause, "Set genome.fasta")

    def _split_by_context(self, rows: CytosineBatch, cell: CellCalls) -> dict[str, SiteCounts]:
        """Return the sites of each of `contexts`, and add the QC read counts to `cell.reads`."""
        sites, is_stored = {}, np.zeros(len(rows.position), bool)
        counted_contexts = dict.fromkeys([*self.contexts, "CG", "CH", "CCC"])
        for context in self.contexts[:1] if rows.flanks is None else counted_contexts:
            in_context = slice(None) if rows.flanks is None else CONTEXT_MASKS[context][rows.flanks]
            methylated, covered = rows.methylated[in_context], rows.covered[in_context]
            totals = np.array([methylated.sum(), covered.sum()])
            cell.reads[context] = cell.reads.get(context, 0) + totals
            if context in self.contexts:
                position = rows.position[in_context]
                if context in SYMMETRIC_CONTEXTS and rows.minus.any():
                    position = np.maximum(position - rows.minus[in_context], 0)
                key = (rows.contig[in_context].astype(np.int64) << POSITION_BITS) | position
                sites[context], is_stored[in_context] = (
                    SiteCounts(key, methylated.copy(), covered.copy()),
                    True,
                )
        n_stored = int(np.count_nonzero(is_stored))
        cell.records += Counter(
            {"stored": n_stored, "in another context": len(is_stored) - n_stored}
        )
        return sites


def _drop_rows(
    rows: CytosineBatch, is_dropped: np.ndarray, reason: str, cell: CellCalls
) -> CytosineBatch:
    if not is_dropped.any():
        return rows
    cell.records[reason] += int(is_dropped.sum())
    return CytosineBatch(*(column if column is None else column[~is_dropped] for column in rows))  # type: ignore[arg-type]


def _merge_sites(batches: list[SiteCounts]) -> SiteCounts:
    """Sort the sites, and sum rows at one position, such as the two strands of a CpG."""
    sites = (
        batches[0]
        if len(batches) == 1
        else SiteCounts(*map(np.concatenate, zip(*batches, strict=True)))
    )
    batches.clear()
    if (sites.key[1:] > sites.key[:-1]).all():
        return sites
    order = np.argsort(sites.key, kind="stable")
    key = sites.key[order]
    first_rows = np.flatnonzero(np.diff(key, prepend=-1))
    return SiteCounts(
        key[first_rows], *(np.add.reduceat(counts[order], first_rows) for counts in sites[1:])
    )
