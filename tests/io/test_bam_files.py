import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from epiweave.assays.atac.spaces import count_windows
from epiweave.errors import InputError
from epiweave.io.alignments import bam
from epiweave.io.alignments.bam import BamReads
from reads import (
    BARCODES,
    LENGTHS,
    as_bgzf,
    generate_fragments,
    import_rows,
    import_source,
    read_source_rows,
    read_stored_fragments,
    write_bam,
)
from reference_parsers import read_bam_fragments

FRAGMENTS = generate_fragments(400)


def import_bam(path, **options):
    return import_source(BamReads(path, **options), path.parent)


@pytest.mark.parametrize(
    ("write_options", "options"),
    [
        ({}, {}),
        ({"order": "queryname"}, {}),
        ({"tag": "XC"}, {}),
        ({"tag": "BX"}, {"barcode_tag": "BX"}),
        ({"tag": None, "name": "{barcode}:M1:7:{number}"}, {}),
        ({"tag": None, "name": "M1:7:{number}_{barcode}"}, {}),
        ({"tag": None, "name": "M1|{barcode}|{number}"}, {"barcode_regex": r"\|(.+)\|"}),
    ],
)
def test_bam_reads_yields_multiplexed_fragments(tmp_path, monkeypatch, write_options, options):
    monkeypatch.setattr(bam, "FRAGMENT_BATCH_SIZE", 50)
    path = write_bam(tmp_path / "a.bam", FRAGMENTS, **write_options)
    assert read_stored_fragments(import_bam(path, **options)[1]) == FRAGMENTS


def test_bam_reads_accepts_leading_untagged_reads(tmp_path, monkeypatch):
    monkeypatch.setattr(bam, "BARCODE_PROBE_READ_COUNT", 20)
    untagged = [(*row[:3], None) for row in FRAGMENTS[:30]]
    path = write_bam(tmp_path / "a.bam", untagged + FRAGMENTS, order="unknown")
    cells, store = import_bam(path, barcode_tag="CB")
    assert read_stored_fragments(store) == FRAGMENTS
    assert cells.uns["records"]["no barcode"] == 30


def test_import_matches_across_bam_and_fragment_inputs(tmp_path):
    plate = tmp_path / "plate"
    plate.mkdir()
    for index, barcode in enumerate(BARCODES):
        cell_fragments = [row for row in FRAGMENTS if row[3] == barcode]
        lengths = dict(reversed(LENGTHS.items())) if index % 2 else LENGTHS
        write_bam(plate / f"{barcode}.bam", cell_fragments, lengths, tag=None)
        (plate / f"{barcode}.bam.bai").touch()
    bam_imports = [import_bam(plate), import_bam(write_bam(tmp_path / "a.bam", FRAGMENTS))]
    expected, store = import_rows(FRAGMENTS, tmp_path)
    counts, windows = count_windows([store], 500, "insertion")
    assert counts.load().sum() == 2 * len(FRAGMENTS)
    for cells, bam_store in bam_imports:
        assert cells.obs.iloc[:, :-1].equals(expected.obs.iloc[:, :-1])
        bam_counts, bam_windows = count_windows([bam_store], 500, "insertion")
        assert (bam_counts.load() != counts.load()).nnz == 0
        assert bam_windows.equals(windows)


def test_bam_reads_applies_tn5_shift_once(tmp_path):
    pair = ("chr1", 0, 0, "a", {"reference_start": 100}, {"reference_start": 280})
    assert read_stored_fragments(import_bam(write_bam(tmp_path / "a.bam", [pair]))[1]) == [
        ("chr1", 104, 295, "a")
    ]


def test_bam_reads_maps_single_end_read_to_five_prime_insertion(tmp_path):
    reads = [
        ("chr1", 104, 295, "a", {"flag": 0}, None),
        ("chr1", 104, 295, "a", None, {"flag": 16}),
    ]
    cells, store = import_bam(write_bam(tmp_path / "a.bam", reads))
    assert store.read_insertions().tolist() == [104, 294]
    assert count_windows([store], 500, "insertion")[0].load().sum() == 2
    assert "nucleosome_signal" not in cells.obs


@pytest.mark.parametrize("duplicate_flag", [0, 0x400])
def test_import_deduplicates_per_cell_ignoring_duplicate_flag(tmp_path, duplicate_flag):
    flag_overrides = ({"flag": 99 | duplicate_flag}, {"flag": 147 | duplicate_flag})
    reads = [("chr1", 104, 295, "a"), *[("chr1", 104, 295, name, *flag_overrides) for name in "ab"]]
    cells, store = import_bam(write_bam(tmp_path / "a.bam", reads))
    assert read_stored_fragments(store) == [("chr1", 104, 295, "a"), ("chr1", 104, 295, "b")]
    assert cells.obs["duplicate_fraction"].tolist() == [0.5, 0]


