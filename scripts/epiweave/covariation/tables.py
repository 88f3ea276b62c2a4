"""Gene, pair and module tables of the shuffling results."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from epiweave.covariation.correlation import cluster_by_correlation
from epiweave.covariation.metacells import compute_footprints, order_metacells
from epiweave.covariation.permutation import ShuffleResult
from epiweave.covariation.programme import MIN_MOLECULES
from epiweave.covariation.projection import build_metacell_graph, compute_metacell_layout
from epiweave.covariation.residual_correlation import (
    estimate_retention,
    find_residual_modules,
    find_residual_pairs,
)
from epiweave.numerics.sparse import compute_marginal_sums

# Limits on the genes in the chimeric matrix.
MAX_PLOTTED_FEATURES, MAX_PLOTTED_MODULES, MAX_GENES_PER_MODULE = 25, 4, 10
MAX_REPORTED_PAIRS = 100_000


def build_gene_table(result: ShuffleResult, pairs: pd.DataFrame) -> pd.DataFrame:
    """Tabulate each gene's maximum correlations, summed residual correlation and module."""
    modules = find_residual_modules(result, pairs)
    is_off_diagonal = ~np.eye(len(modules), dtype=bool)
    pair_genes = pairs[["gene_a", "gene_b"]].to_numpy().ravel()
    return result.genes.assign(
        max_observed=result.observed.max(axis=1, where=is_off_diagonal, initial=0),
        max_shuffled=result.shuffled.max(axis=1, where=is_off_diagonal, initial=0),
        unexplained=np.bincount(pair_genes, pairs["unexplained"].repeat(2), len(modules)).astype(
            float
        ),
        module=modules,
    )


def build_module_table(result: ShuffleResult, genes: pd.DataFrame) -> pd.DataFrame:
    """Tabulate each module's mean correlations and its genes, most connected first."""
    rows = []
    for module in range(1, genes["module"].max() + 1):
        members = np.flatnonzero(genes["module"] == module)
        pair_indices = tuple(members[indices] for indices in np.triu_indices(len(members), 1))
        names = genes["unexplained"].iloc[members].sort_values(ascending=False).index
        means = (result.observed[pair_indices].mean(), result.shuffled[pair_indices].mean())
        rows.append((module, len(members), *means, " ".join(names)))
    return pd.DataFrame(rows, columns=["module", "n_genes", "observed", "shuffled", "genes"])


def annotate_gene_pairs(pairs: pd.DataFrame, genes: pd.DataFrame) -> pd.DataFrame:
    """Add gene names, `module`, and `n_features`: how many of the pair are graph features."""
    first, second = (
        genes.iloc[pairs[column]].reset_index(names="gene") for column in ("gene_a", "gene_b")
    )
    return pairs.assign(
        gene_a=first["gene"],
        gene_b=second["gene"],
        module=first["module"].where(first["module"] == second["module"], 0),
        n_features=first["is_feature"].astype(int) + second["is_feature"],
    )


def build_chimeric_matrix(result: ShuffleResult, genes: pd.DataFrame) -> pd.DataFrame:
    """Combine the top genes' observed (upper triangle) and shuffled (lower) correlations."""
    indexed_genes = genes.reset_index(drop=True)
    top_features = (
        indexed_genes[indexed_genes["is_feature"]]
        .nlargest(MAX_PLOTTED_FEATURES, "max_observed")
        .index
    )
    module_genes = indexed_genes[indexed_genes["module"].between(1, MAX_PLOTTED_MODULES)]
    by_module = module_genes.sort_values("unexplained", ascending=False).groupby("module")
    selected = top_features.union(by_module.head(MAX_GENES_PER_MODULE).index).to_numpy()
    selected = selected[cluster_by_correlation(result.observed[np.ix_(selected, selected)])[0]]
    submatrix, names = np.ix_(selected, selected), genes.index[selected]
    values = np.triu(result.observed[submatrix]) + np.tril(result.shuffled[submatrix], -1)
    # Not every gene name is a valid HDF5 key, so only the rows are named.
    return pd.DataFrame(values, names).rename(columns=str)


def build_metacell_anndata(
    data: AnnData, graph: AnnData, groups: np.ndarray, rng: np.random.Generator
) -> AnnData:
    """Return the metacells' footprints and layout. `uns["cells"]` has each cell's metacell."""
    links = graph.obsm["links"]
    fold_changes, detected = compute_footprints(data.X, groups)
    order, is_expressed = (
        order_metacells(fold_changes),
        compute_marginal_sums(data.X)[1] > MIN_MOLECULES,
    )
    groups = np.append(np.argsort(order), -1)[groups]
    adjacency = build_metacell_graph(links, groups)
    centres, (x, y) = compute_metacell_layout(links, groups, adjacency, rng)

    cells = graph.obs.assign(metacell=groups + 1, total=data.obs["depth"], x=x, y=y)
    totals = cells[groups >= 0].groupby("metacell")["total"]
    return AnnData(
        fold_changes[order][:, is_expressed],
        obs=pd.DataFrame({"n_cells": totals.size(), "mean_total": totals.mean()}).rename(str),
        var=data.var[is_expressed],
        layers={"detected": detected[order][:, is_expressed]},
        obsm={"X_layout": centres},
        obsp={"linked": csr_matrix(adjacency)},
        uns={"cells": cells},
    )


def build_shuffle_anndata(result: ShuffleResult) -> AnnData:
    """Return the genes' observed and shuffled correlations, with the summary tables in `uns`."""
    pairs = find_residual_pairs(result)
    genes = build_gene_table(result, pairs)
    uns = {
        "pairs": annotate_gene_pairs(pairs.head(MAX_REPORTED_PAIRS), genes),
        "modules": build_module_table(result, genes),
        "chimera": build_chimeric_matrix(result, genes),
        "n_cells": result.n_cells,
        "retention": estimate_retention(result),
    }
    return AnnData(
        var=genes, varm={"observed": result.observed, "shuffled": result.shuffled}, uns=uns
    )
