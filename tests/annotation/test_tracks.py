import gzip

import numpy as np
import pandas as pd
import pyBigWig
import pysam
import pytest

from epiweave.assays.atac.fragments.exporting import export_fragments
from epiweave.assays.atac.fragments.store import FragmentStore, split_stores_by_cluster
from epiweave.assays.atac.tracks import compute_coverage_track, write_tracks
from epiweave.genome.contigs import Contigs
from epiweave.io.bigwig import read_bin_means, write_bigwig
from epiweave.io.fragments.records import LENGTH_BITS

LENGTHS = {"chr1": 200_037, "chr2": 950, "empty": 500, "chr10": 60_000}


def write_store(path, fragments, lengths):
    contigs = Contigs.from_lengths(lengths)
    start = contigs.offsets[contigs.find_indices(fragments["chrom"])] + fragments["start"]
    packed = fragments.assign(packed=start.to_numpy() << LENGTH_BITS | fragments["length"])
    packed.sort_values(["cell", "packed"])["packed"].to_numpy(np.int64).tofile(path)
    sizes = fragments.groupby("cell").size()
    cells = pd.DataFrame({"n_fragments": sizes, "first_fragment": sizes.cumsum() - sizes})
    return FragmentStore(path, contigs, cells)


@pytest.fixture
def fragments():
    """Background fragments, a peak, single insertions, and both ends of each contig."""
    rng = np.random.default_rng(0)
    rows = [("chr1", start, rng.integers(0, 400)) for start in rng.integers(0, 199_000, 600)]
    rows += [("chr10", start, 80) for start in rng.integers(30_000, 30_200, 400)]
    for chrom in ("chr1", "chr2", "chr10"):
        rows += [(chrom, 0, 0), (chrom, LENGTHS[chrom] - 60, 60)]
    table = pd.DataFrame(rows, columns=["chrom", "start", "length"])
    return table.assign(cell=[f'my "s":{n}' for n in rng.integers(0, 8, len(table))])


@pytest.fixture
def stores(fragments, tmp_path):
    """Two stores with different genome axes, as when `genome.sizes` is not set."""
    in_first_sample = fragments["cell"] < 'my "s":4'
    other_lengths = {"chr10": 60_000, "chr2": 950, "chr1": 200_037}
    return [
        write_store(tmp_path / "a", fragments[in_first_sample], LENGTHS),
        write_store(tmp_path / "b", fragments[~in_first_sample], other_lengths),
    ]


def compute_expected_coverage(fragments, chrom, bin_size):
    insertions = [(contig, start) for contig, start, _, _ in fragments.to_numpy()]
    insertions += [(contig, start + n - 1) for contig, start, n, _ in fragments.to_numpy() if n]
    values = np.zeros(LENGTHS[chrom])
    for contig, position in insertions:
        if contig == chrom:
            values[position - position % bin_size :][:bin_size] += 1e6 / len(insertions)
    return values


def read_base_values(path, chrom):
    with pyBigWig.open(str(path)) as file:
        return np.nan_to_num(file.values(chrom, 0, LENGTHS[chrom]))


@pytest.mark.parametrize("bin_size", [10, 100, 333])
def test_cluster_tracks_equal_insertions_per_million(fragments, stores, tmp_path, bin_size):
    clusters = pd.Series(list("12121111"), sorted(set(fragments["cell"])), "category")
    settings = {"bin_size": bin_size, "max_exact_bins": None}
    write_tracks(split_stores_by_cluster(stores, clusters), tmp_path, settings)
    for name in "12":
        cluster_fragments = fragments[fragments["cell"].map(clusters) == name]
        for chrom in LENGTHS:
            actual = read_base_values(tmp_path / f"cluster_{name}.bw", chrom)
            np.testing.assert_allclose(
                actual, compute_expected_coverage(cluster_fragments, chrom, bin_size), rtol=1e-5
            )


def test_background_averaging_preserves_peaks_and_total(fragments, tmp_path):
    store = write_store(tmp_path / "store", fragments, LENGTHS)
    exact, averaged = (
        compute_coverage_track([store], 100, None),
        compute_coverage_track([store], 100, 10),
    )
    assert len(averaged.start) < len(exact.start) / 5
    assert (averaged.end - averaged.start).max() == 10_000
    n_bins = np.ceil((averaged.end - averaged.start) / 100)
    assert averaged.value @ n_bins == pytest.approx(1e6)
    write_bigwig(averaged, store.contigs, tmp_path / "t.bw")
    peak = slice(30_000, 30_300)
    expected = compute_expected_coverage(fragments, "chr10", 100)[peak]
    np.testing.assert_allclose(
        read_base_values(tmp_path / "t.bw", "chr10")[peak], expected, rtol=1e-5
    )


def test_read_means_counts_uncovered_bases_as_zero(fragments, tmp_path):
    store = write_store(tmp_path / "store", fragments, LENGTHS)
    write_bigwig(compute_coverage_track([store], 100, None), store.contigs, tmp_path / "t.bw")
    edges = np.arange(1_050, 76_051, 750)
    expected = (
        compute_expected_coverage(fragments, "chr1", 100)[1_050:76_050]
        .reshape(-1, 750)
        .mean(axis=1)
    )
    actual = read_bin_means(tmp_path / "t.bw", "chr1", edges)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)
    assert not read_bin_means(tmp_path / "t.bw", "empty", np.array([0, 100, 500])).any()


def test_export_handles_many_scaffolds_and_long_chromosome(tmp_path):
    lengths = {"long": 2**30} | {f"scaffold_{n}": 2_000 for n in range(50_000)}
    rows = [("long", 2**30 - 50, 50, "a"), ("scaffold_49999", 10, 50, "a")]
    table = pd.DataFrame(rows, columns=["chrom", "start", "length", "cell"])
    store = write_store(tmp_path / "store", table, lengths)
    write_bigwig(compute_coverage_track([store], 1_024, None), store.contigs, tmp_path / "t.bw")
    with pyBigWig.open(str(tmp_path / "t.bw")) as file:
        assert file.intervals("long") == ((2**30 - 1_024, 2**30, 5e5),)
        assert file.intervals("scaffold_49999") == ((0, 1_024, 5e5),)
    export_fragments({tmp_path / "f.tsv.gz": [store]})
    with pysam.TabixFile(str(tmp_path / "f.tsv.gz"), index=str(tmp_path / "f.tsv.gz.csi")) as file:
        assert len(list(file.fetch("long", 2**30 - 10, 2**30))) == 1


def test_export_fragments_round_trips_sorted_and_indexed(fragments, stores, tmp_path):
    export_fragments({(path := tmp_path / "f.tsv.gz"): stores})
    expected = [
        f"{chrom}\t{start}\t{start + max(length, 1)}\t{cell}\t1"
        for chrom, start, length, cell in fragments.to_numpy()
    ]
    assert sorted(gzip.decompress(path.read_bytes()).decode().splitlines()) == sorted(expected)
    with pysam.TabixFile(str(path)) as file:
        assert len(list(file.fetch("chr10", 29_000, 31_000))) == 400
