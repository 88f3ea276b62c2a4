import logging

import numpy as np
import pytest

from epiweave.assays.atac.counting import count_features
from epiweave.assays.atac.spaces import count_windows
from epiweave.errors import InputError
from epiweave.genome.contigs import Contigs
from epiweave.genome.intervals import name_by_position, tile_genome
from reads import LENGTHS, build_intervals, generate_fragments, import_rows, read_stored_fragments

FRAGMENTS = generate_fragments(300)


def test_import_reconciles_and_logs_contig_names(tmp_path, caplog):
    rows = [(chrom.removeprefix("chr"), *rest) for chrom, *rest in FRAGMENTS]
    with caplog.at_level(logging.INFO, "epiweave"):
        cells, store = import_rows([*rows, ("MT", 5, 90, "a")], tmp_path)
    assert read_stored_fragments(store) == FRAGMENTS
    assert cells.obs.loc["a", "mito_fraction"] == 1
    assert "such as 1 to chr1" in caplog.text


def test_find_indices_resolves_refseq_accessions():
    contigs = Contigs.from_lengths({"chr1": 9, "chrX": 9, "chrM": 9})
    names = ["NC_000001.11", "NC_000023.10", "NC_012920.1", "x", "chr11"]
    assert contigs.find_indices(names).tolist() == [0, 1, 2, 1, -1]


@pytest.mark.parametrize(
    ("lengths", "genes", "message"),
    [
        (LENGTHS | {"chr1": 30_000}, None, "assembly mismatch: .* far past their contig's end"),
        ({"2L": 90_000}, None, "The file has 'chr1'.*the genome has '2L'"),
        (LENGTHS, build_intervals([("2L", 5, 90, "+")]), "genome.genes.*'2L'.*of the data.*'chr1'"),
    ],
)
def test_import_rejects_wrong_assembly(tmp_path, lengths, genes, message):
    with pytest.raises(InputError, match=message):
        import_rows(FRAGMENTS, tmp_path, lengths, genes)


def test_count_windows_unifies_inferred_contigs_across_samples(tmp_path):
    first_store = import_rows([("chr2", 10, 90, "a"), ("chr10", 600, 700, "a")], tmp_path, None)[1]
    second_store = import_rows([("1", 10, 90, "a"), ("10", 650, 1_200, "a")], tmp_path, None)[1]
    counts, windows = count_windows([first_store, second_store], 500, "insertion")
    names = ["1:0-90", "chr2:0-90", "chr10:500-1000", "chr10:1000-1200"]
    assert list(name_by_position(windows).index) == names
    assert counts.load().toarray().tolist() == [[0, 2, 2, 0], [2, 0, 1, 1]]


def test_import_supports_50000_scaffolds(tmp_path):
    lengths = {f"sc_{n}-b": 900 for n in range(50_000)}
    fragments = [(name, 400, 600, "ab"[n % 2]) for n, name in enumerate(lengths)]
    genes = build_intervals([("sc_7-b", 400, 800, "+")], ["A"])
    cells, store = import_rows(fragments, tmp_path, lengths, genes)
    counts, windows = count_windows([store], 500, "paired_insertion")
    assert counts.shape == (2, 100_000)
    assert (counts.load().sum(axis=0) == 1).all()
    assert name_by_position(windows).index[-1] == "sc_49999-b:500-900"
    assert (cells.obs["tss_enrichment"] > 0).tolist() == [False, True]


def test_import_supports_large_contigs_and_64_bit_axis(tmp_path):
    lengths = dict.fromkeys(["chr1", "chr2", "chr3"], 2**31 - 1)
    fragments = [
        (chrom, start, start + 99, "a") for chrom in lengths for start in (2**29, 2**31 - 100)
    ]
    _, store = import_rows(fragments, tmp_path, lengths)
    assert read_stored_fragments(store) == fragments
    features = build_intervals(
        [("chr3", 2**31 - 2, 2**31 - 1), ("chr3", 0, 2**29), ("chr2", 0, 2**31)]
    )
    assert count_features([store], features, "insertion")[0].toarray().tolist() == [[1, 0, 4]]


def test_tile_genome_covers_each_base_once():
    windows = tile_genome(Contigs.from_lengths({"a": 1_000, "b": 1, "c": 501}), 500)
    expected = [["a", 0, 500], ["a", 500, 1_000], ["b", 0, 1], ["c", 0, 500], ["c", 500, 501]]
    assert np.array(windows).tolist() == expected
