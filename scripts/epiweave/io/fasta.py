"""The reference sequence as one byte per base, and look-up of cytosine contexts.

pysam's readers are not used: FastaFile writes an index beside the input, FastxFile holds three
copies of a contig in memory, and neither reads zstd, bzip2 or xz.
"""

import string
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from epiweave.errors import InputError
from epiweave.genome.contigs import CONTIG_GAP, Contigs
from epiweave.io.limits import MAX_CONTIG_LENGTH, require_within_limit
from epiweave.io.text import iter_line_chunks

BASES = "ACGTN"
# Maps each byte to its index in BASES. Any other letter is N.
BASE_CODES = np.array([BASES.find(chr(byte).upper()) % 5 for byte in range(256)], np.uint8)
_C, _G, _N = (BASES.index(base) for base in "CGN")
_COMPLEMENT = np.array([BASES.index(base) for base in "TGCAN"], np.uint8)
_NO_BASE, _SYMBOLS = 255, (string.ascii_letters + "-*.").encode()
_BASE_TRANSLATION = bytes(BASE_CODES[byte] if byte in _SYMBOLS else _NO_BASE for byte in range(256))


def write_bases(fasta: Path, path: Path) -> Contigs:
    """Write a FASTA's base codes along the genome axis, with N between contigs."""
    lengths: dict[str, int] = {}
    gap = bytes([_N]) * CONTIG_GAP
    with open(path, "wb") as output:
        for header, sequence in _iter_fasta_chunks(fasta):
            if header is not None:
                output.write(gap if lengths else b"")
                name = next(iter(header.decode(errors="replace").split()), "")
                if not name or name in lengths:
                    cause = f"duplicate contig {name!r}" if name else "a header line has no name"
                    raise InputError(fasta, cause, "Use a unique name for each contig")
                lengths[name] = 0
            bases = sequence.translate(_BASE_TRANSLATION, string.whitespace.encode())
            if bases and not lengths:
                break
            if _NO_BASE in bases:
                raise InputError(
                    fasta, f"{name} contains invalid characters", "Provide a FASTA file"
                )
            if bases:
                lengths[name] += output.write(bases)
                require_within_limit(lengths[name], MAX_CONTIG_LENGTH, "bases in a contig", fasta)
        output.write(gap)
    if not lengths:
        raise InputError(fasta, "the first line is not a > header", "Provide a FASTA file")
    if not any(lengths.values()):
        raise InputError(fasta, "the file contains no bases", "Provide a FASTA file")
    return Contigs.from_lengths(lengths)


def _iter_fasta_chunks(fasta: Path) -> Iterator[tuple[bytes | None, bytes]]:
    """Yield chunks of sequence lines, each with the header that directly precedes it, or None."""
    for text in iter_line_chunks(fasta, MAX_CONTIG_LENGTH):
        continuation, *records = (b"\n" + text).split(b"\n>")
        yield None, continuation
        for record in records:
            header, _, sequence = record.partition(b"\n")
            yield header, sequence


def open_bases(path: Path) -> np.ndarray:
    return np.asarray(np.memmap(path, np.uint8, "r"))


def look_up_cytosines(
    bases: np.ndarray, positions: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return, for genome axis positions, a cytosine mask, a minus-strand mask and the flanks."""
    site_bases = bases[positions]
    minus = site_bases == _G
    direction, flanks = np.where(minus, -1, 1), np.zeros(len(site_bases), np.uint8)
    for offset in (-1, 1, 2):
        base = bases[positions + offset * direction]
        flanks = flanks * 5 + np.where(minus, _COMPLEMENT[base], base)
    return minus | (site_bases == _C), minus, flanks
