"""Parsing of BAM records into integer arrays (SAM specification, section 4.2)."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from epiweave.io.bgzf import iter_bgzf_chunks
from epiweave.io.limits import MAX_BAM_RECORD_BYTES
from epiweave.io.name_interning import FNV_BASIS, FNV_PRIME
from epiweave.io.text import build_truncation_error
from epiweave.numerics.kernels import compile_kernel

PAIRED, PROPER, REVERSE = 0x1, 0x2, 0x10
# Columns of the read array. NAME and TAG each span three columns (hash, start offset, end offset),
# as NameTable requires. A tag starts with its type byte; an absent tag has the end offset 0.
# FIVE_PRIME is the alignment's start, or its end on the reverse strand.
NAME, TAG, CONTIG, FIVE_PRIME, FLAG, MAPQ = 0, 3, 6, 7, 8, 9

# Unmapped, secondary, QC-failed and supplementary. The duplicate flag is ignored: it may have been
# set across cells, so duplicates are detected again within each cell.
_EXCLUDED_FLAGS = 0x4 | 0x100 | 0x200 | 0x800
_FIXED_BYTES = 36
_CONSUMES_REFERENCE = sum(1 << "MIDNSHP=X".index(operation) for operation in "MDN=X")
_TYPE_SIZES = {"A": 1, "c": 1, "C": 1, "s": 2, "S": 2, "i": 4, "I": 4, "f": 4, "d": 8}
_TYPE_BYTES = np.array([_TYPE_SIZES.get(chr(byte), 0) for byte in range(256)])
_STRING, _HEX, _ARRAY, _CHARACTER, _NO_NAME = b"ZHBA*"
_INTEGER_TYPES = tuple(b"cCsSiI")


def iter_usable_reads(
    path: Path, virtual_offset: int, n_contigs: int, tag: str | None
) -> Iterator[tuple[bytes, np.ndarray, int]]:
    """Yield each chunk's bytes, its usable reads (one per row) and its excluded read count."""
    tag_code = int.from_bytes(tag.encode(), "little") if tag else -1
    remainder, offset, n_parsed = b"", virtual_offset & 0xFFFF, 0
    for chunk in iter_bgzf_chunks(path, virtual_offset >> 16):
        buffer = remainder + chunk
        reads, n_records, offset = _parse_records(
            np.frombuffer(buffer, np.uint8), offset, n_contigs, tag_code
        )
        n_parsed += n_records
        if offset < 0:
            raise build_truncation_error(path, f"record {n_parsed + 1:,} is not a valid alignment")
        yield buffer, reads, n_records - len(reads)
        remainder, offset = buffer[offset:], 0
    if remainder:
        raise build_truncation_error(path, "the last record is incomplete")


def decode_tag(tag: bytes) -> str:
    if tag[0] in _INTEGER_TYPES:
        return str(int.from_bytes(tag[1:], "little", signed=tag[:1].islower()))
    return tag[1:].decode()


