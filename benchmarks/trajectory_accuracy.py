"""The read-mixing tree benchmark, against scanpy's PAGA with diffusion pseudotime.

python benchmarks/trajectory_accuracy.py DATA TABLE [--replicates 5] [--sets zheng_rna ...]

Every method gets the root, and runs once with the three end cells and once without. scanpy runs on
its own components and on our embedding, at three resolutions.
"""

import argparse
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from epiweave.assays.atac.normalisation import normalise_accessibility_blocks
from epiweave.embedding.embed import compute_components, compute_embedding
from epiweave.embedding.profiles import Profiles
from epiweave.numerics.row_blocks import RowBlocks
from epiweave.numerics.sparse import compute_marginal_sums, log_normalise
from epiweave.numerics.trends import compute_excess_variance, select_top_indices
from epiweave.runtime.settings.validation import complete_settings
from epiweave.trajectory.tracing import infer_trajectory
from trajectory_data import DEPTHS, DIFFICULTIES, MixedCells, Tree, mix_cells, read_populations
from trajectory_scanpy import compute_standard_embedding, iterate_paga_trees
from trajectory_scores import score_tree

BLOOD = ["CD34+", "CD56+ NK", "CD19+ B", "CD14+ Monocyte"]
CORTEX = ["Ast", "E2Rasgrf2", "E6Tle4", "E4Il1rapl2"]
# Assay, matrix directory, label column, and populations (root first).
SETS = {
    "zheng_rna": ("rna", "rna/zheng_pbmc_facs", "celltype", BLOOD),
    "snareseq_rna": ("rna", "multiome/snareseq_cortex/rna", "label", CORTEX),
    "snareseq_atac": ("atac", "multiome/snareseq_cortex/atac", "label", CORTEX),
}
DEFAULTS = complete_settings({"samples": "", "trajectory": {}})


def compute_epiweave_embedding(counts: csr_matrix, assay: str) -> np.ndarray:
    counts, rng = counts[:, counts.getnnz(axis=0) >= 3], np.random.default_rng(0)
    if assay == "atac":
        values = normalise_accessibility_blocks(
            RowBlocks.from_matrix(counts), **DEFAULTS["atac"]["normalisation"]
        ).load()
    else:
        values = log_normalise(counts)
        values = values[
            :, select_top_indices(compute_excess_variance(values), DEFAULTS["rna"]["n_variable"])
        ]
    profiles = Profiles(
        values, np.log1p(compute_marginal_sums(counts)[0]), pd.DataFrame(index=range(1_000))
    )
    return compute_embedding(compute_components(profiles, rng), profiles, rng).coordinates


def infer_epiweave_tree(coordinates: np.ndarray, root: int, ends: list[int]) -> Tree:
    rows, rng = np.arange(len(coordinates)), np.random.default_rng(0)
    terminal_states = {str(end): rows == end for end in ends}
    trajectory = infer_trajectory(
        coordinates, rows == root, terminal_states, DEFAULTS["trajectory"], rng
    )
    branches, times = np.zeros(len(rows), int), np.zeros(len(rows))  # 0 for disconnected cells
    branches[trajectory.cells], times[trajectory.cells] = (
        trajectory.tree.branches,
        trajectory.pseudotime,
    )
    return Tree(trajectory.tree.parents, trajectory.tree.starts, branches, times)


def iterate_trees(mixed: MixedCells, assay: str) -> Iterator[tuple[str, str, Tree]]:
    coordinates = compute_epiweave_embedding(mixed.counts, assay)
    yield "given", "epiweave", infer_epiweave_tree(coordinates, mixed.root, mixed.ends)
    yield "detected", "epiweave", infer_epiweave_tree(coordinates, mixed.root, [])
    for name, embedding in (
        ("own", compute_standard_embedding(mixed.counts, assay)),
        ("our", coordinates),
    ):
        for ends, resolution, tree in iterate_paga_trees(embedding, mixed.root, mixed.ends):
            yield ends, f"scanpy, {name} embedding, resolution {resolution}", tree


def iterate_mixtures(
    data_directory: Path, name: str, replicates: int
) -> Iterator[tuple[dict, MixedCells]]:
    assay, directory, column, names = SETS[name]
    labels = pd.read_csv(data_directory.joinpath(*directory.split("/")[:2], "cells.tsv"), sep="\t")[
        column
    ]
    populations = read_populations(data_directory / directory, labels, names)
    for replicate, depth, level in product(range(replicates), DEPTHS[assay], range(4)):
        mixed = mix_cells(populations, assay, depth, DIFFICULTIES[level], [replicate, depth, level])
        yield {"set": name, "depth": depth, "difficulty": DIFFICULTIES[level]}, mixed


def score_scenarios(data_directory: Path, name: str, replicates: int) -> Iterator[dict]:
    for scenario, mixed in iterate_mixtures(data_directory, name, replicates):
        for ends, method, tree in iterate_trees(mixed, SETS[name][0]):
            yield scenario | {"ends": ends, "method": method} | score_tree(mixed.truth, tree)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("table", type=Path, help="output path for the scores of all runs")
    parser.add_argument("--replicates", type=int, default=5)
    parser.add_argument("--sets", nargs="*", choices=SETS, default=list(SETS))
    arguments = parser.parse_args()
    runs = pd.DataFrame(
        row
        for name in arguments.sets
        for row in score_scenarios(arguments.data, name, arguments.replicates)
    )
    runs.to_csv(arguments.table, sep="\t", index=False)
    means = runs.drop(columns=["depth", "difficulty"]).groupby(["ends", "set", "method"]).mean()
    print(means.round(3).to_string())


if __name__ == "__main__":
    main()
