from itertools import product

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from numpy.lib.stride_tricks import sliding_window_view
from scipy.sparse import csr_matrix

from epiweave.errors import InputError
from epiweave.genome.contigs import Contigs
from epiweave.genome.intervals import name_by_position
from epiweave.io.fasta import write_bases
from epiweave.io.motifs import Motif
from epiweave.regulation.motifs import scanning
from epiweave.regulation.motifs.expression import find_expressed_factors
from epiweave.regulation.motifs.hits import find_motif_hits, has_sequence
from epiweave.regulation.motifs.scanning import (
    compute_base_losses,
    compute_max_loss,
    scan_sequences,
)
from epiweave.regulation.motifs.sequences import (
    compute_gc_content,
    read_peak_sequences,
    require_same_lengths,
)
from epiweave.runtime.checks.motifs import check_motifs, has_motifs, resolve_motif_settings
from epiweave.runtime.settings.validation import complete_settings

GATA = Motif("m", "GATA1", np.eye(4)[["ACGT".index(base) for base in "AGATAAGG"]])
FASTA = ">1\nCCCCagataaggCCCC" + "TTCCTTATCTTT" + "AGATNAGGAAAA" + "N" * 10 + "\n>MT\nACGT\n"


def build_peaks(*intervals):
    return name_by_position(pd.DataFrame(intervals, columns=["chrom", "start", "end"]))


def load_sequences(directory, intervals):
    (directory / "genome.fa").write_text(FASTA)
    contigs = write_bases(directory / "genome.fa", directory / "bases")
    return read_peak_sequences(intervals, directory / "bases", contigs)


def has_hit_by_brute_force(sequence, losses, max_loss):
    if len(sequence) < len(losses):
        return False
    windows = sliding_window_view(sequence, len(losses))
    windows = windows[(windows < 4).all(axis=1)]
    both_strands = np.vstack([windows, 3 - windows[:, ::-1]])
    return (losses[np.arange(len(losses)), both_strands].sum(axis=1) <= max_loss).any()


@pytest.mark.parametrize("seed", range(3))
def test_scan_sequences_matches_brute_force(seed, monkeypatch):
    monkeypatch.setattr(scanning, "BASE_BLOCK_SIZE", 3_000)
    rng = np.random.default_rng(seed)
    widths = [*range(3, 18), 30, 100]
    matrices = [rng.dirichlet([rng.choice([0.1, 0.5, 5])] * 4, width) for width in widths]
    base_probabilities = [0.245] * 4 + [0.02]
    sequences = [
        rng.choice(5, n, p=base_probabilities).astype(np.uint8)
        for n in [0, *rng.integers(0, 300, 50)]
    ]
    sequences += [matrix.argmax(axis=1).astype(np.uint8) for matrix in matrices]
    thresholds = [
        (losses, compute_max_loss(losses, 1e-3)) for losses in map(compute_base_losses, matrices)
    ]
    expected = np.array(
        [
            [has_hit_by_brute_force(sequence, *threshold) for threshold in thresholds]
            for sequence in sequences
        ]
    )
    assert 0.1 < expected.mean() < 0.6
    assert np.array_equal(scan_sequences(sequences, matrices, 1e-3).toarray(), expected)


@pytest.mark.parametrize("p", [1e-3, 2e-4])
def test_max_loss_is_largest_within_p(p):
    losses = compute_base_losses(np.random.default_rng(0).dirichlet([0.5] * 4, 7))
    all_losses = losses[np.arange(7), list(product(range(4), repeat=7))].sum(axis=1)
    max_loss = compute_max_loss(losses, p)
    assert (all_losses <= max_loss).mean() <= p < (all_losses <= max_loss + 1).mean()


