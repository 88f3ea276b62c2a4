"""Fuzz tests: a corrupt file raises InputError, or matches a reference reader's result.

EPIWEAVE_FUZZ_ROUNDS sets the number of rounds. With NUMBA_BOUNDSCHECK=1, and an empty directory as
NUMBA_CACHE_DIR, an out-of-bounds read in a kernel also fails.
"""

import csv
import gzip
import io
import os
import random
from collections import Counter

import h5py
import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.sparse import csr_matrix

import reference_parsers
from epiweave.errors import InputError
from epiweave.io import bgzf, text
from epiweave.io.alignments import bam
from epiweave.io.bed import read_bed, read_contig_sizes
from epiweave.io.cytosines.reader import CytosineFile
from epiweave.io.fasta import BASES, write_bases
from epiweave.io.fragments.text import FragmentsFile
from epiweave.io.gene_sets import read_gene_sets
from epiweave.io.genes import read_genes
from epiweave.io.matrices.reader import read_matrix
from epiweave.io.tables import read_barcodes, read_table
from epiweave.runtime.settings.validation import complete_settings, read_settings
from matrix_files import write_matrix
from reads import as_bgzf, format_tsv, generate_fragments, read_source_rows, write_bam

ROUNDS = int(os.environ.get("EPIWEAVE_FUZZ_ROUNDS", "100"))
MUTATION_TOKENS = [
    *(bytes([byte]) for byte in b'\t\t\n\n\r  ##0019..--++eE,;"%>\0\x01\x7f\x80\xffZBHci'),
    *(b"\r\n", b"\xef\xbb\xbf", b"NA", b"1e+05", b"2147483647", b"18446744073709551621"),
    *(b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", b"\0\0\0\0"),
]
FRAGMENTS = generate_fragments(12, barcodes=["AC-1", "GT-1"])


def perturb_bytes(content, rng, keep_length=False):
    """Mutate `content`. `keep_length` preserves its length, which most binary formats require."""
    for _ in range(rng.choice([1, 1, 2, 4])):
        offset, copy_offset = (rng.randrange(len(content) + 1) for _ in range(2))
        token = rng.choice(
            [rng.choice(MUTATION_TOKENS)] * 3 + [rng.randbytes(1), content[copy_offset:][:20], b""]
        )
        end = offset + rng.choice([0, 0, 1, 1, len(token), 7, len(content)])
        content = content[:offset] + token + content[offset + len(token) if keep_length else end :]
    return content


def run_fuzz_test(
    path,
    valid_content,
    read,
    read_expected,
    pack=bytes,
    keep_length=False,
    is_strict=True,
    rounds=ROUNDS,
):
    """Compare `read` with `read_expected` on mutations of `valid_content`.

    With `is_strict`, `read` must reject every file that `read_expected` rejects.
    """
    rng, outcomes = random.Random(0), Counter()
    for round_number in range(rounds):
        content = (
            perturb_bytes(valid_content, rng, keep_length and rng.random() < 0.9)
            if round_number
            else valid_content
        )
        path.write_bytes(pack(content))
        try:
            actual = read(path)
        except InputError:
            assert round_number
            outcomes["rejected"] += 1
            continue
        try:
            expected_result = read_expected(content)
        except ValueError, LookupError, OSError:
            assert not is_strict, content
            outcomes["accepted without reference"] += 1
        else:
            assert actual == expected_result, content
            outcomes["matched"] += 1
    assert outcomes["matched"]
    assert outcomes["rejected"]


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(text, "CHUNK_BYTES", 120)
    monkeypatch.setattr(bgzf, "BGZF_CHUNK_BYTES", 300)


def read_fragments(path):
    return read_source_rows(FragmentsFile(path))


@pytest.mark.parametrize("extra", [(), (2,), (13, "+")])
def test_fragments_file_handles_corruption(tmp_path, extra):
    clean = ("# id=a\n" + format_tsv(row + extra for row in FRAGMENTS)).encode()
    run_fuzz_test(tmp_path / "f", clean, read_fragments, reference_parsers.parse_fragments)


@pytest.mark.parametrize("pack", [gzip.compress, as_bgzf])
def test_fragments_file_handles_corrupt_compression(tmp_path, pack):
    clean = format_tsv(FRAGMENTS).encode()
    compressed = gzip.compress(clean, mtime=0) if pack is gzip.compress else pack(clean)
    read_expected = lambda content: reference_parsers.parse_fragments(gzip.decompress(content))  # noqa: E731
    run_fuzz_test(
        tmp_path / "f.gz",
        compressed,
        read_fragments,
        read_expected,
        keep_length=True,
        is_strict=False,
    )


@pytest.fixture
def valid_bam(tmp_path):
    tags = [("XA", [1, 2, 3]), ("XF", 0.5), ("XZ", "text"), ("XI", 70_000), ("CB", "AC-1")]
    overrides = {"cigarstring": "2S5M3D4I9M", "query_sequence": "ACGT" * 5, "tags": tags}
    rows = [
        *FRAGMENTS,
        ("chr1", 50, 300, "AC-1", overrides, overrides),
        ("chr2", 9, 90, 7, {"flag": 0}, None),
    ]
    return write_bam(tmp_path / "clean.bam", rows, name="r{number:03}", order="unknown")


def read_bam(path):
    return sorted(read_source_rows(bam.BamReads(path, barcode_tag="CB")))


@pytest.mark.parametrize("probe_read_count", [0, 100])
def test_bam_reads_handles_corrupt_records(tmp_path, monkeypatch, valid_bam, probe_read_count):
    monkeypatch.setattr(
        bam, "BARCODE_PROBE_READ_COUNT", probe_read_count
    )  # 0 bypasses htslib's validation
    path, clean = tmp_path / "a.bam", gzip.decompress(valid_bam.read_bytes())
    options = {"pack": as_bgzf, "keep_length": True, "is_strict": False}
    run_fuzz_test(
        path, clean, read_bam, lambda _: reference_parsers.read_bam_fragments(path), **options
    )


def test_bam_reads_handles_corrupt_blocks(tmp_path, monkeypatch, valid_bam):
    monkeypatch.setattr(bam, "BARCODE_PROBE_READ_COUNT", 0)
    clean, expected = (
        as_bgzf(gzip.decompress(valid_bam.read_bytes())),
        reference_parsers.read_bam_fragments(valid_bam),
    )
    run_fuzz_test(tmp_path / "a.bam", clean, read_bam, lambda _: expected, keep_length=True)


CYTOSINES = {
    "bismark_cov": [("chr1", pos, pos, 75.0, 3 * pos, pos) for pos in range(1, 120, 9)],
    "allc": [("chr1", pos, "+-"[pos % 2], "CGA", pos, 2 * pos, 1) for pos in range(1, 120, 9)],
    "bedgraph": [("chr1", pos, pos + 1, pos / 1.25) for pos in range(1, 120, 9)],
}


@pytest.mark.parametrize("layout", CYTOSINES)
def test_cytosine_file_handles_corruption(tmp_path, layout):
    def read_actual(path):
        file = CytosineFile(path, layout)
        rows = (
            zip(*(column.tolist() for column in rows[:4]), strict=True)
            for rows in file.iter_batches()
        )
        return [(file.contigs[contig], *rest) for batch in rows for contig, *rest in batch]

    def read_expected(content):
        lines = reference_parsers.split_records(content, "\n", " \t\r\n,;")
        try:
            return reference_parsers.parse_cytosines(content, layout)
        except ValueError, LookupError:  # the first line may be a header
            return reference_parsers.parse_cytosines(
                "\n".join(lines[1:]).encode(errors="surrogateescape"), layout
            )

    run_fuzz_test(
        tmp_path / "c", format_tsv(CYTOSINES[layout]).encode(), read_actual, read_expected
    )


def test_read_matrix_handles_corrupt_mtx(tmp_path):
    (tmp_path / "barcodes.tsv").write_text("a\nb\nc\n")
    (tmp_path / "features.tsv").write_text("w\nx\ny\nz\n")
    entries = "".join(f"{n // 4 + 1} {n % 4 + 1} {n * 37 + 1}\n" for n in range(12))
    clean = f"%%MatrixMarket matrix coordinate integer general\n%\n3 4 12\n{entries}".encode()
    read = lambda path: read_matrix(path, "mtx").X.toarray().tolist()  # noqa: E731
    run_fuzz_test(tmp_path / "matrix.mtx", clean, read, reference_parsers.parse_mtx)


@pytest.mark.parametrize("layout", ["10x_h5", "h5ad"])
@pytest.mark.parametrize("array", ["indices", "indptr"])
def test_read_matrix_handles_corrupt_hdf5_indices(tmp_path, layout, array):
    """Mutate only the sparse indices, which epiweave dereferences. h5py parses the container."""
    clean = csr_matrix(np.arange(20).reshape(4, 5) % 3)
    arrays = {name: getattr(clean, name).astype(np.int64) for name in ("data", "indices", "indptr")}
    path = write_matrix(tmp_path, layout, clean)

    def decode_indices(content):
        return np.frombuffer(content, np.int8).astype(np.int64)

    def read_actual(source):
        with h5py.File(path, "r+") as file:
            group = file["X" if layout == "h5ad" else "matrix"]
            del group[array]
            group[array] = decode_indices(source.read_bytes())
        return read_matrix(path, layout).X.toarray().tolist()

    def read_expected(content):
        return reference_parsers.densify_csr(
            **arrays | {array: decode_indices(content)}, shape=clean.shape
        )

    content = arrays[array].astype(np.int8).tobytes()
    run_fuzz_test(
        tmp_path / "array",
        content,
        read_actual,
        read_expected,
        keep_length=True,
        rounds=ROUNDS // 5,
    )


def test_read_matrix_handles_corrupt_dense_table(tmp_path):
    def read_expected(content):
        rows = csv.reader(io.StringIO(content.decode("utf-8-sig"), None))
        rows = [row[1:] for row in rows if any(map(str.strip, row))]
        numbers = rows[[sum(map(bool, row)) > 0 for row in rows].index(True) + 1 :]
        return np.array([[float(value) for value in row] for row in numbers], np.float32).tolist()

    def read_actual(path):
        return read_matrix(path, "cells_by_features").X.toarray().tolist()

    clean = pd.DataFrame(np.arange(20).reshape(5, 4) * 7, [*"abcde"]).rename_axis("cell").to_csv()
    run_fuzz_test(tmp_path / "m.csv", clean.encode(), read_actual, read_expected, is_strict=False)


def test_write_bases_handles_corrupt_fasta(tmp_path):
    def read_actual(path):
        contigs = write_bases(path, tmp_path / "bases")
        letters = "".join(BASES[number] for number in (tmp_path / "bases").read_bytes())
        starts = zip(contigs.items(), contigs.offsets, strict=False)
        return {name: letters[start : start + length] for (name, length), start in starts}

    clean = b">one a note\n" + b"ACGTNacgtRY\n" * 12 + b">two\nGGCC\n"
    run_fuzz_test(tmp_path / "g.fa", clean, read_actual, reference_parsers.parse_fasta)


def test_bed_and_size_readers_handle_corruption(tmp_path):
    read = lambda path: read_bed(path).iloc[:, :3].to_numpy().tolist()  # noqa: E731
    run_fuzz_test(
        tmp_path / "r.bed", format_tsv(FRAGMENTS).encode(), read, reference_parsers.parse_bed
    )

    def read_expected_sizes(content):
        rows = (
            line.split("\t") for line in reference_parsers.split_records(content, blank=' \t\n,;"')
        )
        return {
            row[0].strip().strip('"'): reference_parsers.parse_count(row[1].strip()) for row in rows
        }

    clean = format_tsv((f"chr{n}", 1_000 * n) for n in range(1, 9)).encode()
    run_fuzz_test(
        tmp_path / "s",
        clean,
        lambda p: dict(read_contig_sizes(p).items()),
        read_expected_sizes,
        is_strict=False,
    )


def test_read_genes_handles_corruption(tmp_path):
    rows = (
        (chrom, "x", "gene", start, end, ".", "+", ".", f'gene_id "G{start}";')
        for chrom, start, end, _ in FRAGMENTS
    )
    read = lambda path: read_genes(path).iloc[:, :4].to_numpy().tolist()  # noqa: E731
    run_fuzz_test(
        tmp_path / "g.gtf", format_tsv(rows).encode(), read, reference_parsers.parse_gene_rows
    )


def test_table_and_barcode_readers_handle_corruption(tmp_path):
    def read_expected_column(content):
        rows = csv.reader(io.StringIO(content.decode("utf-8-sig"), None), skipinitialspace=True)
        rows = [[field.strip() for field in row] for row in rows]
        header = next(row for row in rows if "barcode" in row)
        rows = [row for row in rows[rows.index(header) :] if any(row) and row != header]
        return [(row + [""] * 9)[header.index("barcode")] for row in rows if row[0][:1] != "#"]

    clean = ("type,barcode\n" + "".join(f'"T, {n}",AC{n}\n' for n in "abcdefgh")).encode()
    read = lambda path: read_table(path, ["barcode"]).columns["barcode"]  # noqa: E731
    run_fuzz_test(tmp_path / "t.csv", clean, read, read_expected_column, is_strict=False)

    def read_expected_barcodes(content):
        lines = reference_parsers.split_records(content.translate(bytes.maketrans(b",;", b"\t\t")))
        names = (line.split("\t")[0].strip().strip('"') for line in lines)
        return [name for name in dict.fromkeys(names) if name and name[0] != "#"]

    def read_names(path):
        return [name for name in read_barcodes(path) if name[0] != "#"]

    run_fuzz_test(
        tmp_path / "b.txt", b"AACC-1\nGGTT-1\nACGT-2\n", read_names, read_expected_barcodes
    )


def test_read_gene_sets_handles_corruption(tmp_path):
    clean = format_tsv((f"SET_{n}", "na", f"A{n}", f"B{n}", "C") for n in range(8)).encode()
    run_fuzz_test(
        tmp_path / "s.gmt",
        clean,
        lambda path: list(read_gene_sets([path]).values()),
        reference_parsers.parse_gmt,
    )


def test_read_settings_handles_corruption(tmp_path):
    def read_actual(path):
        complete_settings(user_settings := read_settings(path))
        return user_settings

    clean = b"samples: s.tsv\nseed: 3\natac:\n  qc: {min_fragments: 500, keep: {day: [1, b]}}\n"
    run_fuzz_test(tmp_path / "config.yaml", clean, read_actual, yaml.safe_load)
