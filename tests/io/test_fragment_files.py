import gzip
import random
from unittest.mock import patch

import pysam
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xopen import xopen

from epiweave.errors import InputError
from epiweave.io import text
from epiweave.io.fragments.text import FragmentsFile
from epiweave.numerics.parallel import THREADS
from reads import (
    as_bgzf,
    format_tsv,
    generate_fragments,
    import_rows,
    import_source,
    read_source_rows,
    read_stored_fragments,
)

FRAGMENTS = generate_fragments(6_000)
TEXT = format_tsv((*row, 1) for row in FRAGMENTS)
BGZF_EOF_BYTES = 28


def import_fragment_file(path, directory=None):
    return read_stored_fragments(import_source(FragmentsFile(path), directory or path.parent)[1])


def write_bgzip(path, content):
    with pysam.BGZFile(str(path), "wb", index=None) as file:
        file.write(content.encode())
    return path


@pytest.fixture
def small_chunks_in_threads(monkeypatch):
    monkeypatch.setattr(text, "CHUNK_BYTES", 5_000)
    token = THREADS.set(3)
    yield
    THREADS.reset(token)


DIALECTS = {
    "by position": TEXT,
    "by barcode": format_tsv(sorted(FRAGMENTS, key=lambda row: row[3])),
    "unsorted": format_tsv(random.Random(0).sample(FRAGMENTS, len(FRAGMENTS))),
    "four columns": format_tsv(FRAGMENTS),
    "six columns": format_tsv((*row, 3, "+-"[row[1] % 2]) for row in FRAGMENTS),
    "comments": "# id=a\n#\n# path=/b\tc\n" + TEXT + "# end",
    "column names": "chrom\tchromStart\tchromEnd\tbarcode\tcount\n" + TEXT,
    "blank lines": "\n" + TEXT.replace("\n", "\n\n", 50) + "\n",
    "CRLF": TEXT.replace("\n", "\r\n"),
    "byte order mark": "\ufeff" + TEXT,
    "no final newline": TEXT.rstrip(),
    "repeated rows": TEXT + TEXT,
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_fragments_file_reads_all_dialects(tmp_path, dialect):
    (tmp_path / "f.tsv").write_bytes(DIALECTS[dialect].encode())
    assert import_fragment_file(tmp_path / "f.tsv") == FRAGMENTS


@pytest.mark.usefixtures("small_chunks_in_threads")
@pytest.mark.parametrize("name", ["f.tsv", "f.tsv.gz", "f.tsv.zst", "bgzip.gz", "bgzip.tsv"])
def test_fragments_file_reads_all_compressions_from_read_only_directory(tmp_path, name):
    directory = tmp_path / "delivered"
    directory.mkdir()
    if name.startswith("bgzip"):
        write_bgzip(directory / name, TEXT)
    else:
        with xopen(directory / name, "wt", threads=0) as file:
            file.write(TEXT)
    directory.chmod(0o555)
    assert import_fragment_file(directory / name, tmp_path) == FRAGMENTS
    assert [path.name for path in directory.iterdir()] == [name]


def test_import_preserves_barcodes(tmp_path):
    names = ["run#AAAC-1", "B.3", "well A1", "zelle_ä", "01", "NA"]
    fragments = generate_fragments(100, barcodes=names)
    assert read_stored_fragments(import_rows(fragments, tmp_path)[1]) == fragments


def test_import_distinguishes_thousands_of_barcodes(tmp_path):
    fragments = generate_fragments(6_000, barcodes=[f"c{n}" for n in range(3_000)])
    assert read_stored_fragments(import_rows(fragments, tmp_path)[1]) == fragments


def test_import_uses_read_count_only_for_duplicate_fraction(tmp_path):
    rows = [("chr1", 100, 200, "a", 7), ("chr1", 300, 400, "a", 1)]
    cells, store = import_rows(rows, tmp_path)
    assert cells.obs.loc["a", ["n_fragments", "duplicate_fraction"]].tolist() == [2, 0.75]
    assert len(store.read_insertions()) == 4


@pytest.mark.parametrize(
    "truncation", ["in a block", "between blocks", "gzip", "zstd", "in a line"]
)
def test_fragments_file_rejects_truncated_file(tmp_path, truncation):
    path = tmp_path / ("f.tsv.zst" if truncation == "zstd" else "f.tsv.gz")
    content = write_bgzip(tmp_path / "whole.gz", TEXT).read_bytes()
    first_block = int.from_bytes(content[16:18], "little") + 1
    assert first_block < len(content) - BGZF_EOF_BYTES
    if truncation == "in a line":
        path = tmp_path / "f.tsv"
        path.write_text(TEXT[:-6])
    elif truncation == "zstd":
        with xopen(path, "wt", threads=0) as file:
            file.write(TEXT)
        path.write_bytes(path.read_bytes()[:-500])
    else:
        gzipped = gzip.compress(TEXT.encode())
        truncated_contents = {"in a block": content[:-500], "between blocks": content[:first_block]}
        path.write_bytes(truncated_contents.get(truncation, gzipped[:-500]))
    with pytest.raises(InputError, match="truncated"):
        import_fragment_file(path)


@pytest.mark.parametrize(
    "line",
    [
        "chr1\t100\t150\tchr1\t300\t350\tread{n}\t60\t+\t-",
        "chr1\t100\t600\tpeak_{n}\t85\t.\t4.1\t9.5\t7.2\t250",
        "chr1\t100\t600\tpeak_{n}\t85",
        "chr1\t100\t600\t.\t85\t.",
        "chr1\t100\t600",
        "chr1 100 600 AAAC-1 1",
        "chr1\t-5\t600\tAAAC-1",
    ],
)
def test_format_error_shows_line_and_expected_columns(tmp_path, line):
    (tmp_path / "f.tsv").write_text("".join(line.format(n=n) + "\n" for n in range(5)))
    with pytest.raises(InputError, match="contig, start, end, barcode") as error:
        import_fragment_file(tmp_path / "f.tsv")
    assert repr(line.format(n=0)) in str(error.value)


@pytest.mark.usefixtures("small_chunks_in_threads")
def test_worker_parse_error_reports_line_number(tmp_path):
    lines = TEXT.splitlines(keepends=True)
    lines[4_321] = "chr1\tten\t20\ta\n"
    (tmp_path / "f.tsv").write_text("".join(lines))
    with pytest.raises(InputError, match="line 4322"):
        import_fragment_file(tmp_path / "f.tsv")


@pytest.mark.parametrize("content", ["", "# id=a\n", "chrM\t1\t90\ta\nchrM\t5\t90\ta\n"])
def test_import_rejects_file_without_usable_fragments(tmp_path, content):
    (tmp_path / "f.tsv").write_text(content)
    with pytest.raises(InputError, match="no usable nuclear fragment"):
        import_fragment_file(tmp_path / "f.tsv")


def test_import_counts_records_by_outcome(tmp_path):
    edge_cases = [
        FRAGMENTS[0],
        ("chrM", 5, 90, "a"),
        ("chrUn_1", 5, 90, "a"),
        ("chr2", 29_950, 30_020, "a"),
        ("chr2", 30_010, 30_090, "a"),
        ("chr1", 90, 90, "a"),
        ("chr1", 90, 20_000, "a"),
    ]
    cells, store = import_rows(FRAGMENTS + edge_cases, tmp_path)
    assert cells.uns["records"] == {
        "stored": len(FRAGMENTS) + 1,
        "repeats of a fragment": 1,
        "mitochondrial": 1,
        "on an unknown contig": 1,
        "past the contig's end": 1,
        "no length": 1,
        "longer than 8191 bp": 1,
        "clipped at the contig's end, and kept": 1,
    }
    assert ("chr2", 29_950, 30_000, "a") in read_stored_fragments(store)


NAMES = st.text("ACGT-1#.:_äß", min_size=2, max_size=5).map("c".__add__)
ROWS = st.tuples(NAMES, st.integers(0, 2**31 - 9_000), st.integers(1, 8_191), NAMES)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(ROWS, min_size=1), st.sampled_from(["\n", "\r\n", "\n\n"]), st.integers(1, 90))
def test_fragments_file_is_chunk_size_invariant(tmp_path_factory, records, newline, chunk_bytes):
    rows = [(chrom, start, start + length, name, 3) for chrom, start, length, name in records] * 2
    path = tmp_path_factory.getbasetemp() / "drawn.gz"
    path.write_bytes(as_bgzf(format_tsv(rows).replace("\n", newline).encode()))
    with patch.object(text, "CHUNK_BYTES", chunk_bytes):
        assert read_source_rows(FragmentsFile(path)) == rows
