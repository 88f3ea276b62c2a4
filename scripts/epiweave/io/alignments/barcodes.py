"""Cell barcodes of the reads in a multiplexed BAM, from a tag or from the read name."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
from pysam import AlignedSegment

from epiweave.errors import InputError, format_examples
from epiweave.io.alignments.records import FLAG, MAPQ, NAME, PAIRED, REVERSE, TAG, decode_tag
from epiweave.io.fragments.records import FragmentSource
from epiweave.io.limits import MAX_BARCODES, require_within_limit
from epiweave.io.name_interning import NameTable

# Maps a chunk's bytes and its reads to each read's barcode index, or -1.
BarcodeIndexer = Callable[[bytes, np.ndarray], np.ndarray]

DEFAULT_BARCODE_TAGS = ["CB", "DB", "XC"]
DEFAULT_READ_NAME_PATTERNS = [r"^([ACGTN+]{8,}(?:-\d+)?)[:_#]", r"[:_#]([ACGTN+]{8,}(?:-\d+)?)$"]


def detect_barcode_source(
    path: Path, reads: list[AlignedSegment], barcode_tag: str | None, barcode_regex: str | None
) -> tuple[str | None, str | None]:
    """Return the barcode's tag, or else its regex for read names. The other value is None."""
    if barcode_tag:
        tags, patterns = [barcode_tag], []
    elif barcode_regex:
        tags, patterns = [], [barcode_regex]
    else:
        tags, patterns = DEFAULT_BARCODE_TAGS, DEFAULT_READ_NAME_PATTERNS
    for tag in tags:
        values = (read.get_tag(tag) for read in reads if read.has_tag(tag))
        # BWA stores an integer in XC, so an auto-detected tag must have a string value.
        if not reads or any(barcode_tag or isinstance(value, str) for value in values):
            return tag, None
    names = [read.query_name or "" for read in reads]
    for pattern in patterns:
        if not reads or any(map(re.compile(pattern).search, names)):
            return None, pattern
    observed_tags = sorted({tag[0] for read in reads for tag in read.get_tags()})
    raise InputError(
        path,
        f"no cell barcode found. The reads have the tags {format_examples(observed_tags, 30)} "
        f"and names such as {names[0]!r}",
        "Set atac.bam.barcode_tag or atac.bam.barcode_regex, "
        "or provide a directory with one BAM per cell",
    )


def build_tag_indexer(source: FragmentSource, min_mapq: int) -> BarcodeIndexer:
    table = NameTable(source.barcodes, source.path, "barcodes", MAX_BARCODES, decode_tag)

    def index_barcodes(buffer: bytes, reads: np.ndarray) -> np.ndarray:
        rows = np.flatnonzero((reads[:, TAG + 2] > 0) & (reads[:, MAPQ] >= min_mapq))
        indices = np.full(len(reads), -1)
        indices[rows] = table.index_names(buffer, reads[rows, TAG : TAG + 3])
        return indices

    return index_barcodes


def build_read_name_indexer(source: FragmentSource, pattern: str, min_mapq: int) -> BarcodeIndexer:
    """Build an indexer that searches read names. Reverse mates repeat a name, and are skipped."""
    barcode_indices: dict[str | None, int] = {None: -1, "": -1}
    regex = re.compile(pattern)
    group = min(regex.groups, 1)

    def index_barcodes(buffer: bytes, reads: np.ndarray) -> np.ndarray:
        is_first = reads[:, FLAG] & (PAIRED | REVERSE) != PAIRED | REVERSE
        rows = np.flatnonzero(is_first & (reads[:, MAPQ] >= min_mapq))
        decoded, spans = buffer.decode("latin-1"), reads[rows, NAME + 1 : NAME + 3].T.tolist()
        matches = map(regex.search, map(decoded.__getitem__, map(slice, *spans, strict=True)))
        barcodes = [match and match[group] for match in matches]
        for barcode in dict.fromkeys(barcodes):
            if barcode and barcode not in barcode_indices:
                barcode_indices[barcode] = len(source.barcodes)
                source.barcodes.append(barcode)
        require_within_limit(len(source.barcodes), MAX_BARCODES, "barcodes", source.path)
        indices = np.full(len(reads), -1)
        indices[rows] = list(map(barcode_indices.__getitem__, barcodes))
        return indices

    return index_barcodes
