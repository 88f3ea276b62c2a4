"""Builders of small fragments files and BAMs, and functions that import them."""

import gzip
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pysam

from epiweave.assays.atac.fragments.importing import import_fragments
from epiweave.assays.atac.fragments.store import FragmentStore
from epiweave.genome.contigs import Contigs
from epiweave.io.fragments.records import LENGTH_BITS, MAX_FRAGMENT_LENGTH
from epiweave.io.fragments.text import FragmentsFile

LENGTHS = {"chr1": 50_000, "chr2": 30_000, "chr10": 20_000}
BARCODES = ["AAACGAAT-1", "CCGTTAGC-1", "GGTACCAT-1", "TTGCAGTC-1"]
READ_LENGTH = 20
BGZF_EOF = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


def generate_fragments(count, seed=0, lengths=LENGTHS, barcodes=BARCODES):
    """Return sorted, unique (contig, start, end, barcode) tuples."""
    rng = np.random.default_rng(seed)
    fragments = set()
    for chrom in rng.choice(list(lengths), count).tolist():
        start = int(rng.integers(10, lengths[chrom] - 700))
        fragments.add((chrom, start, start + int(rng.integers(20, 600)), str(rng.choice(barcodes))))
    return sorted(fragments)


def format_tsv(rows):
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


def build_intervals(rows, names=None):
    columns = ["chrom", "start", "end", "strand"][: len(rows[0])]
    return pd.DataFrame(rows, names, columns)


def write_bam(
    path, fragments, lengths=LENGTHS, *, tag="CB", name="r{number}", order="coordinate", commands=()
):
    """Write one proper pair per fragment. Dicts after a barcode override each mate's fields."""
    contigs = [{"SN": chrom, "LN": length} for chrom, length in lengths.items()]
    programs = [{"ID": f"p{index}", "CL": command} for index, command in enumerate(commands)]
    header = pysam.AlignmentHeader.from_dict(
        {"HD": {"VN": "1.6", "SO": order}, "SQ": contigs, "PG": programs}
    )
    reads = []
    for number, (chrom, start, end, barcode, *overrides) in enumerate(fragments):
        flags = (99, 147) if number % 2 else (163, 83)
        for flag, position, override in zip(
            flags, (start - 4, end + 5 - READ_LENGTH), [*overrides, {}, {}], strict=False
        ):
            if override is not None:
                fields = {
                    "query_name": name.format(number=number, barcode=barcode),
                    "flag": flag,
                    "reference_name": chrom,
                    "reference_start": position,
                    "cigarstring": f"{READ_LENGTH}M",
                    "mapping_quality": 60,
                    "tags": [("NM", 0), *([(tag, barcode)] if tag and barcode else [])],
                }
                reads.append(pysam.AlignedSegment(header))
                for field, value in (fields | override).items():
                    setattr(reads[-1], field, value)
    if order == "coordinate":
        reads.sort(key=lambda read: (read.reference_id, read.reference_start))
    with pysam.AlignmentFile(str(path), "wb", header=header) as bam:
        for read in reads:
            bam.write(read)
    return path


def as_bgzf(content, block_bytes=150):
    """Compress to BGZF blocks small enough that most records span two."""
    blocks = []
    for offset in range(0, len(content), block_bytes):
        body = gzip.compress(content[offset : offset + block_bytes], 1)[10:]
        blocks.append(BGZF_EOF[:16] + (len(body) + 17).to_bytes(2, "little") + body)
    return b"".join(blocks) + BGZF_EOF


def read_source_rows(source):
    """Return a reader's raw (contig, start, end, barcode, copies) tuples."""
    batches = (
        zip(*(column.tolist() for column in batch), strict=True) for batch in source.iter_batches()
    )
    return [
        (source.contigs[contig], start, end, source.barcodes[barcode], copies)
        for rows in batches
        for contig, start, end, barcode, copies in rows
    ]


def import_source(source, directory, lengths=LENGTHS, genes=None):
    """Import `source` into `directory`. Return the barcodes' QC metrics and the store."""
    path = Path(tempfile.mkdtemp(dir=directory)) / "store"
    cells = import_fragments(source, path, lengths and Contigs.from_lengths(lengths), genes)
    return cells, FragmentStore(path, Contigs.from_record(cells.uns["contigs"]), cells.obs)


def import_rows(rows, directory, lengths=LENGTHS, genes=None):
    (directory / "rows.tsv").write_text(format_tsv(rows))
    return import_source(FragmentsFile(directory / "rows.tsv"), directory, lengths, genes)


def read_stored_fragments(store):
    """Return a store's fragments in the format of `generate_fragments`."""
    packed, indptr = store.read()
    contig, start = store.contigs.map_from_axis(packed >> LENGTH_BITS)
    columns = (
        np.array(store.contigs.names)[contig],
        start,
        start + (packed & MAX_FRAGMENT_LENGTH),
        np.repeat(store.cells.index.to_numpy(), np.diff(indptr)),
    )
    return sorted(zip(*(column.tolist() for column in columns), strict=True))
