"""Simulated BAMs, sorted by position, with the reads and tags that Cell Ranger ATAC writes."""

import struct
from pathlib import Path

import numpy as np
from isal import isal_zlib

READ_LENGTH, BGZF_BLOCK_SIZE = 50, 0xFF00
_TAGS = b"NMC\0MDZ50\0MCZ50M\0ASC2XSC\0BCZCACAACTA\0QTZFFFF:FFF\0MQC<RGZatac:1:HJYFLDSXX:1\0"
_CORE_FIELDS = (
    "size:<u4 contig:<i4 start:<i4 name_size:u1 mapq:u1 bin:<u2 n_cigar:<u2 flag:<u2 n_bases:<u4"
)
_RECORD = np.dtype(
    [tuple(field.split(":")) for field in _CORE_FIELDS.split()]
    + [("mate_contig", "<i4"), ("mate_start", "<i4"), ("template", "<i4")]
    + [("run", "S21"), ("serial", "u1", 14), ("zero", "u1"), ("cigar", "<u4")]
    + [
        ("bases", "u1", READ_LENGTH // 2),
        ("qualities", "u1", READ_LENGTH),
        ("tags", f"S{len(_TAGS)}"),
    ]
    + [("CR", "S3"), ("raw", "u1", 16), ("CB", "S4"), ("barcode", "u1", 16), ("well", "S3")]
)


def write_bam(path: Path, lengths: dict[str, int], n_pairs: int, n_cells: int, seed: int) -> None:
    """Write `n_pairs` read pairs: 50% in peaks, 20% duplicates and 10% with low MAPQ."""
    rng, sizes = np.random.default_rng(seed), np.array(list(lengths.values()))
    peak_contigs = rng.choice(len(sizes), 100_000, p=sizes / sizes.sum())
    summits = rng.integers(0, sizes[peak_contigs] - 2_000)
    peak = rng.integers(0, len(summits), n_pairs)
    contig, background_start = (
        peak_contigs[peak],
        rng.integers(0, sizes[peak_contigs[peak]] - 2_000),
    )
    peak_start = summits[peak] + rng.integers(0, 400, n_pairs)
    start = np.where(rng.random(n_pairs) < 0.5, peak_start, background_start)
    length = np.minimum(READ_LENGTH + rng.exponential(130, n_pairs).astype(int), 1_000)
    cell = rng.integers(0, n_cells, n_pairs)
    for column in (contig, start, length, cell):
        column[: n_pairs // 5] = column[n_pairs - n_pairs // 5 :]
    mapq = np.where(rng.random(n_pairs) < 0.1, 3, 60)
    barcodes = rng.choice(np.frombuffer(b"ACGT", np.uint8), (n_cells, 16))
    starts = np.concatenate([start, start + length - READ_LENGTH])
    order = np.argsort(np.tile(contig, 2) << 32 | starts, kind="stable")
    with open(path, "wb") as file:
        file.write(_compress_bgzf(_build_header(lengths)))
        for rows in np.array_split(order, len(order) // 200_000 + 1):
            pair, is_reverse = rows % n_pairs, rows >= n_pairs
            records = _build_records(rng, pair, starts[rows], barcodes[cell[pair]])
            records["contig"] = records["mate_contig"] = contig[pair]
            records["mate_start"] = starts[(rows + n_pairs) % (2 * n_pairs)]
            records["template"] = np.where(is_reverse, -1, 1) * length[pair]
            records["flag"], records["mapq"] = np.where(is_reverse, 147, 99), mapq[pair]
            file.write(_compress_bgzf(records.tobytes()))
        file.write(bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000"))


def _build_records(
    rng: np.random.Generator, pair: np.ndarray, start: np.ndarray, barcodes: np.ndarray
) -> np.ndarray:
    records = np.zeros(len(pair), _RECORD)
    fixed = {"size": _RECORD.itemsize - 4, "name_size": 36, "n_cigar": 1, "n_bases": READ_LENGTH}
    fixed |= {
        "run": b"A00519:218:HJYFLDSXX:",
        "cigar": READ_LENGTH << 4,
        "tags": _TAGS,
        "bin": 4680,
    }
    fixed |= {"CR": b"CRZ", "CB": b"\0CBZ", "well": b"-1"}
    for field, value in (fixed | {"start": start, "raw": barcodes, "barcode": barcodes}).items():
        records[field] = value
    records["serial"] = (pair[:, None] * 2_654_435_761 // 10 ** np.arange(14)) % 10 + ord("0")
    two_bases = np.array([a << 4 | b for a in (1, 2, 4, 8) for b in (1, 2, 4, 8)], np.uint8)
    records["bases"] = two_bases[rng.integers(0, 16, (len(pair), READ_LENGTH // 2), np.uint8)]
    qualities = np.array([37] * 30 + [25, 11], np.uint8)
    records["qualities"] = qualities[rng.integers(0, 32, (len(pair), READ_LENGTH), np.uint8)]
    return records


def _build_header(lengths: dict[str, int]) -> bytes:
    lines = (f"@SQ\tSN:{name}\tLN:{length}\n" for name, length in lengths.items())
    text = ("@HD\tVN:1.6\tSO:coordinate\n" + "".join(lines)).encode()
    contigs = (
        struct.pack(f"<I{len(name) + 1}sI", len(name) + 1, name.encode(), length)
        for name, length in lengths.items()
    )
    return struct.pack(f"<4sI{len(text)}sI", b"BAM\1", len(text), text, len(lengths)) + b"".join(
        contigs
    )


def _compress_bgzf(content: bytes) -> bytes:
    blocks = []
    for offset in range(0, len(content), BGZF_BLOCK_SIZE):
        body = isal_zlib.compress(content[offset : offset + BGZF_BLOCK_SIZE], 2, 31)[10:]
        header = b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0"
        blocks.append(header + struct.pack("<H", len(body) + 17) + body)
    return b"".join(blocks)
