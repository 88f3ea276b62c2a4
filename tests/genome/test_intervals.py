import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from epiweave.genome.contigs import Contigs
from epiweave.genome.genes import build_gene_bodies, find_nearest_genes
from epiweave.genome.intervals import (
    find_overlapping_pairs,
    mark_overlapping,
    merge_intervals,
    tile_genome,
)
from reads import build_intervals

SEEDED = settings(max_examples=30, derandomize=True, deadline=None, database=None)
# A small coordinate range, so that intervals are often book-ended, nested or identical.
SPAN = st.builds(
    lambda chrom, start, length: (chrom, start, start + length),
    st.sampled_from("ab"),
    st.integers(0, 20),
    st.integers(1, 8),
)
SPANS = st.lists(SPAN, min_size=1, max_size=8)


def enumerate_bases(*spans):
    return {(chrom, position) for chrom, start, end in spans for position in range(start, end)}


def generate_intervals(count, seed, chroms, offset=0):
    rng = np.random.default_rng(seed)
    starts = rng.integers(0, 1_000, count) + offset
    ends = starts + rng.integers(1, 40, count)
    return build_intervals(list(zip(rng.choice(chroms, count), starts, ends, strict=True)))


@pytest.mark.parametrize("offset", [0, 2_000_000_000])
def test_find_overlapping_pairs_matches_brute_force(offset):
    left = generate_intervals(150, 0, ["chr1", "chr2", "chr3"], offset)
    right = generate_intervals(100, 1, ["2", "3", "4"], offset)
    expected = {
        (left_row.Index, right_row.Index)
        for left_row in left.itertuples()
        for right_row in right.itertuples()
        if left_row.chrom == f"chr{right_row.chrom}"
        and left_row.start < right_row.end
        and right_row.start < left_row.end
    }
    assert sorted(zip(*find_overlapping_pairs(left, right), strict=True)) == sorted(expected)
    assert set(np.flatnonzero(mark_overlapping(left, right))) == {row for row, _ in expected}


def test_merge_intervals_keeps_book_ended_intervals():
    merged = merge_intervals(build_intervals([("a", 9, 12), ("a", 0, 9), ("b", 3, 5), ("a", 2, 4)]))
    assert merged.to_numpy().tolist() == [["a", 0, 9], ["a", 9, 12], ["b", 3, 5]]


def test_find_nearest_genes_respects_strand_and_contig():
    genes = build_intervals([("1", 100, 900, "-"), ("1", 2_000, 3_000, "+")], ["minus", "plus"])
    features = build_intervals([("chr1", 0, 50), ("chr1", 1_500, 1_600), ("chr1", 1_990, 2_010)])
    features.loc[3] = ("chr2", 0, 10)
    actual = find_nearest_genes(features, genes)
    assert list(actual["nearest_gene"]) == ["minus", "plus", "plus", ""]
    np.testing.assert_array_equal(actual["gene_distance"], [850, 401, 0, np.nan])


def test_find_nearest_genes_prefers_central_tss_on_same_contig():
    last = 2**31 - 2
    sites = [("1", 10), ("1", 48), ("1", 90), ("2", 0), ("3", 0)]
    genes = build_intervals([(chrom, tss, tss + 1, "+") for chrom, tss in sites], [*"abcde"])
    actual = find_nearest_genes(build_intervals([("1", 0, 100), ("2", last, last + 1)]), genes)
    assert actual.to_numpy().tolist() == [["b", 0], ["d", last]]


def test_interval_queries_are_block_size_invariant(monkeypatch):
    features = generate_intervals(50, 0, ["1", "2", "3"])
    genes = generate_intervals(20, 1, ["1", "2"]).assign(strand="+").rename(str)
    is_overlapping, nearest = mark_overlapping(features, genes), find_nearest_genes(features, genes)
    for module in ("intervals", "genes"):
        monkeypatch.setattr(f"epiweave.genome.{module}.QUERY_BLOCK_SIZE", 7)
    assert mark_overlapping(features, genes).tolist() == is_overlapping.tolist()
    assert find_nearest_genes(features, genes).equals(nearest)


def test_interval_queries_accept_empty_tables():
    features = generate_intervals(5, 0, ["1"])
    empty = features.iloc[:0]
    assert not mark_overlapping(features, empty).any()
    assert len(mark_overlapping(empty, features)) == len(merge_intervals(empty)) == 0
    assert find_nearest_genes(features, empty.assign(strand="+"))["gene_distance"].isna().all()
    assert find_nearest_genes(empty, features.assign(strand="+")).empty


@SEEDED
@given(SPANS, SPANS)
def test_mark_overlapping_matches_brute_force(left, right):
    expected = [bool(enumerate_bases(span) & enumerate_bases(*right)) for span in left]
    assert mark_overlapping(build_intervals(left), build_intervals(right)).tolist() == expected


@SEEDED
@given(SPANS)
def test_merge_intervals_matches_brute_force(spans):
    groups = []
    for span_bases in map(enumerate_bases, spans):
        overlapping_groups = [group for group in groups if group & span_bases]
        groups = [group for group in groups if group not in overlapping_groups] + [
            span_bases.union(*overlapping_groups)
        ]
    merged = merge_intervals(build_intervals(spans)).to_numpy().tolist()
    assert [sorted(enumerate_bases(span)) for span in merged] == sorted(map(sorted, groups))


@SEEDED
@given(SPANS, st.lists(st.tuples(SPAN, st.sampled_from("+-")), min_size=1, max_size=6))
def test_find_nearest_genes_matches_brute_force(features, genes):
    sites = [(chrom, start if strand == "+" else end - 1) for (chrom, start, end), strand in genes]
    table = build_intervals([(*span, strand) for span, strand in genes], [*"uvwxyz"][: len(genes)])
    expected = [
        min(
            (
                abs(position - site)
                for c, position in enumerate_bases(span)
                for d, site in sites
                if c == d
            ),
            default=np.nan,
        )
        for span in features
    ]
    actual = find_nearest_genes(build_intervals(features), table)["gene_distance"]
    np.testing.assert_array_equal(actual, expected)


@SEEDED
@given(st.lists(st.integers(1, 30), min_size=1, max_size=5), st.integers(1, 12))
def test_tile_genome_covers_genome_and_round_trips_through_axis(lengths, size):
    contigs = Contigs.from_lengths(dict(zip("abcde", lengths, strict=False)))
    windows = tile_genome(contigs, size)
    assert enumerate_bases(*windows.to_numpy()) == enumerate_bases(
        *((name, 0, end) for name, end in contigs.items())
    )
    starts, ends = contigs.map_to_axis(windows)
    assert (ends - starts).sum() == sum(lengths)
    assert contigs.build_intervals(*contigs.map_from_axis(starts), windows["end"]).equals(windows)


def test_build_gene_bodies_truncates_overlong_genes():
    rows = [("1", 10_000, end, strand) for end in (2_500_000, 96_000_000) for strand in "+-"]
    bodies = build_gene_bodies(
        pd.DataFrame(rows, columns=["chrom", "start", "end", "strand"]), 2_000
    )
    expected = [[8_000, 2_500_000], [10_000, 2_502_000], [8_000, 110_000], [95_900_000, 96_002_000]]
    assert bodies[["start", "end"]].to_numpy().tolist() == expected