def test_motif_hits_handle_contig_aliases_soft_masking_and_gaps(tmp_path):
    bounds = [(0, 16), (16, 28), (28, 40), (5, 16), (40, 60)]
    intervals = build_peaks(*(("chr1", *interval) for interval in bounds), ("scaffold", 0, 9))
    (tmp_path / "chip.bed").write_text("1\t27\t29\n1\t60\t70\n")
    chip = {"CTCF": tmp_path / "chip.bed"}
    hits = find_motif_hits(intervals, load_sequences(tmp_path, intervals), [GATA, GATA], chip, 5e-5)
    assert hits.var["factor"].to_dict() == {"m": "GATA1", "m-1": "GATA1", "CTCF": "CTCF"}
    assert [list(column.indices) for column in hits.X.T.tocsr()] == [[0, 1], [0, 1], [1, 2]]
    assert hits.obs["gc"].iloc[:2].tolist() == [11 / 16, 3 / 12]
    assert has_sequence(hits).tolist() == [True] * 4 + [False] * 2


@pytest.mark.parametrize(
    ("intervals", "message"),
    [
        ([("2L", 0, 9)], "contigs missing from the FASTA .*2L"),
        ([("chr1", 0, 9), ("chr1", 70, 80)], "chr1:70-80.* past the end"),
        ([("chr1", 40, 50)], "are mostly N"),
    ],
)
def test_peak_sequences_reject_wrong_assembly(tmp_path, intervals, message):
    with pytest.raises(InputError, match=f"genome.fasta.*{message}"):
        compute_gc_content(load_sequences(tmp_path, build_peaks(*intervals)))


def test_require_same_lengths_ignores_mitochondrion():
    sizes = Contigs.from_lengths({"chr1": 100, "chrM": 16_571})
    require_same_lengths(Contigs.from_lengths({"1": 100, "MT": 16_569}), sizes)
    with pytest.raises(InputError, match="different assemblies"):
        require_same_lengths(Contigs.from_lengths({"1": 101}), sizes)


def test_motif_hits_reject_non_overlapping_chip_peaks(tmp_path):
    (tmp_path / "chip.bed").write_text("2L\t0\t9\n")
    with pytest.raises(InputError, match=r"chip\.bed.*2L.*chr1"):
        find_motif_hits(
            build_peaks(("chr1", 0, 9)), None, [], {"CTCF": tmp_path / "chip.bed"}, 5e-5
        )


def test_expressed_dimer_requires_both_subunits_in_one_cluster():
    counts = csr_matrix([[1, 2, 0, 0], [3, 1, 0, 0], [0, 0, 1, 1], [0, 0, 5, 0]])
    cells = pd.DataFrame({"cluster": list("aabb")}, list("wxyz"))
    rna = AnnData(obs=cells, var=pd.DataFrame(index=["Fos", "Jun", "Maf", "Sox2"]))
    factors, blocks = ["FOS::JUN", "FOS::MAF", "MAF", "SOX2", "PAX6"], [counts[:1], counts[1:]]
    assert find_expressed_factors(factors, rna, blocks, 0.6) == {"FOS::JUN", "MAF"}
    with pytest.raises(InputError, match=r"PAX6.*Fos"):
        find_expressed_factors(["PAX6"], rna, blocks, 0.6)


def build_settings(fasta=None, **sections):
    return complete_settings({"samples": "s", "genome": {"fasta": fasta}, **sections})


def test_motif_settings_default_to_jaspar_with_fasta():
    assert resolve_motif_settings(build_settings("genome.fa"))["jaspar"] == "vertebrates"
    assert (
        resolve_motif_settings(build_settings("genome.fa", motifs={"files": ["custom"]}))["jaspar"]
        is None
    )
    assert has_motifs(build_settings(motifs={"chip": {"CTCF": "ctcf.bed"}}), ["atac"])
    assert not has_motifs(build_settings(), ["atac"])
    assert not has_motifs(build_settings("genome.fa"), ["methylation"])
    assert not has_motifs(build_settings("genome.fa", motifs={"jaspar": None}), ["atac"])


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"files": ["absent.meme"]}, "absent.meme"),
        ({"chip": {"CTCF": "absent.bed"}}, "absent.bed"),
        ({"only_expressed": True}, "assay rna"),
        ({"compare_topics": [2, 2]}, "not two topics"),
        ({"compare_topics": [1, 2]}, "no topics are fitted"),
    ],
)
def test_check_motifs_rejects_invalid_settings(section, message):
    with pytest.raises(InputError, match=message):
        check_motifs(build_settings(motifs=section), ["atac"])
