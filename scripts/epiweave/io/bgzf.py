"""BGZF compression and parallel decompression (SAM specification, section 4.1)."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from isal import isal_zlib

from epiweave.io.limits import MAX_COMPRESSION_RATIO, check_compression_ratio
from epiweave.io.text import BGZF_EOF, build_truncation_error, is_bgzf
from epiweave.numerics.parallel import map_ordered, split_into_blocks

BGZF_CHUNK_BYTES = 1 << 21
_HEADER_BYTES, _MAX_BLOCK_BYTES, _GZIP_WBITS = 18, 1 << 16, 31
_GZIP_HEADER_BYTES, _CONTENT_BYTES = 10, 0xFF00


def compress_bgzf(content: bytes) -> bytes:
    """Compress `content` to BGZF blocks, without the EOF marker.

    htslib's writer, through pysam, is many times slower.
    """
    parts = []
    for span in split_into_blocks(len(content), _CONTENT_BYTES):
        body = isal_zlib.compress(content[span], wbits=_GZIP_WBITS)[_GZIP_HEADER_BYTES:]
        size = (_HEADER_BYTES + len(body) - 1).to_bytes(2, "little")
        parts += [BGZF_EOF[: _HEADER_BYTES - 2], size, body]
    return b"".join(parts)


def iter_bgzf_chunks(path: Path, offset: int = 0) -> Iterator[bytes]:
    """Yield decompressed chunks from the block at `offset` on. A chunk may end mid-record."""
    return map_ordered(
        partial(_decompress_blocks, path), _iter_block_batches(path, offset, BGZF_CHUNK_BYTES)
    )


def read_first_bgzf_block(path: Path) -> bytes:
    """Return the decompressed first block, or empty bytes if the file is not BGZF."""
    with open(path, "rb") as file:
        if not is_bgzf(file.read(_HEADER_BYTES)):
            return b""
    return _decompress_blocks(path, next(_iter_block_batches(path, 0, 1)))


def _iter_block_batches(path: Path, offset: int, min_batch_bytes: int) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    batch_bytes = total_bytes = 0
    with open(path, "rb", _MAX_BLOCK_BYTES) as file:
        file.seek(offset)
        while header := file.read(_HEADER_BYTES):
            size = int.from_bytes(header[-2:], "little") + 1
            block = header + file.read(max(size - _HEADER_BYTES, 0))
            decompressed_size = int.from_bytes(block[-4:], "little")
            if not is_bgzf(header) or len(block) != size or decompressed_size > _MAX_BLOCK_BYTES:
                raise build_truncation_error(path, f"no complete BGZF block at byte {offset:,}")
            batch.append(block)
            offset, batch_bytes, total_bytes = (
                offset + size,
                batch_bytes + decompressed_size + size,
                total_bytes + decompressed_size,
            )
            if batch_bytes >= min_batch_bytes:
                check_compression_ratio(total_bytes, offset, MAX_COMPRESSION_RATIO, path)
                yield batch
                batch, batch_bytes = [], 0
    yield batch


def _decompress_blocks(path: Path, blocks: list[bytes]) -> bytes:
    contents = []
    for block in blocks:
        decompressor = isal_zlib.decompressobj(_GZIP_WBITS)
        try:
            contents.append(decompressor.decompress(block, _MAX_BLOCK_BYTES + 1))
        except isal_zlib.error as error:  # type: ignore[misc]
            raise build_truncation_error(path, str(error)) from error
        if not decompressor.eof or decompressor.unused_data:
            raise build_truncation_error(path, "a BGZF block's size does not match its header")
    return b"".join(contents)
