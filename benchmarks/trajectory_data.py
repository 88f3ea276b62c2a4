"""Cells on a known tree, mixed from the reads of four real populations (after Lynch 2022)."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.io
from scipy.sparse import csr_matrix
from scipy.special import expit

DIFFICULTIES = [0, 0.05, 0.075, 0.1]
DEPTHS = {"rna": [1_000, 2_000, 4_000], "atac": [3_500, 7_000, 14_000]}
DEPTH_SIGMA = {"rna": 0.33, "atac": 0.26}
# The nodes that each path visits, and the branch that each of its three stages is on.
PATH_NODES = np.array([[0, 1, 2, 4], [0, 1, 2, 5], [0, 1, 3, 6]])
PATH_BRANCHES = np.array([[0, 1, 3], [0, 1, 4], [0, 2, 2]])
PARENTS, STARTS = np.array([-1, 0, 0, 1, 1]), np.array([0, 1, 1, 2, 2]) / 3


class Tree(NamedTuple):
    """Each branch's parent and the time at which it starts; each cell's branch and time."""

    parents: np.ndarray
    starts: np.ndarray
    branches: np.ndarray
    times: np.ndarray


class MixedCells(NamedTuple):
    counts: csr_matrix
    truth: Tree
    root: int
    ends: list[int]


def read_populations(directory: Path, labels: pd.Series, names: list[str]) -> list[csr_matrix]:
    (path,) = directory.glob("matrix.mtx*")
    counts = csr_matrix(scipy.io.mmread(path).T).astype(np.int32)
    return [counts[(labels == name).to_numpy()] for name in names]


def mix_cells(
    populations: list[csr_matrix], assay: str, depth: int, difficulty: float, seed: list[int]
) -> MixedCells:
    rng, n_cells = np.random.default_rng(seed), 1_000
    paths, times = rng.integers(3, size=n_cells), rng.beta(1, 0.5, n_cells)
    stages = np.minimum(3 * times, 2).astype(int)
    progress = (expit(6 * (3 * times - stages - 0.5)) - expit(-3)) / (expit(3) - expit(-3))
    start, end = (compute_node_mixtures(difficulty)[PATH_NODES[paths, stages + n]] for n in (0, 1))
    depths = rng.lognormal(np.log(depth), DEPTH_SIGMA[assay], n_cells).astype(int)
    read_counts = rng.multinomial(depths, np.clip(start + progress[:, None] * (end - start), 0, 1))
    counts = sum(sample_reads(p, n, rng) for p, n in zip(populations, read_counts.T, strict=True))
    ends = [int(np.argmax(times * (paths == path))) for path in range(3)]
    truth = Tree(PARENTS, STARTS, PATH_BRANCHES[paths, stages], times)
    return MixedCells(counts, truth, int(times.argmin()), ends)


def compute_node_mixtures(difficulty: float) -> np.ndarray:
    return np.array(
        [
            [1, 0, 0, 0],
            [0.5, 0.25 + difficulty, 0.125 - difficulty / 2, 0.125 - difficulty / 2],
            [0.1 + difficulty, 0.1 + difficulty, 0.4 - difficulty, 0.4 - difficulty],
            [0.25 + difficulty / 2, 0.625, 0.0625 - difficulty / 4, 0.0625 - difficulty / 4],
            [difficulty, 0, 1 - 3 * difficulty, 2 * difficulty],
            [difficulty, 0, 2 * difficulty, 1 - 3 * difficulty],
            [difficulty, 1 - difficulty, 0, 0],
        ]
    )


def sample_reads(
    population: csr_matrix, read_counts: np.ndarray, rng: np.random.Generator
) -> csr_matrix:
    """Sample without replacement, per cell, from a minimal random pool of real cells."""
    reads = [np.repeat(cell.indices, cell.data) for cell in population]
    depths, sampled_reads = np.array(list(map(len, reads))), []
    for count in read_counts:
        order = rng.permutation(len(reads))
        pooled = order[: np.searchsorted(depths[order].cumsum(), count) + 1]
        pool = np.concatenate([reads[cell] for cell in pooled])
        sampled_reads.append(rng.choice(pool, count, replace=False, shuffle=False))
    indices = np.repeat(np.arange(len(read_counts)), read_counts), np.concatenate(sampled_reads)
    return csr_matrix(
        (np.ones(read_counts.sum(), np.int32), indices), (len(read_counts), population.shape[1])
    )
