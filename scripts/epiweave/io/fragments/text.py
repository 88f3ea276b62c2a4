"""Parsing of fragments files into integer arrays."""

import re
from collections.abc import Iterator

import numpy as np

from epiweave.errors import InputError
from epiweave.io.fragments.records import FragmentBatch, FragmentSource
from epiweave.io.limits import MAX_BARCODES, MAX_CONTIG_LENGTH, MAX_CONTIGS
from epiweave.io.name_interning import FNV_BASIS, FNV_PRIME, NameTable
from epiweave.io.text import build_truncation_error, iter_line_chunks
from epiweave.numerics.kernels import compile_kernel
from epiweave.numerics.parallel import map_ordered

_FRAGMENT_FORMAT_HINT = (
    "A fragments file has tab-separated columns: contig, start, end, barcode, "
    f"then optionally a read count and a strand. Positions range from 0 to {MAX_CONTIG_LENGTH:,}"
)
# Leading comments, which are kept to preserve line numbers, then an optional header row.
_PREAMBLE = re.compile(rb"(?i)((?:#.*\n|\r?\n)*+)(?:[^\t\n]*\t\w*start\t\w*(?:end|stop)\t.*)?")
_TAB, _NEWLINE, _RETURN, _SPACE, _HASH, _ZERO, _PLUS, _MINUS, _DOT = b"\t\n\r #0+-."
# Columns of a parsed line. A name spans three columns: hash, start offset and end offset.
_CONTIG, _BARCODE, _START, _END, _COPIES = 0, 3, 6, 7, 8


class FragmentsFile(FragmentSource):
    def iter_batches(self) -> Iterator[FragmentBatch]:
        contigs = NameTable(self.contigs, self.path, "contigs", MAX_CONTIGS)
        barcodes = NameTable(self.barcodes, self.path, "barcodes", MAX_BARCODES)
        lines_read, records_read, first_record = 0, 0, b""
        for text, rows, n_lines, error_offset in map_ordered(_parse_chunk, self._iter_chunks()):
            if error_offset >= 0:
                raise self._build_format_error(
                    f", line {lines_read + n_lines + 1}", text[error_offset:]
                )
            contig = contigs.index_names(text, rows[:, _CONTIG : _CONTIG + 3])
            barcode = barcodes.index_names(text, rows[:, _BARCODE : _BARCODE + 3])
            lines_read, records_read = lines_read + n_lines, records_read + len(rows)
            if len(rows) and not first_record:
                first_record = text[rows[0, _CONTIG + 1] :][:200]
            self.require_repeated_barcodes(records_read)
            batch = FragmentBatch(contig, rows[:, _START], rows[:, _END], barcode, rows[:, _COPIES])
            yield self.filter_by_length(batch, min_length=1)
        if records_read == len(self.barcodes) > 1 or self.barcodes == ["."]:
            raise self._build_format_error(
                " (column 4 has peak names, not cell barcodes)", first_record
            )

    def _iter_chunks(self) -> Iterator[bytes]:
        for chunk_index, text in enumerate(iter_line_chunks(self.path)):
            if not text.endswith(b"\n"):
                *previous_lines, last_line = text.rsplit(b"\n", 2)[-2:]
                if (
                    last_line.strip()
                    and not last_line.startswith(b"#")
                    and _is_line_truncated(previous_lines, last_line)
                ):
                    raise build_truncation_error(
                        self.path, f"incomplete last line {last_line[:80]!r}"
                    )
                text += b"\n"
            yield _PREAMBLE.sub(rb"\1", text, count=1) if chunk_index == 0 else text

    def _build_format_error(self, source_suffix: str, text: bytes) -> InputError:
        line = text[:200].split(b"\n")[0].decode(errors="replace")
        return InputError(
            f"{self.path}{source_suffix}", f"{line!r} is not a fragment", _FRAGMENT_FORMAT_HINT
        )


def _is_line_truncated(previous_lines: list[bytes], last_line: bytes) -> bool:
    complete_lines = [line for line in previous_lines if not line.startswith(b"#")]
    return any(
        last_line.strip().count(b"\t") < line.strip().count(b"\t") for line in complete_lines
    )


def _parse_chunk(text: bytes) -> tuple[bytes, np.ndarray, int, int]:
    return text, *_parse_lines(np.frombuffer(text, np.uint8))


@compile_kernel
def _parse_lines(text: np.ndarray) -> tuple[np.ndarray, int, int]:
    """Return the rows, the complete line count and the first invalid line's offset (or -1).

    `text` must end with a newline, which terminates every scan.
    """
    n_newlines = 0
    for byte in text:
        n_newlines += byte == _NEWLINE
    rows = np.empty((n_newlines, 9), np.int64)
    cursor = n_rows = 0
    for line in range(n_newlines):
        line_start = cursor
        if text[cursor] == _HASH:
            while text[cursor] != _NEWLINE:
                cursor += 1
        elif text[cursor] > _SPACE:
            cursor = _parse_record(text, cursor, rows, n_rows)
            if cursor < 0:
                return rows[:n_rows], line, line_start
            n_rows += 1
        while text[cursor] == _RETURN or text[cursor] == _TAB or text[cursor] == _SPACE:
            cursor += 1
        if text[cursor] != _NEWLINE:
            return rows[:n_rows], line, line_start
        cursor += 1
    return rows[:n_rows], n_newlines, -1


@compile_kernel
def _parse_record(text: np.ndarray, cursor: int, rows: np.ndarray, row: int) -> int:
    rows[row, _CONTIG + 1] = cursor
    cursor, rows[row, _CONTIG] = _hash_field(text, cursor)
    rows[row, _CONTIG + 2] = cursor
    for column in range(_START, _END + 1):
        if text[cursor] != _TAB:
            return -1
        cursor, rows[row, column] = _parse_integer(text, cursor + 1)
        if rows[row, column] < 0:
            return -1
    if text[cursor] != _TAB or text[cursor + 1] <= _SPACE:
        return -1
    rows[row, _BARCODE + 1] = cursor + 1
    cursor, rows[row, _BARCODE] = _hash_field(text, cursor + 1)
    rows[row, _BARCODE + 2] = cursor
    copies = 1
    if text[cursor] == _TAB and text[cursor + 1] > _SPACE:
        cursor, copies = (
            (cursor + 2, 1) if text[cursor + 1] == _DOT else _parse_integer(text, cursor + 1)
        )
        if text[cursor] == _TAB and text[cursor + 1] in (_PLUS, _MINUS, _DOT):
            cursor += 2
    rows[row, _COPIES] = max(copies, 1)
    return cursor if copies >= 0 else -1


@compile_kernel
def _hash_field(text: np.ndarray, cursor: int) -> tuple[int, int]:
    digest = FNV_BASIS
    while text[np.uint64(cursor)] >= _SPACE:
        digest = (digest ^ text[np.uint64(cursor)]) * FNV_PRIME
        cursor += 1
    return cursor, digest


@compile_kernel
def _parse_integer(text: np.ndarray, cursor: int) -> tuple[int, int]:
    """Return the end offset and the value, which is -1 if absent or above MAX_CONTIG_LENGTH."""
    start, value = cursor, 0
    while _ZERO <= text[np.uint64(cursor)] <= _ZERO + 9:
        value = value * 10 + text[np.uint64(cursor)] - _ZERO
        cursor += 1
    return cursor, value if 0 < cursor - start <= 10 and value <= MAX_CONTIG_LENGTH else -1
