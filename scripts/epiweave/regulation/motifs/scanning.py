"""Exact motif scanning on both strands.

A match may score at most a fixed loss below the motif's maximum. That excludes nearly every 8-mer
at the motif's most informative window, so the sequence is indexed by 8-mer and only the positions
of the remaining seeds are scored. No match is missed.
"""

from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.sparse import csr_matrix

from epiweave.io.fasta import BASES
from epiweave.numerics.kernels import compile_kernel
from epiweave.numerics.parallel import map_ordered, split_into_blocks
from epiweave.numerics.row_blocks import stack_rows

# Fraction of each position's probability that is spread uniformly, to avoid zeros.
SMOOTHING = 0.01
STEPS_PER_BIT = 100
BASE_BLOCK_SIZE = 1 << 19
SEED_LENGTH, WORD_LENGTH = 8, 4
_N = BASES.index("N")
_N_PENALTY = 1 << 24


class _Pattern(NamedTuple):
    """One strand of a motif: the seeds that can match, and each one's remaining loss budget.

    `word_losses` has one row for the word at each of `offsets` from the seed.
    """

    seeds: np.ndarray
    loss_budgets: np.ndarray
    offsets: np.ndarray
    word_losses: np.ndarray


def compute_log_odds(probabilities: np.ndarray) -> np.ndarray:
    return np.log2(4 * (1 - SMOOTHING) * probabilities + SMOOTHING)


def compute_base_losses(probabilities: np.ndarray) -> np.ndarray:
    """Compute each base's score deficit from the best at its position, in integer steps."""
    scores = compute_log_odds(probabilities)
    return np.rint((scores.max(axis=1, keepdims=True) - scores) * STEPS_PER_BIT).astype(np.int32)


def compute_max_loss(losses: np.ndarray, p: float) -> int:
    """Find the largest loss that random sequence stays within with probability at most `p`.

    It is 0 for a motif so short that even its best match has a probability above `p`.
    """
    probabilities = np.ones(1)
    for position in losses.tolist():
        previous, probabilities = probabilities / 4, np.zeros(len(probabilities) + max(position))
        for loss in position:
            probabilities[loss : loss + len(previous)] += previous
    return max(int(np.searchsorted(probabilities.cumsum(), p, side="right")) - 1, 0)


def scan_sequences(
    sequences: Sequence[np.ndarray], matrices: Sequence[np.ndarray], p: float
) -> csr_matrix:
    """Return a sequences x motifs hit matrix.

    `sequences` hold base codes, and `matrices` hold base probabilities.
    """
    motifs = [_build_strand_patterns(compute_base_losses(matrix), p) for matrix in matrices]
    margin = max(map(len, matrices)) + SEED_LENGTH
    block_size = BASE_BLOCK_SIZE * len(sequences) // (sum(map(len, sequences)) + len(sequences)) + 1
    sequence_blocks = (sequences[rows] for rows in split_into_blocks(len(sequences), block_size))
    return stack_rows(map_ordered(partial(_scan_block, motifs, margin), sequence_blocks))


def _build_strand_patterns(losses: np.ndarray, p: float) -> list[_Pattern]:
    max_loss = compute_max_loss(losses, p)
    return [_build_pattern(strand, max_loss) for strand in (losses, losses[::-1, ::-1])]


def _build_pattern(losses: np.ndarray, max_loss: int) -> _Pattern:
    width = len(losses)
    # Flanking positions accept any base; positions within the motif never accept N.
    padded = np.zeros((WORD_LENGTH + width + SEED_LENGTH, len(BASES)), np.int32)
    padded[WORD_LENGTH : WORD_LENGTH + width] = np.c_[losses, np.full(width, _N_PENALTY)]
    information = np.minimum(padded[:, :_N], max_loss + 1).sum(axis=1)
    window_information = sliding_window_view(
        information[WORD_LENGTH : WORD_LENGTH + max(width, SEED_LENGTH)], SEED_LENGTH
    ).sum(axis=1)
    start = WORD_LENGTH + int(window_information.argmax())
    halves = (
        _compute_word_losses(padded[offset : offset + WORD_LENGTH, :_N])
        for offset in (start, start + WORD_LENGTH)
    )
    loss_budgets = max_loss - np.add.outer(*halves).ravel()
    seeds = np.flatnonzero(loss_budgets >= 0)

    # The seed's words are kept, and sorted last, only to reject N.
    padded[start : start + SEED_LENGTH, :_N] = information[start : start + SEED_LENGTH] = 0
    words = sorted(
        range(start % WORD_LENGTH, WORD_LENGTH + width, WORD_LENGTH),
        key=lambda offset: -information[offset : offset + WORD_LENGTH].sum(),
    )
    word_losses = np.array(
        [_compute_word_losses(padded[offset : offset + WORD_LENGTH]) for offset in words]
    )
    return _Pattern(seeds, loss_budgets[seeds], np.array(words) - start, word_losses)


