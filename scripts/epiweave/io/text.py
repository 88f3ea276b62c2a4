"""Reading of plain and compressed text files."""

import codecs
import io
import lzma
import zlib
from collections.abc import Iterator
from compression.zstd import ZstdError
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from isal.igzip_lib import IsalError
from xopen import xopen

from epiweave.errors import InputError
from epiweave.io.limits import (
    MAX_COMPRESSION_RATIO,
    MAX_LINE_BYTES,
    MAX_MATRIX_COMPRESSION_RATIO,
    check_compression_ratio,
    require_within_limit,
)

CHUNK_BYTES = 1 << 22
_DECOMPRESSION_ERRORS: tuple[Any, ...] = (
    EOFError,
    OSError,
    zlib.error,
    IsalError,
    ZstdError,
    lzma.LZMAError,
)
# SAM specification, section 4.1.2.
BGZF_EOF = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


class _ValidatingReader(io.RawIOBase):
    """A decompressed stream that rejects NUL bytes, overlong lines and decompression bombs."""

    def __init__(
        self, path: Path, compressed: IO[bytes], decompressed: IO[bytes], max_line_bytes: int
    ) -> None:
        self._path, self._compressed, self._decompressed, self._max_line_bytes = (
            path,
            compressed,
            decompressed,
            max_line_bytes,
        )
        # Only matrices and sequences have long lines, and both compress far better than records.
        self._max_ratio = (
            MAX_MATRIX_COMPRESSION_RATIO
            if max_line_bytes > MAX_LINE_BYTES
            else MAX_COMPRESSION_RATIO
        )
        self._n_bytes = self._line_length = 0

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        return self._validate_chunk(self._decompressed.read(size)) if size >= 0 else self.readall()

    def readline(self, size: int | None = -1) -> bytes:
        return self._validate_chunk(self._decompressed.readline(self._max_line_bytes + 1))

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _validate_chunk(self, data: bytes) -> bytes:
        if b"\0" in data:
            raise _build_encoding_error(self._path)
        self._n_bytes += len(data)
        check_compression_ratio(self._n_bytes, self._compressed.tell(), self._max_ratio, self._path)
        last_newline = data.rfind(b"\n")
        last_newline = max(last_newline, data.rfind(b"\r", last_newline + 1))
        self._line_length = (
            len(data) - 1 - last_newline + (self._line_length if last_newline < 0 else 0)
        )
        require_within_limit(self._line_length, self._max_line_bytes, "bytes in a line", self._path)
        return data


def build_truncation_error(path: Path, detail: str) -> InputError:
    cause = f"the file is truncated or corrupt ({detail})"
    return InputError(path, cause, "Copy or download it again")


def _build_encoding_error(path: Path) -> InputError:
    return InputError(path, "the file is not UTF-8 text", "Save it as UTF-8 text, such as CSV")


def is_bgzf(header: bytes) -> bool:
    return header[:4] == BGZF_EOF[:4] and header[10:16] == BGZF_EOF[10:16]


def require_bgzf_eof(path: Path) -> None:
    """Require the EOF marker: a BGZF file truncated between blocks is still valid gzip."""
    with open(path, "rb") as file:
        if is_bgzf(header := file.read(len(BGZF_EOF))):
            file.seek(-len(header), io.SEEK_END)
            if file.read() != BGZF_EOF:
                raise build_truncation_error(path, "the BGZF EOF marker is missing")


@contextmanager
def _open_decompressed(path: Path, max_line_bytes: int) -> Iterator[_ValidatingReader]:
    require_bgzf_eof(path)
    try:
        with open(path, "rb") as compressed, xopen(compressed, "rb", threads=0) as decompressed:
            yield _ValidatingReader(path, compressed, decompressed, max_line_bytes)
    except _DECOMPRESSION_ERRORS as error:
        if getattr(error, "errno", None):  # an OS error, such as denied permission
            raise
        raise build_truncation_error(path, str(error)) from error
    except UnicodeDecodeError as error:
        raise _build_encoding_error(path) from error


@contextmanager
def open_bytes(path: Path, max_line_bytes: int = MAX_LINE_BYTES) -> Iterator[IO[bytes]]:
    with _open_decompressed(path, max_line_bytes) as file:
        yield io.BufferedReader(file, 1 << 16)


@contextmanager
def open_text(path: Path, max_line_bytes: int = MAX_LINE_BYTES) -> Iterator[IO[str]]:
    with open_bytes(path, max_line_bytes) as file:
        yield io.TextIOWrapper(file, encoding="utf-8-sig")


def iter_data_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield line numbers and lines, skipping comments, track lines and blank lines."""
    with open_text(path) as file:
        for line_number, line in enumerate(file, 1):
            if line.strip(' \t\n,;"') and not line.startswith(("#", "track ", "browser ")):
                yield line_number, line.rstrip("\n")


def iter_line_chunks(path: Path, max_line_bytes: int = MAX_LINE_BYTES) -> Iterator[bytes]:
    """Yield chunks of complete lines, without a BOM. Only the last may lack a final newline."""
    with _open_decompressed(path, max_line_bytes) as file:
        bom = codecs.BOM_UTF8
        while chunk := file.read(CHUNK_BYTES):
            line_remainder = file.readline()
            require_within_limit(len(line_remainder), max_line_bytes, "bytes in a line", path)
            yield (chunk + line_remainder).removeprefix(bom)
            bom = b""
