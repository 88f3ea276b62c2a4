"""Reading of fragments from a multiplexed BAM, or from a directory of per-cell BAMs."""

import logging
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pysam

from epiweave.errors import InputError
from epiweave.io.alignments.barcodes import (
    BarcodeIndexer,
    build_read_name_indexer,
    build_tag_indexer,
    detect_barcode_source,
)
from epiweave.io.alignments.mates import MatePairer
from epiweave.io.alignments.records import iter_usable_reads
from epiweave.io.alignments.tn5_shift import Shift, find_remaining_shift
from epiweave.io.bgzf import read_first_bgzf_block
from epiweave.io.fragments.records import FragmentBatch, FragmentSource
from epiweave.io.input_formats import find_cell_files
from epiweave.io.limits import MAX_BAM_HEADER_BYTES, MAX_CONTIG_LENGTH, require_within_limit
from epiweave.io.text import build_truncation_error, require_bgzf_eof
from epiweave.numerics.parallel import map_ordered

log = logging.getLogger(__name__)

FRAGMENT_BATCH_SIZE = 1 << 17
BARCODE_PROBE_READ_COUNT = 10_000


class _Header(NamedTuple):
    """A BAM header. `end` is the first record's virtual offset; `shift` is yet to be applied."""

    path: Path
    contigs: tuple[tuple[str, ...], tuple[int, ...]]
    end: int
    shift: Shift


@dataclass
class BamReads(FragmentSource):
    min_mapq: int = 30
    barcode_tag: str | None = None
    barcode_regex: str | None = None
    tn5_shifted: bool | str = "auto"

    def iter_batches(self) -> Iterator[FragmentBatch]:
        self._contig_indices: dict[str, int] = {}
        pending, n_pending = [np.empty((4, 0), np.int64)], 0
        for fragments in (
            self._read_cell_bams() if self.path.is_dir() else self._read_multiplexed_bam()
        ):
            pending.append(fragments)
            if (n_pending := n_pending + fragments.shape[1]) >= FRAGMENT_BATCH_SIZE:
                yield self._build_batch(pending)
                pending, n_pending = [fragments[:, :0]], 0
        yield self._build_batch(pending)

    def _build_batch(self, chunks: list[np.ndarray]) -> FragmentBatch:
        contig, start, end, barcode = np.concatenate(chunks, axis=1)
        return self.filter_by_length(
            FragmentBatch(contig, start, end, barcode, np.ones_like(start)), min_length=0
        )

    def _read_multiplexed_bam(self) -> Iterator[np.ndarray]:
        header, (tag, pattern) = (
            _read_header(self.path, self.tn5_shifted),
            self._detect_barcode_source(),
        )
        log.info("shifting forward reads by %+d and reverse reads by %+d", *header.shift)
        contig_indices, n_fragments = self._register_contigs(header), 0
        index_barcodes = (
            build_read_name_indexer(self, pattern, self.min_mapq)
            if pattern
            else build_tag_indexer(self, self.min_mapq)
        )
        for fragments in self._iter_fragments(header, tag, index_barcodes, self.dropped):
            n_fragments += fragments.shape[1]
            self.require_repeated_barcodes(n_fragments)
            fragments[0] = contig_indices[fragments[0]]
            yield fragments

    def _read_cell_bams(self) -> Iterator[np.ndarray]:
        files = find_cell_files(self.path, (".bam",))
        self.barcodes.extend(files)
        previous_contigs = None
        for header, chunks, dropped in map_ordered(self._read_cell_bam, enumerate(files.values())):
            if header.contigs != previous_contigs:
                previous_contigs, contig_indices = header.contigs, self._register_contigs(header)
            self.dropped.update(dropped)
            for fragments in chunks:
                fragments[0] = contig_indices[fragments[0]]
                yield fragments

    def _read_cell_bam(
        self, cell: tuple[int, Path]
    ) -> tuple[_Header, list[np.ndarray], Counter[str]]:
        cell_index, path = cell
        header, dropped = _read_header(path, self.tn5_shifted), Counter[str]()
        chunks = self._iter_fragments(
            header, None, lambda _, reads: np.full(len(reads), cell_index), dropped
        )
        return header, list(chunks), dropped

    def _iter_fragments(
        self,
        header: _Header,
        tag: str | None,
        index_barcodes: BarcodeIndexer,
        dropped: Counter[str],
    ) -> Iterator[np.ndarray]:
        mates, n_contigs = MatePairer(self.min_mapq, header.shift), len(header.contigs[0])
        for buffer, reads, n_unusable in iter_usable_reads(header.path, header.end, n_contigs, tag):
            dropped["reads not primary, mapped and properly paired"] += n_unusable
            yield mates.pair_reads(reads, index_barcodes(buffer, reads))
        dropped.update(mates.count_dropped())

    def _detect_barcode_source(self) -> tuple[str | None, str | None]:
        with _open_bam(self.path) as bam:
            reads = list(islice(bam, BARCODE_PROBE_READ_COUNT))
            # Sorting by a tag puts the reads that lack it first.
            is_sorted = re.match(r"@HD.*\tSO:(coordinate|queryname)", str(bam.header))
            if self.barcode_tag and not is_sorted:
                return self.barcode_tag, None
            return detect_barcode_source(self.path, reads, self.barcode_tag, self.barcode_regex)

    def _register_contigs(self, header: _Header) -> np.ndarray:
        for name, length in zip(*header.contigs, strict=True):
            if name not in self._contig_indices:
                require_within_limit(length, MAX_CONTIG_LENGTH, "bases in a contig", header.path)
                self._contig_indices[name] = len(self.contigs)
                self.contigs.append(name)
            if self.declared_lengths.setdefault(name, length) != length:
                cause = (
                    f"contig {name} has length {length:,}, "
                    f"but {self.declared_lengths[name]:,} in an earlier BAM header"
                )
                raise InputError(header.path, cause, "Align all cells to the same assembly")
        return np.array([self._contig_indices[name] for name in header.contigs[0]], np.int64)


def _read_header(path: Path, tn5_shifted: bool | str) -> _Header:
    # Check the magic bytes first: pysam would open a CRAM and try to download its reference.
    require_bgzf_eof(path)
    first_block = read_first_bgzf_block(path)
    if not first_block.startswith(b"BAM\1"):
        raise InputError(path, "not a BAM file", "Convert SAM or CRAM with `samtools view -b`")
    require_within_limit(
        int.from_bytes(first_block[4:8], "little"), MAX_BAM_HEADER_BYTES, "header bytes", path
    )
    with _open_bam(path) as bam:
        contigs, end = (tuple(bam.references), tuple(bam.lengths)), bam.tell()
        return _Header(path, contigs, end, find_remaining_shift(bam, path, tn5_shifted))


@contextmanager
def _open_bam(path: Path) -> Iterator[pysam.AlignmentFile]:
    pysam.set_verbosity(0)
    try:
        with pysam.AlignmentFile(str(path.absolute()), "rb") as bam:
            yield bam
    except (OSError, ValueError, KeyError) as error:
        raise build_truncation_error(path, f"not a complete, aligned BAM: {error}") from error
