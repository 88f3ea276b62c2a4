"""Readers reject input above a documented limit, with bounded memory use."""

import gzip
import re
import struct
import tracemalloc
from pathlib import Path

import h5py
import pytest
from scipy import sparse

from epiweave.errors import InputError
from epiweave.io import limits
from epiweave.io.alignments.bam import BamReads
from epiweave.io.bed import read_bed, read_contig_sizes
from epiweave.io.cytosines.reader import CytosineFile
from epiweave.io.fasta import write_bases
from epiweave.io.fragments import text as fragments
from epiweave.io.fragments.text import FragmentsFile
from epiweave.io.gene_sets import read_gene_sets
from epiweave.io.genes import read_genes
from epiweave.io.matrices.reader import read_matrix
from epiweave.io.tables import read_barcodes, read_table
from epiweave.runtime.settings.validation import read_settings
from matrix_files import MTX_BANNER, write_matrix
from reads import as_bgzf, format_tsv, generate_fragments, read_source_rows, write_bam

MAX_MEMORY_BYTES = 200e6


def read_fragments(path):
    return sum(1 for _ in FragmentsFile(path).iter_batches())


def read_cytosines(path):
    return sum(1 for _ in CytosineFile(path).iter_batches())


def read_bam(path):
    return read_source_rows(BamReads(path, barcode_tag="CB"))


def read_sheet(path):
    return read_table(path, ["sample"])


def read_dense(path):
    return read_matrix(path, "dense")


def read_fasta(path):
    return write_bases(path, path.with_name("bases"))


def compress_gigabyte(pattern):
    return gzip.compress(pattern * (10**6 // len(pattern))) * 1_000


def assert_rejected(read, path, message):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            read(path)
        assert tracemalloc.get_traced_memory()[1] < MAX_MEMORY_BYTES
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "read",
    [
        *(read_fragments, read_cytosines, read_bed, read_contig_sizes, read_genes, read_sheet),
        *(read_barcodes, read_dense, lambda path: read_gene_sets([path])),
    ],
)
def test_readers_reject_overlong_line(tmp_path, read):
    (tmp_path / "f").write_bytes(compress_gigabyte(b"a"))
    assert_rejected(read, tmp_path / "f", "bytes in a line")


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
CASES = {
    "bomb": (
        read_fragments,
        lambda: compress_gigabyte(b"chr1\t100\t200\tAACC-1\n"),
        "decompressed bytes",
    ),
    "zeros": (read_fasta, lambda: compress_gigabyte(b"\0"), "not UTF-8 text"),
    "name": (read_fragments, lambda: f"chr1\t1\t9\t{'A' * 1_001}\n", "1,000 bytes in a name"),
    "position": (read_fragments, lambda: f"chr1\t1\t{2**31}\ta\n", "0 to 2,147,483,647"),
    "cytosine": (read_cytosines, lambda: f"1\t{2**31}\t+\tCGA\t1\t1\t1\n", "not a valid cytosine"),
    "interval": (read_bed, lambda: f"chr1\t1\t{2**31}\n", "bases in a contig"),
    "genome": (
        read_contig_sizes,
        lambda: format_tsv((n, 2**31 - 1) for n in range(65)),
        "in a genome",
    ),
    "columns": (read_sheet, lambda: "sample," + ",".join(map(str, range(10_000))), "columns"),
    "aliases": (read_settings, lambda: ALIASES, "with aliases written out"),
    "nesting": (read_settings, lambda: "a: " + "{a: " * 600, "not YAML"),
    "header": (read_bam, lambda: as_bgzf(b"BAM\1\xff\xff\xff\x7f"), "header bytes"),
}


@pytest.mark.parametrize("case", CASES)
def test_readers_reject_input_above_limit(tmp_path, case):
    read, make_content, message = CASES[case]
    content = make_content()
    (tmp_path / "f").write_bytes(content if isinstance(content, bytes) else content.encode())
    assert_rejected(read, tmp_path / "f", message)


@pytest.mark.parametrize("kind", ["contigs", "barcodes"])
def test_fragments_file_enforces_name_count_limit(tmp_path, monkeypatch, kind):
    (tmp_path / "f").write_text(format_tsv((f"s{n}", 1, 9, f"c{n}") for n in [*range(50), 0]))
    monkeypatch.setattr(fragments, f"MAX_{kind.upper()}", 50)
    assert read_fragments(tmp_path / "f")
    monkeypatch.setattr(fragments, f"MAX_{kind.upper()}", 49)
    assert_rejected(read_fragments, tmp_path / "f", f"49 {kind}")


@pytest.mark.parametrize("read", [read_fragments, read_bam])
def test_readers_reject_nearly_unique_barcodes(tmp_path, monkeypatch, read):
    def write_input(n_barcodes):
        rows = [("chr1", 100, 200, f"read{n % n_barcodes}") for n in range(300)]
        if read is read_bam:
            return write_bam(tmp_path / "a.bam", rows, order="unknown")
        (tmp_path / "f").write_text(format_tsv(rows))
        return tmp_path / "f"

    monkeypatch.setattr("epiweave.io.fragments.records.REPEAT_CHECK_MIN_FRAGMENTS", 200)
    assert read(write_input(290))
    assert_rejected(
        read, write_input(299), "first 300 fragments have 299 barcodes, such as 'read0'"
    )


def test_bam_reads_rejects_oversized_record(tmp_path):
    path = write_bam(tmp_path / "a.bam", generate_fragments(3), order="unknown")
    content = gzip.decompress(path.read_bytes()) + struct.pack("<I60x", 2**31 - 1)
    path.write_bytes(as_bgzf(content))
    assert_rejected(read_bam, path, "truncated or corrupt")


@pytest.mark.parametrize("sizes", ["3 2 999999999999\n1 1 1\n", "2000000000 2000000000 0\n"])
def test_read_matrix_rejects_oversized_mtx_header(tmp_path, sizes):
    (path := write_matrix(tmp_path, "mtx", sparse.eye(2, 3))).write_text(MTX_BANNER + sizes)
    assert_rejected(lambda path: read_matrix(path, "mtx"), path, "999,999|2000000000")


def test_read_matrix_rejects_oversized_hdf5_dataset(tmp_path):
    with h5py.File(
        path := write_matrix(tmp_path, "h5ad", sparse.eye(2, format="csr")), "a"
    ) as file:
        del file["X/data"]
        file["X"].create_dataset("data", (10**12,), "u1", chunks=True)
    assert_rejected(lambda path: read_matrix(path, "h5ad"), path, "decompressed bytes")


def test_docs_list_all_limits():
    manual = (Path(__file__).parents[2] / "docs/inputs.md").read_text()
    limit_values = {name: value for name, value in vars(limits).items() if name.isupper()}
    assert [
        name for name, value in limit_values.items() if not re.search(rf"[ (]{value:,} ", manual)
    ] == []