@compile_kernel
def _parse_records(
    buffer: np.ndarray, offset: int, n_contigs: int, tag_code: int
) -> tuple[np.ndarray, int, int]:
    """Return the usable reads, the complete record count and the next record's offset.

    The offset is -1 if that record is corrupt.
    """
    reads = np.empty((len(buffer) // _FIXED_BYTES, MAPQ + 1), np.int64)
    n_reads = n_records = 0
    while offset + _FIXED_BYTES <= len(buffer):
        end = offset + 4 + _read_uint32(buffer, offset)
        cigar = offset + _FIXED_BYTES + buffer[offset + 12]
        bases, n_bases = (
            cigar + 4 * _read_uint16(buffer, offset + 16),
            _read_uint32(buffer, offset + 20),
        )
        tags = bases + (n_bases + 1) // 2 + n_bases
        contig, start = (
            np.int32(_read_uint32(buffer, offset + 4)),
            np.int32(_read_uint32(buffer, offset + 8)),
        )
        if tags > end or end - offset > MAX_BAM_RECORD_BYTES or not -1 <= contig < n_contigs:
            return reads[:0], n_records, -1
        if end > len(buffer):
            break
        name, name_end, flag = offset + _FIXED_BYTES, cigar - 1, _read_uint16(buffer, offset + 18)
        if _find_nul(buffer, name, cigar) != name_end:
            return reads[:0], n_records, -1
        is_aligned = contig >= 0 and start >= 0 and bases > cigar
        has_name = name_end != name + 1 or buffer[name] != _NO_NAME
        is_pairable = not flag & PAIRED or (flag & PROPER != 0 and has_name)
        if is_aligned and is_pairable and not flag & _EXCLUDED_FLAGS:
            tag, tag_end = _find_tag(buffer, tags, end, tag_code) if tag_code >= 0 else (0, 0)
            if tag < 0:
                return reads[:0], n_records, -1
            length = _compute_reference_length(buffer, cigar, bases) if flag & REVERSE else 0
            reads[n_reads, NAME] = _hash_bytes(buffer, name, name_end)
            reads[n_reads, NAME + 1], reads[n_reads, NAME + 2] = name, name_end
            reads[n_reads, TAG] = _hash_tag(buffer, tag, tag_end)
            reads[n_reads, TAG + 1], reads[n_reads, TAG + 2] = tag, tag_end
            reads[n_reads, CONTIG], reads[n_reads, FIVE_PRIME] = contig, start + length
            reads[n_reads, FLAG], reads[n_reads, MAPQ] = flag, buffer[offset + 13]
            n_reads += 1
        offset, n_records = end, n_records + 1
    return reads[:n_reads], n_records, offset


@compile_kernel
def _find_tag(buffer: np.ndarray, offset: int, end: int, tag_code: int) -> tuple[int, int]:
    """Return the byte range of a tag's type and value.

    The range is empty if the tag is absent or cannot be a barcode, and (-1, -1) if the tags are
    corrupt.
    """
    while offset + 4 <= end:
        value_type = buffer[np.uint64(offset + 2)]
        value_end = next_tag = offset + 3 + _TYPE_BYTES[value_type]
        if value_type in (_STRING, _HEX):
            value_end = _find_nul(buffer, value_end, end)
            next_tag = value_end + 1
        elif value_type == _ARRAY and offset + 8 <= end and _TYPE_BYTES[buffer[offset + 3]]:
            next_tag = (
                offset + 8 + _TYPE_BYTES[buffer[offset + 3]] * _read_uint32(buffer, offset + 4)
            )
        if next_tag == offset + 3 or next_tag > end:
            break
        if _read_uint16(buffer, offset) == tag_code:
            is_barcode = value_type in (_STRING, _HEX, _CHARACTER) or value_type in _INTEGER_TYPES
            return (offset + 2, value_end) if is_barcode and value_end > offset + 3 else (0, 0)
        offset = next_tag
    return (0, 0) if offset == end else (-1, -1)


@compile_kernel
def _find_nul(buffer: np.ndarray, offset: int, end: int) -> int:
    while offset < end and buffer[np.uint64(offset)]:
        offset += 1
    return offset


@compile_kernel
def _compute_reference_length(buffer: np.ndarray, cigar: int, end: int) -> int:
    length = 0
    for offset in range(cigar, end, 4):
        operation = _read_uint32(buffer, offset)
        length += (operation >> 4) * (_CONSUMES_REFERENCE >> (operation & 15) & 1)
    return max(length, 1)


@compile_kernel
def _hash_tag(buffer: np.ndarray, start: int, end: int) -> int:
    """Hash a tag's value. An integer hashes to itself, because its stored width may vary."""
    if buffer[start] not in _INTEGER_TYPES:
        return _hash_bytes(buffer, start + 1, end)
    value = 0
    for offset in range(end - 1, start, -1):
        value = value << 8 | buffer[offset]
    is_negative = end > start and buffer[start] > _STRING and buffer[end - 1] > 127
    return value - (1 << 8 * (end - start - 1)) if is_negative else value


@compile_kernel
def _hash_bytes(buffer: np.ndarray, start: int, end: int) -> int:
    digest = FNV_BASIS
    for offset in range(start, end):
        digest = (digest ^ buffer[np.uint64(offset)]) * FNV_PRIME
    return digest


@compile_kernel
def _read_uint16(buffer: np.ndarray, offset: int) -> int:
    return int(np.int64(buffer[np.uint64(offset)]) | np.int64(buffer[np.uint64(offset + 1)]) << 8)


@compile_kernel
def _read_uint32(buffer: np.ndarray, offset: int) -> int:
    return _read_uint16(buffer, offset) | _read_uint16(buffer, offset + 2) << 16