def test_bam_reads_counts_dropped_reads_by_reason(tmp_path):
    changes = [
        ({}, {}),
        ({}, {"mapping_quality": 29}),
        ({"flag": 97}, {"flag": 145}),
        ({"flag": 99 | 0x100}, {"flag": 147 | 0x800}),
        ({}, None),
        ({"flag": 67}, {"flag": 131}),
    ]
    reads = [("chr1", 100 * n, 900, "a", *change) for n, change in enumerate(changes, 1)]
    path = write_bam(tmp_path / "a.bam", reads)
    assert import_bam(path)[0].uns["records"] == {
        "stored": 1,
        "low mapping quality": 1,
        "reads not primary, mapped and properly paired": 4,
        "reads without their mate": 1,
        "mates that do not face each other": 1,
    }
    assert import_bam(path, min_mapq=29)[0].uns["records"]["stored"] == 2


@pytest.mark.parametrize("options", [{}, {"barcode_tag": "CB"}])
def test_missing_barcode_error_lists_tags_and_read_name(tmp_path, options):
    path = write_bam(tmp_path / "a.bam", FRAGMENTS, tag="ZZ")
    with pytest.raises(InputError, match=r"'NM', 'ZZ' and names such as 'r\d+'.*barcode_tag"):
        import_bam(path, **options)


@pytest.mark.parametrize("missing_bytes", [28, 300])
def test_bam_reads_rejects_truncated_file(tmp_path, missing_bytes):
    path = write_bam(tmp_path / "a.bam", FRAGMENTS)
    path.write_bytes(path.read_bytes()[:-missing_bytes])
    with pytest.raises(InputError, match="truncated"):
        import_bam(path)


def test_bam_reads_continues_after_internal_eof_marker(tmp_path):
    path = write_bam(tmp_path / "a.bam", FRAGMENTS)
    content, expected = gzip.decompress(path.read_bytes()), read_bam_fragments(path)
    path.write_bytes(as_bgzf(content[:5_000]) + as_bgzf(content[5_000:]))
    assert sorted(read_source_rows(BamReads(path, barcode_tag="CB"))) == expected


def test_import_rejects_header_length_mismatch(tmp_path):
    path = write_bam(tmp_path / "a.bam", FRAGMENTS, LENGTHS | {"chr2": 30_001})
    with pytest.raises(InputError, match="chr2 has 30,001 bases in the file and 30,000"):
        import_bam(path)


def test_import_keeps_barcode_of_empty_bam(tmp_path):
    (tmp_path / "plate").mkdir()
    write_bam(tmp_path / "plate/A1.bam", [])
    write_bam(tmp_path / "plate/A2.sorted.bam", FRAGMENTS)
    cells, _ = import_bam(tmp_path / "plate")
    assert cells.obs["n_fragments"].to_dict() == {"A1": 0, "A2.sorted": len(FRAGMENTS)}


def test_bam_reads_drops_unnamed_pairs(tmp_path):
    with pytest.raises(InputError, match="no usable nuclear fragment"):
        import_bam(write_bam(tmp_path / "a.bam", FRAGMENTS, name="*"))


READ = st.fixed_dictionaries(
    {
        "query_name": st.sampled_from("abcdef"),
        "flag": st.sampled_from([0, 16, 99, 147, 83, 163, 99 | 0x400, 97, 4, 0x100, 0x200, 0x800]),
        "reference_name": st.sampled_from(["chr1", "chr1", "chr2"]),
        "reference_start": st.integers(0, 60),
        "cigarstring": st.sampled_from(["20M", "3S9M2I4M5H", "5=1X4D2N6M", "1M1P1M"]),
        "mapping_quality": st.sampled_from([29, 30, 60, 255]),
        "tags": st.sampled_from([[("XA", [1, 2]), ("CB", "x")], [("CB", "x")], [("CB", -300)], []]),
    }
)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(READ, min_size=10, max_size=40))
def test_bam_reads_matches_htslib(tmp_path_factory, reads):
    rows = [("chr1", 50, 90, None, read, None) for read in reads]
    path = write_bam(tmp_path_factory.getbasetemp() / "drawn.bam", rows, order="unknown")
    assert sorted(read_source_rows(BamReads(path, barcode_tag="CB"))) == read_bam_fragments(path)
