import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from epiweave.assays.atac.macs import MIN_PILEUP, call_enriched_regions, find_summits
from epiweave.assays.atac.peaks import call_peaks, merge_summits
from epiweave.genome.contigs import Contigs
from epiweave.numerics.parallel import THREADS
from epiweave.runtime.settings.validation import complete_settings
from reads import build_intervals, format_tsv, import_rows

LENGTHS = {"chr1": 1_500_000, "chr2": 1_000_000}
CONTIGS = Contigs.from_lengths(LENGTHS)
SETTINGS = complete_settings({"samples": "s"})["atac"]["peaks"]
SITES = [
    (chrom, site) for chrom, length in LENGTHS.items() for site in range(50_000, length, 50_000)
]


def simulate_fragments(sites, barcode, seed, depths=(40,), n_background=4_000):
    rng = np.random.default_rng(seed)
    centres = [
        (chrom, position + int(offset))
        for chrom, position in sites
        for offset in rng.normal(0, 50, rng.choice(depths))
    ]
    for chrom, length in LENGTHS.items():
        centres += [
            (chrom, position) for position in rng.integers(9_000, length - 9_000, n_background // 2)
        ]
    half_lengths = rng.integers(20, 60, len(centres))
    return [
        (c, position - half_length, position + half_length, barcode)
        for (c, position), half_length in zip(centres, half_lengths, strict=True)
    ]


def match_sites_to_peaks(peaks, sites, tolerance=40):
    centres = (peaks["start"] + peaks["end"]) // 2
    return [
        ((peaks["chrom"] == c) & ((centres - position).abs() <= tolerance)).any()
        for c, position in sites
    ]


@pytest.mark.parametrize("local_background", [True, False])
def test_enriched_regions_match_macs3_cli(tmp_path, local_background):
    _, store = import_rows(simulate_fragments(SITES, "a", 0, range(3, 30)), tmp_path, LENGTHS)
    insertions = np.sort(store.read_insertions())
    tags = zip(*CONTIGS.map_from_axis(insertions), strict=True)
    (tmp_path / "tags.bed").write_text(
        format_tsv(
            (CONTIGS.names[contig], position, position + 1, ".", 0, "+")
            for contig, position in tags
        )
    )
    command = "callpeak -t tags.bed -f BED -g 2500000 -n x -q 0.05 --nomodel --shift -100"
    command += " --extsize 200 --keep-dup all --max-gap 30" + " --nolambda" * (not local_background)
    macs3 = Path(sys.executable).with_name("macs3")
    subprocess.run([macs3, *command.split()], cwd=tmp_path, check=True, capture_output=True)
    expected = pd.read_csv(tmp_path / "x_peaks.xls", sep="\t", comment="#")
    expected = expected[expected["pileup"] >= MIN_PILEUP]

    actual = call_enriched_regions(
        insertions, CONTIGS, q_value=0.05, local_background=local_background
    )
    contig, start = CONTIGS.map_from_axis(actual["start"].to_numpy())
    assert len(expected) > 30
    assert [CONTIGS.names[index] for index in contig] == list(expected["chr"])
    np.testing.assert_array_equal(start, expected["start"] - 1)
    np.testing.assert_array_equal(actual["end"] - actual["start"], expected["length"])
    np.testing.assert_allclose(actual["score"], expected["-log10(pvalue)"], rtol=1e-3)


def test_enriched_regions_support_max_contig_length():
    contigs = Contigs.from_lengths({"short": 40_000_000, "long": 2**31 - 1})
    site = contigs.offsets[1] + 2**31 - 20_000
    insertions = np.append(contigs.offsets[1] + 1_000, site + np.arange(60))
    regions = call_enriched_regions(insertions, contigs, q_value=0.05, local_background=True)
    assert [(start < site < end) for start, end, _ in regions.to_numpy(object)] == [True]


def test_find_summits_splits_bimodal_region():
    rng = np.random.default_rng(0)
    insertions = np.sort(rng.normal([5_000] * 900 + [5_600] * 450, 60).astype(np.int64))
    summits = find_summits(
        pd.DataFrame({"start": [4_800], "end": 5_800, "score": 10.0}), insertions
    )
    np.testing.assert_allclose(summits["summit"], [5_000, 5_600], atol=15)
    np.testing.assert_allclose(summits["score"], [10, 5], rtol=0.05)


def merge_to_peak_names(summits, scores, groups=0, blacklist=None):
    table = pd.DataFrame({"summit": summits, "score": np.array(scores, float), "called_in": groups})
    return list(merge_summits(table, CONTIGS, blacklist, 501).index)


def test_merge_summits_matches_worked_example():
    assert merge_to_peak_names([1_000, 1_400, 1_800], [10, 8, 6]) == [
        "chr1:750-1251",
        "chr1:1550-2051",
    ]


def test_merge_summits_ranks_by_within_group_quantile():
    peaks = merge_to_peak_names([1_000, 9_000, 1_400], [500, 900, 6], [0, 0, 1])
    assert peaks == ["chr1:1150-1651", "chr1:8750-9251"]


def test_merge_summits_drops_blacklisted_and_out_of_bounds_peaks():
    blacklist = build_intervals([("1", 1_250, 1_260)])
    assert merge_to_peak_names([100, 1_000, 5_000, 1_499_900], [9] * 4, 0, blacklist) == [
        "chr1:4750-5251"
    ]


def test_call_peaks_handles_rare_and_peakless_clusters(tmp_path):
    rows = simulate_fragments(SITES[5:], "common", 0, (300,), 100_000)
    rows += simulate_fragments(SITES[:5], "rare", 1, (7,), 200)
    rows += simulate_fragments([], "flat", 2, n_background=200)
    _, store = import_rows(rows, tmp_path, LENGTHS)
    assert not all(
        match_sites_to_peaks(call_peaks([store], None, None, SETTINGS, 0), SITES[:5], 100)
    )
    names = store.cells.index
    peaks = call_peaks([store], pd.Series(names, names), None, SETTINGS, 0)
    assert all(match_sites_to_peaks(peaks, SITES[5:]))
    assert all(match_sites_to_peaks(peaks, SITES[:5], 100))
    assert ((peaks["end"] - peaks["start"]) == 501).all()
    token = THREADS.set(3)
    assert call_peaks([store], pd.Series(names, names), None, SETTINGS, 0).equals(peaks)
    THREADS.reset(token)


@pytest.mark.parametrize("n_background", [2, 2_000, 60_000])
def test_call_peaks_has_few_false_positives_on_background(tmp_path, n_background):
    _, store = import_rows(simulate_fragments([], "a", 0, (), n_background), tmp_path, LENGTHS)
    peaks = call_peaks([store], None, build_intervals([("chr1", 0, 9)]), SETTINGS, 0)
    assert len(peaks) * SETTINGS["width"] < 0.005 * sum(LENGTHS.values())


def test_call_peaks_maps_contigs_without_genome_sizes(tmp_path):
    rows = simulate_fragments(SITES[:3] + SITES[-3:], "a", 0)
    stores = [
        import_rows([row for row in rows if row[0] == chrom], tmp_path, None)[1]
        for chrom in reversed(LENGTHS)
    ]
    assert all(
        match_sites_to_peaks(call_peaks(stores, None, None, SETTINGS, 0), SITES[:3] + SITES[-3:])
    )
