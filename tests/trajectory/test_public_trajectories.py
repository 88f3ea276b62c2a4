"""Trajectories of public data sets with known ground truth, using the default settings."""

import numpy as np
import pandas as pd
import scipy.io
from scipy.sparse import csr_matrix

from epiweave.assays.atac.normalisation import normalise_accessibility_blocks
from epiweave.embedding.embed import compute_components, compute_embedding
from epiweave.embedding.profiles import Profiles
from epiweave.numerics.row_blocks import RowBlocks
from epiweave.numerics.sparse import compute_marginal_sums, log_normalise
from epiweave.numerics.trends import compute_excess_variance, select_top_indices
from epiweave.runtime.settings.validation import complete_settings
from epiweave.trajectory.tracing import infer_trajectory
from projects import SHARED_DATA, needs_shared_data

pytestmark = needs_shared_data

DEFAULTS = complete_settings({"samples": "", "trajectory": {}})


def infer_public_trajectory(dataset, column, root, covariates=()):
    cells = pd.read_csv(SHARED_DATA / dataset / "cells.tsv", sep="\t")
    counts = csr_matrix(scipy.io.mmread(SHARED_DATA / dataset / "matrix.mtx.gz", spmatrix=False).T)
    counts, rng = counts[:, counts.getnnz(axis=0) >= 3], np.random.default_rng(0)
    if dataset.startswith("atac"):
        values = normalise_accessibility_blocks(
            RowBlocks.from_matrix(counts), **DEFAULTS["atac"]["normalisation"]
        ).load()
    else:
        values = log_normalise(counts)
        values = values[
            :, select_top_indices(compute_excess_variance(values), DEFAULTS["rna"]["n_variable"])
        ]
    profiles = Profiles(values, np.log1p(compute_marginal_sums(counts)[0]), cells[list(covariates)])
    coordinates = compute_embedding(compute_components(profiles, rng), profiles, rng).coordinates
    trajectory = infer_trajectory(
        coordinates, (cells[column] == root).to_numpy(), {}, DEFAULTS["trajectory"], rng
    )
    assert len(trajectory.cells) == len(cells)
    return trajectory, cells[column]


def test_pseudotime_orders_sorted_bone_marrow():
    trajectory, labels = infer_public_trajectory("atac/bonemarrow_facs", "label", "HSC")
    times = pd.Series(trajectory.pseudotime).groupby(labels).median()
    assert times["HSC"] < times["CMP"] < times["MEP"]
    assert times["HSC"] < times["LMPP"] < times["CLP"]


def test_fates_separate_erythroid_and_myeloid_cells():
    trajectory, labels = infer_public_trajectory(
        "rna/paul15", "celltype", "Multipotent progenitors"
    )
    is_erythroid = (labels[trajectory.terminals] == "Erythrocyte").to_numpy()
    probabilities = pd.Series(trajectory.fates[:, is_erythroid].sum(axis=1)).groupby(labels).mean()
    assert probabilities["Erythrocyte"] > 0.9
    assert probabilities[["Monocytes", "Neutrophils"]].max() < 0.1


def test_tree_has_three_branches_for_cell_line_mixtures():
    trajectory, labels = infer_public_trajectory(
        "rna/mixology_rnamix", "composition", "0.33_0.33_0.33", ["batch"]
    )
    fractions = labels.str.split("_", expand=True).astype(float).to_numpy()
    lines, is_on_branch = fractions.argmax(axis=1), fractions.max(axis=1) > 0.5
    assert sorted(lines[trajectory.terminals]) == [0, 1, 2]
    expected = lines[is_on_branch, None] == lines[trajectory.terminals]
    assert (trajectory.tree.fates[trajectory.tree.branches[is_on_branch]] == expected).all(
        axis=1
    ).mean() > 0.95
