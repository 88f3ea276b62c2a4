"""Input size limits, which reject a wrong or corrupt file before it exhausts memory."""

from epiweave.errors import InputError

MAX_LINE_BYTES = 1 << 20
MAX_MATRIX_LINE_BYTES = 1 << 26
MAX_NAME_BYTES = 1_000
MAX_CONTIG_LENGTH = 2**31 - 1
MAX_GENOME_LENGTH = 1 << 37
MAX_CONTIGS = 1 << 19
MAX_BARCODES = 50_000_000
REPEAT_CHECK_MIN_FRAGMENTS = 1_000_000  # above this, barcodes must repeat
# For a matrix value and for a cell's total, so that any sum within a cell fits in uint32.
MAX_COUNT = 1 << 31
MAX_TABLE_COLUMNS = 10_000
MAX_BAM_RECORD_BYTES = 1 << 26
MAX_BAM_HEADER_BYTES = 1 << 28
MAX_MOTIF_LINES = 1_000_000
MAX_SETTING_VALUES = 100_000
# Compression ratios are checked above RATIO_CHECK_MIN_BYTES of decompressed data. Records compress
# up to about 50-fold; a table of zeros can reach gzip's maximum ratio of 1,032.
MAX_COMPRESSION_RATIO, MAX_MATRIX_COMPRESSION_RATIO, RATIO_CHECK_MIN_BYTES = 200, 2_000, 1 << 24


def require_within_limit(size: int, limit: int, unit: str, source: object) -> None:
    if size > limit:
        cause = f"the input exceeds the limit of {limit:,} {unit}"
        raise InputError(
            source, cause, "Check that this is the correct file, and that it is complete"
        )


def check_compression_ratio(
    decompressed_bytes: int, compressed_bytes: int, max_ratio: int, source: object
) -> None:
    if decompressed_bytes > RATIO_CHECK_MIN_BYTES:
        require_within_limit(
            decompressed_bytes // max(compressed_bytes, 1),
            max_ratio,
            "decompressed bytes per stored byte",
            source,
        )
