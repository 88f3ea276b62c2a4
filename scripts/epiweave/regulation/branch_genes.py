"""Genes upregulated in a branch relative to its sister, classified by activation timing."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.regulation.gene_queries import MIN_LOG2_FOLD_CHANGE, find_upregulated_genes
from epiweave.regulation.potential.predictions import (
    average_pools_by_group,
    compute_chromatin_differential,
)

MIN_CHROMATIN_DIFFERENTIAL = 0.05
MIN_ACCESSIBILITY_CHANGE = 0.5
MIN_CELLS = 20
# Fraction of a branch's cells, earliest in pseudotime, that is tested for priming.
EARLY_FRACTION = 1 / 3
BRANCH_GENE_CLASSES = ["branch-primed", "already expressed", "terminal"]
COLUMNS = ["parent", "branch", "gene", "class", "effect", "adjusted_p", "effect_over_parent"]
COLUMNS += ["opening", "chromatin_differential", "nite_score"]


def find_branch_genes(
    models: AnnData, rna: AnnData, trajectory: AnnData, max_adjusted_p: float
) -> pd.DataFrame:
    """Find genes upregulated in a branch and its descendants relative to the sister lineage.

    `models`, `rna` and `trajectory` have the same cells, and `rna` has the modelled genes.
    """
    tables, cells, batches = [], trajectory.obs, models.obs["batch"]
    for branch, parent, in_lineage, in_sister in _iterate_branches(trajectory):
        times = cells["pseudotime"].where(cells["branch"] == branch)
        in_parent = (cells["branch"] == parent).to_numpy()
        if min(times.count(), in_sister.sum(), in_parent.sum()) >= MIN_CELLS:
            is_early = times <= times.quantile(EARLY_FRACTION)
            genes = models.var.assign(
                **_compute_chromatin_statistics(models, is_early, in_lineage, in_sister)
            )
            tests = (
                _test_upregulation(rna, batches, in_lineage, in_reference, max_adjusted_p)
                for in_reference in (in_sister, in_parent)
            )
            tables.append(
                _classify_genes(genes, *tests).assign(parent=parent, branch=branch)[COLUMNS]
            )
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=COLUMNS)


def _list_descendants(tree: pd.DataFrame, row: int) -> list[str]:
    """List the names of the branch at `row` and of all its descendants."""
    children = np.flatnonzero(tree["parent"] == row).tolist()
    return [
        tree.index[row],
        *(name for child in children for name in _list_descendants(tree, child)),
    ]


def _iterate_branches(trajectory: AnnData) -> Iterator[tuple[str, str, np.ndarray, np.ndarray]]:
    """Yield each branch, its parent, and cell masks for its lineage and its sister's."""
    if "trajectory" not in trajectory.uns:
        return
    tree, branches = trajectory.uns["trajectory"]["branches"], trajectory.obs["branch"]
    for row, parent in enumerate(tree["parent"]):
        if parent >= 0:
            in_lineage = branches.isin(_list_descendants(tree, row)).to_numpy()
            in_sister = branches.isin(_list_descendants(tree, parent)[1:]).to_numpy() & ~in_lineage
            yield tree.index[row], tree.index[parent], in_lineage, in_sister


def _test_upregulation(
    rna: AnnData,
    batches: pd.Series,
    in_group: np.ndarray,
    in_reference: np.ndarray,
    max_adjusted_p: float,
) -> pd.DataFrame:
    is_compared = in_group | in_reference
    return find_upregulated_genes(
        rna[is_compared].copy(),
        in_group[is_compared].astype(int),
        batches[is_compared],
        max_adjusted_p,
    )[1]


def _compute_chromatin_statistics(
    models: AnnData, is_early: pd.Series, in_lineage: np.ndarray, in_sister: np.ndarray
) -> dict[str, np.ndarray]:
    """Compute log2(LITE / NITE) in early cells, and the lineage-to-sister log2 ratio of LITE."""
    lineage_labels = pd.Series(
        np.select([in_lineage, in_sister], ["lineage", "sister"], "other"), is_early.index
    )
    lite_means = average_pools_by_group(models.varm["lite"] / np.log(2), models, lineage_labels)
    differential = compute_chromatin_differential(
        models, is_early.map({True: "early", False: "other"})
    )
    return {
        "chromatin_differential": differential["early"].to_numpy(),
        "opening": (lite_means["lineage"] - lite_means["sister"]).to_numpy(),
    }


def _classify_genes(
    genes: pd.DataFrame, sister_test: pd.DataFrame, parent_test: pd.DataFrame
) -> pd.DataFrame:
    """Classify each upregulated gene as branch-primed, already expressed or terminal.

    A gene is already expressed if its level in the parent is closer to the branch's than to the
    sister's. LITE overpredicts a silent gene even at a constant locus, so a primed gene must also
    gain accessibility.
    """
    was_expressed = parent_test["effect"] < np.minimum(
        MIN_LOG2_FOLD_CHANGE, sister_test["effect"] / 2
    )
    is_chromatin_early = (genes["nite_score"] > 0) & (
        genes["chromatin_differential"] > MIN_CHROMATIN_DIFFERENTIAL
    )
    is_primed = is_chromatin_early & (genes["opening"] >= MIN_ACCESSIBILITY_CHANGE) & ~was_expressed
    table = sister_test.join(genes).assign(
        gene=genes.index, effect_over_parent=parent_test["effect"]
    )
    table["class"] = np.select(
        [is_primed, was_expressed], BRANCH_GENE_CLASSES[:2], BRANCH_GENE_CLASSES[2]
    )
    return table[table["is_raised"]].sort_values("score", ascending=False, kind="stable")
