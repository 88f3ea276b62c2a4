"""Peak sequences, and checks that the FASTA matches the peaks' assembly."""

from pathlib import Path

import numpy as np
import pandas as pd

from epiweave.errors import InputError, format_examples
from epiweave.genome.contigs import MITOCHONDRION, Contigs, normalise_contig_name
from epiweave.io.fasta import BASES, open_bases

# Unplaced scaffolds have many naming conventions, and contain few peaks.
MAX_MISSING_CONTIG_FRACTION = 0.2
_SOURCE = "Setting genome.fasta"
_HINT = "Use the FASTA of the assembly that the reads were mapped to, or set motifs.jaspar to null"


def read_peak_sequences(peaks: pd.DataFrame, bases: Path, contigs: Contigs) -> list[np.ndarray]:
    """Return views of the genome's base codes. A peak on a missing contig gets an empty one."""
    _require_peaks_within_contigs(peaks, contigs)
    genome = open_bases(bases)
    return [genome[start:end] for start, end in zip(*contigs.map_to_axis(peaks), strict=True)]


def compute_gc_content(sequences: list[np.ndarray]) -> np.ndarray:
    """Compute each sequence's GC fraction, or NaN if at least half of its bases are N."""
    counts = np.array([np.bincount(sequence, minlength=len(BASES)) for sequence in sequences])
    n_called_bases = counts[:, :4].sum(axis=1)
    gc = np.where(
        n_called_bases > counts[:, 4],
        counts[:, 1:3].sum(axis=1) / np.maximum(n_called_bases, 1),
        np.nan,
    )
    if (fraction := np.isnan(gc).mean()) > 0.5:
        cause = f"{fraction:.0%} of the peaks are mostly N: hard-masked FASTA or wrong assembly"
        raise InputError(_SOURCE, cause, f"{_HINT}. It must not be hard-masked")
    return gc


def require_same_lengths(contigs: Contigs, sizes: Contigs) -> None:
    """Compare nuclear contig lengths only: hg19 and GRCh37 differ just in the mitochondrion."""
    nuclear = sizes.select_nuclear()
    for (name, length), index in zip(
        nuclear.items(), contigs.find_indices(nuclear.names), strict=True
    ):
        if index >= 0 and contigs.lengths[index] != length:
            cause = (
                f"{contigs.names[index]!r} has {contigs.lengths[index]:,} bases, but {name!r} has "
                f"{length:,} in genome.sizes, so they are different assemblies"
            )
            raise InputError(_SOURCE, cause, _HINT)


def _require_peaks_within_contigs(peaks: pd.DataFrame, contigs: Contigs) -> None:
    contig = contigs.find_column_indices(peaks["chrom"])
    if (fraction := (contig < 0).mean()) > MAX_MISSING_CONTIG_FRACTION:
        missing = format_examples(peaks["chrom"][contig < 0].unique())
        cause = (
            f"{fraction:.0%} of the peaks are on contigs missing from the FASTA ({missing}); "
            f"it has {format_examples(contigs.names)}"
        )
        raise InputError(_SOURCE, cause, _HINT)
    is_nuclear = np.array([normalise_contig_name(name) != MITOCHONDRION for name in contigs.names])
    # A fixed-width peak may extend past a contig's end, but cannot start beyond it.
    is_outside = (contig >= 0) & is_nuclear[contig] & (peaks["start"] >= contigs.lengths[contig])
    if is_outside.any():
        cause = (
            f"{is_outside.sum():,} of the peaks ({format_examples(peaks.index[is_outside], 2)}) "
            "start past the end of their contig, so the FASTA is from another assembly"
        )
        raise InputError(_SOURCE, cause, _HINT)
