import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from epiweave.assays.atac.counting import COUNTING_RULES, build_window_blocks, count_features
from epiweave.assays.atac.fragments import store as stores
from epiweave.assays.atac.spaces import count_windows
from epiweave.numerics.parallel import THREADS
from reads import build_intervals, generate_fragments, import_rows

# Short contigs make fragments and features often share a boundary or reach a contig's end.
SHORT_CONTIGS = {"chr1": 60, "chr2": 25}


def count_brute_force(fragments, features, rule):
    barcodes = sorted({row[3] for row in fragments})
    counts = np.zeros((len(barcodes), len(features)), int)
    overlap_counts = np.zeros(len(barcodes), int)
    for chrom, start, end, barcode in set(fragments):
        has_overlap = False
        for column, (feature_chrom, feature_start, feature_end) in enumerate(features):
            if feature_chrom == chrom and start < feature_end and feature_start < end:
                insertion_count = (feature_start <= start < feature_end) + (
                    feature_start <= end - 1 < feature_end
                )
                weights = {
                    "fragment": 1,
                    "insertion": insertion_count,
                    "paired_insertion": insertion_count > 0,
                }
                counts[barcodes.index(barcode), column] += weights[rule]
                has_overlap = True
        overlap_counts[barcodes.index(barcode)] += has_overlap
    return counts, overlap_counts


@st.composite
def draw_interval(draw):
    chrom = draw(st.sampled_from(list(SHORT_CONTIGS)))
    start = draw(st.integers(0, SHORT_CONTIGS[chrom] - 1))
    return chrom, start, draw(st.integers(start + 1, SHORT_CONTIGS[chrom]))


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(draw_interval(), st.sampled_from("abc")), min_size=4, max_size=40),
    st.lists(draw_interval(), min_size=1, max_size=15),
    st.integers(1, 70),
)
def test_counts_match_brute_force(tmp_path_factory, barcoded_spans, features, size):
    fragments = [(*span, barcode) for span, barcode in barcoded_spans]
    _, store = import_rows(fragments, tmp_path_factory.mktemp("counts"), SHORT_CONTIGS)
    for rule in COUNTING_RULES:
        counts, overlap_counts = count_features([store], build_intervals(features), rule)
        expected = count_brute_force(fragments, features, rule)
        np.testing.assert_array_equal(counts.toarray(), expected[0])
        np.testing.assert_array_equal(overlap_counts, expected[1])
        assert counts.data.all()
        tiles = [
            (c, start, start + size)
            for c, end in SHORT_CONTIGS.items()
            for start in range(0, end, size)
        ]
        window_counts = build_window_blocks([store], store.contigs, size, rule).load()
        np.testing.assert_array_equal(
            window_counts.toarray(), count_brute_force(fragments, tiles, rule)[0]
        )
        assert window_counts.has_canonical_format


@pytest.mark.parametrize("rule", COUNTING_RULES)
def test_multithreaded_block_counts_match_brute_force(tmp_path, monkeypatch, rule):
    monkeypatch.setattr(stores, "BLOCK_FRAGMENTS", 700)
    fragments = generate_fragments(3_000, barcodes=[f"c{n}" for n in range(200)])
    features = [row[:3] for row in generate_fragments(150, seed=1)[::-1]]
    features += [("chr1", 0, 50_000), ("chr2", 29_000, 99_000), ("chr7", 0, 900)]
    _, store = import_rows(fragments, tmp_path)
    token = THREADS.set(3)
    counts, _ = count_features([store], build_intervals(features), rule)
    THREADS.reset(token)
    np.testing.assert_array_equal(counts.toarray(), count_brute_force(fragments, features, rule)[0])


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("fragment", [1, 1, 1]), ("insertion", [2, 0, 1]), ("paired_insertion", [1, 0, 1])],
)
def test_counting_rules_match_worked_example(tmp_path, rule, expected):
    _, store = import_rows([("chr1", 104, 295, "a")], tmp_path)
    features = build_intervals([("chr1", 100, 300), ("chr1", 150, 200), ("chr1", 290, 400)])
    assert count_features([store], features, rule)[0].toarray().tolist() == [expected]


def test_counts_above_uint16_do_not_overflow(tmp_path):
    fragments = [("chr1", start, start + 50, "a") for start in range(40_000)]
    _, store = import_rows(fragments, tmp_path)
    assert count_windows([store], 50_000, "insertion")[0].load().toarray().tolist() == [[80_000]]