def _compute_word_losses(losses: np.ndarray) -> np.ndarray:
    """Compute the loss of every word, indexed by word code."""
    return reduce(np.add.outer, losses).ravel()


def _scan_block(
    motifs: list[list[_Pattern]], margin: int, sequences: Sequence[np.ndarray]
) -> csr_matrix:
    gap = bytes([_N])
    joined = gap * margin + gap.join(map(np.ndarray.tobytes, sequences)) + gap * margin
    index = _build_seed_index(np.frombuffer(joined, np.uint8))
    lengths = np.array([len(sequence) + 1 for sequence in sequences])
    lengths[0] += margin
    sequence_indices = np.repeat(np.arange(len(sequences), dtype=np.int32), lengths)
    candidates = np.empty((len(joined), 2), np.int32)
    hits = np.zeros((len(motifs), len(sequences)), bool)
    for has_hit, strands in zip(hits, motifs, strict=True):
        for pattern in strands:
            _mark_hits(*pattern, *index, sequence_indices, candidates, has_hit)
    return csr_matrix(hits.T)


@compile_kernel
def _build_seed_index(bases: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the word code at each position, and the positions by seed with their `indptr`.

    Seeds encode N as A.
    """
    n_positions = len(bases) - SEED_LENGTH + 1
    words, seeds = np.zeros(len(bases), np.uint16), np.zeros(n_positions, np.uint16)
    for offset in range(WORD_LENGTH):
        for position in range(len(bases) - offset):
            words[position] = words[position] * (_N + 1) + bases[position + offset]
    for offset in range(SEED_LENGTH):
        for position in range(n_positions):
            seeds[position] = seeds[position] << 2 | bases[position + offset] & 3
    indptr = np.zeros(4**SEED_LENGTH + 2, np.int32)
    for position in range(n_positions):
        indptr[seeds[position] + 2] += bases[position] != _N
    indptr = indptr.cumsum()
    positions = np.empty(indptr[-1], np.int32)
    for position in range(n_positions):
        if bases[position] != _N:
            positions[indptr[seeds[position] + 1]] = position
            indptr[seeds[position] + 1] += 1
    return words, positions, indptr


@compile_kernel
def _mark_hits(
    seeds: np.ndarray,
    loss_budgets: np.ndarray,
    offsets: np.ndarray,
    word_losses: np.ndarray,
    words: np.ndarray,
    positions: np.ndarray,
    indptr: np.ndarray,
    sequence_indices: np.ndarray,
    candidates: np.ndarray,
    has_hit: np.ndarray,
) -> None:
    """Filter the candidate positions word by word, compacting them in place, branch-free.

    Unsigned indices avoid Numba's check for negative indices.
    """
    n_candidates = 0
    for seed_index, seed in enumerate(seeds):
        for entry in range(indptr[seed], indptr[seed + 1]):
            position = positions[np.uint32(entry)]
            budget = (
                loss_budgets[seed_index] - word_losses[0, words[np.uint32(position + offsets[0])]]
            )
            candidates[np.uint32(n_candidates), 0], candidates[np.uint32(n_candidates), 1] = (
                position,
                budget,
            )
            n_candidates += budget >= 0
    for word in range(1, len(offsets)):
        n_previous, n_candidates = n_candidates, 0
        for entry in range(n_previous):
            position = candidates[entry, 0]
            budget = (
                candidates[entry, 1] - word_losses[word, words[np.uint32(position + offsets[word])]]
            )
            candidates[np.uint32(n_candidates), 0], candidates[np.uint32(n_candidates), 1] = (
                position,
                budget,
            )
            n_candidates += budget >= 0
    for entry in range(n_candidates):
        has_hit[sequence_indices[candidates[entry, 0]]] = True
