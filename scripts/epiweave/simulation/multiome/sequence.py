"""Simulation of a genome sequence with per-peak GC content and binding sites."""

from pathlib import Path

import numpy as np
import pandas as pd

# Consensus sequences of JASPAR's MA0138, MA0083, MA0154, MA0046 and MA0509.
CONSENSUS = {
    "REST": "TCAGCACCWYGGACAGCKSC",
    "SRF": "TGMCCATATATGGKCA",
    "EBF1": "TCCCCAGGGGA",
    "HNF1A": "RTTAATNATTAAC",
    "RFX1": "SGTTGCCATGGCAACS",
}
MISMATCH_RATE = 0.05
BACKGROUND_GC = 0.41
LINE_LENGTH = 60
_IUPAC_BASES = {"R": "AG", "Y": "CT", "S": "CG", "W": "AT", "K": "GT", "M": "AC", "N": "ACGT"}
_COMPLEMENT = str.maketrans("ACGT", "TGCA")


def simulate_sequence(
    lengths: dict[str, int], peaks: pd.DataFrame, sites: pd.DataFrame, seed: int
) -> dict[str, bytes]:
    """Simulate each contig. `peaks` has coordinates and `gc`; `sites` is peaks by factors."""
    rng = np.random.default_rng(seed)
    bases = {chrom: _sample_bases(length, BACKGROUND_GC, rng) for chrom, length in lengths.items()}
    peak_rows = peaks[["chrom", "start", "end", "gc"]].itertuples(index=False)
    for (chrom, start, end, gc), is_bound in zip(peak_rows, sites.to_numpy(), strict=True):
        bases[chrom][start:end] = _sample_bases(end - start, gc, rng)
        # Slots of 24 bases around the summit keep two sites from overwriting each other.
        slots = (start + end) // 2 + 24 * (rng.permutation(8) - 4)
        for factor, slot in zip(sites.columns[is_bound], slots, strict=False):
            site = _sample_binding_site(CONSENSUS[factor], rng)
            bases[chrom][slot : slot + len(site)] = site
    return {chrom: bytes(letters) for chrom, letters in bases.items()}


def write_fasta(sequence: dict[str, bytes], path: Path) -> None:
    with open(path, "wb") as file:
        for chrom, bases in sequence.items():
            lines = (
                bases[offset : offset + LINE_LENGTH] for offset in range(0, len(bases), LINE_LENGTH)
            )
            file.write(b"\n".join([b">" + chrom.encode(), *lines, b""]))


def _sample_bases(length: int, gc: float, rng: np.random.Generator) -> bytearray:
    n_gc_pairs = round(128 * gc)
    return bytearray(rng.bytes(length).translate(b"GC" * n_gc_pairs + b"AT" * (128 - n_gc_pairs)))


def _sample_binding_site(consensus: str, rng: np.random.Generator) -> bytes:
    """Sample a site on a random strand. Mismatches make some undetectable by a motif scan."""
    codes = ("N" if rng.random() < MISMATCH_RATE else code for code in consensus)
    choices = (_IUPAC_BASES.get(code, code) for code in codes)
    site = "".join(letters[rng.integers(len(letters))] for letters in choices)
    return (site if rng.random() < 0.5 else site.translate(_COMPLEMENT)[::-1]).encode()
