"""Passes over the non-zero counts. Each takes O(nnz x topics) time."""

from itertools import pairwise

import numpy as np
from scipy.sparse import coo_matrix, csc_matrix, csr_matrix

from epiweave.numerics.kernels import compile_float_kernel
from epiweave.numerics.parallel import map_ordered, split_into_blocks

INFERENCE_ITERATIONS = 30
_CHUNK_ENTRIES = 1 << 19
_MAX_CHUNKS = 16
_SIMD_WIDTH = 8


def compute_expected_counts(
    counts: csr_matrix | csc_matrix, compositions: np.ndarray, topics: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Run the E-step: expected counts per topic by cell and by feature, and the sum of x log p.

    CSC input is faster if there are fewer cells than features.
    """
    axis_order = 1 if counts.format == "csr" else -1
    major, minor = (_pad_to_simd_width(factor) for factor in (compositions, topics)[::axis_order])
    by_major, by_minor, total = np.zeros_like(major), np.zeros_like(minor), 0.0

    def process_chunk(rows: slice) -> tuple[np.ndarray, float]:
        indptr = counts.indptr[rows.start : rows.stop + 1]
        sums, probabilities = _accumulate_expected_counts(
            counts.data, counts.indices, indptr, major[rows], minor, by_major[rows]
        )
        return sums, (np.log(probabilities) * counts.data[indptr[0] : indptr[-1]]).sum(dtype=float)

    for sums, chunk_total in map_ordered(process_chunk, _split_chunks(counts)):
        by_minor += sums
        total += chunk_total
    by_cell, by_feature = (
        sums[:, : topics.shape[1]] for sums in (by_major, by_minor)[::axis_order]
    )
    return compositions * by_cell, topics * by_feature, total


def infer_compositions(
    counts: csr_matrix, topics: np.ndarray, prior: np.ndarray, capture_rates: np.ndarray
) -> np.ndarray:
    """Infer compositions by EM with fixed topics. `prior` and `capture_rates` are per cell."""
    topics, prior, capture_rates = (
        np.array(array, np.float32, order="C") for array in (topics, prior, capture_rates)
    )

    def infer_chunk(rows: slice) -> np.ndarray:
        indptr = counts.indptr[rows.start : rows.stop + 1]
        return _infer_chunk_compositions(
            counts.data, counts.indices, indptr, topics, prior[rows], capture_rates[rows]
        )

    return np.concatenate(list(map_ordered(infer_chunk, _split_chunks(counts))))


def predict_entry_probabilities(
    entries: coo_matrix, compositions: np.ndarray, topics: np.ndarray
) -> np.ndarray:
    """Evaluate `compositions @ topics.T` at the stored entries only."""
    probabilities = np.empty(entries.nnz)
    for block in split_into_blocks(entries.nnz, 1 << 14):
        probabilities[block] = np.einsum(
            "ik,ik->i", compositions[entries.row[block]], topics[entries.col[block]]
        )
    return probabilities


def _split_chunks(counts: csr_matrix | csc_matrix) -> list[slice]:
    n_chunks = min(counts.nnz // _CHUNK_ENTRIES + 1, _MAX_CHUNKS)
    boundaries = np.searchsorted(counts.indptr, np.arange(n_chunks) * counts.nnz / n_chunks)
    return [slice(*ends) for ends in pairwise([*boundaries, len(counts.indptr) - 1])]


def _pad_to_simd_width(factor: np.ndarray) -> np.ndarray:
    """Pad the topic axis to a multiple of the SIMD width, to avoid scalar remainder loops."""
    padded = np.zeros((len(factor), -(-factor.shape[1] // _SIMD_WIDTH) * _SIMD_WIDTH), np.float32)
    padded[:, : factor.shape[1]] = factor
    return padded


@compile_float_kernel
def _accumulate_expected_counts(
    values: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    major: np.ndarray,
    minor: np.ndarray,
    by_major: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    by_minor, probabilities = np.zeros_like(minor), np.empty(indptr[-1] - indptr[0], np.float32)
    for major_index in range(len(major)):
        span = slice(indptr[major_index], indptr[major_index + 1])
        counts, minor_indices, row_probabilities = (
            values[span],
            indices[span],
            probabilities[indptr[major_index] - indptr[0] :],
        )
        for entry in range(len(minor_indices)):
            minor_index, probability = np.uint64(minor_indices[entry]), np.float32(0)
            for topic in range(major.shape[1]):
                probability += major[major_index, topic] * minor[minor_index, topic]
            row_probabilities[entry] = probability
        for entry in range(len(minor_indices)):
            minor_index, ratio = (
                np.uint64(minor_indices[entry]),
                np.float32(counts[entry]) / row_probabilities[entry],
            )
            for topic in range(major.shape[1]):
                by_major[major_index, topic] += ratio * minor[minor_index, topic]
                by_minor[minor_index, topic] += ratio * major[major_index, topic]
    return by_minor, probabilities


@compile_float_kernel
def _infer_chunk_compositions(
    values: np.ndarray,
    features: np.ndarray,
    indptr: np.ndarray,
    topics: np.ndarray,
    prior: np.ndarray,
    capture_rates: np.ndarray,
) -> np.ndarray:
    compositions = np.ones_like(prior)
    for cell in range(len(compositions)):
        span, mixture = slice(indptr[cell], indptr[cell + 1]), compositions[cell]
        counts, rates = values[span], topics[features[span]].T.copy()
        ratios = np.empty(len(counts), np.float32)
        for _ in range(INFERENCE_ITERATIONS):
            ratios[:] = 0
            for topic in range(len(mixture)):
                weight = mixture[topic]
                for entry in range(len(counts)):
                    ratios[entry] += weight * rates[topic, entry]
            for entry in range(len(counts)):
                ratios[entry] = np.float32(counts[entry]) / ratios[entry]
            for topic in range(len(mixture)):
                gain = np.float32(0)
                for entry in range(len(counts)):
                    gain += ratios[entry] * rates[topic, entry]
                mixture[topic] = (mixture[topic] * gain + prior[cell, topic]) / capture_rates[
                    cell, topic
                ]
            mixture /= mixture.sum()
    return compositions
