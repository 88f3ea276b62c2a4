"""Query gene sets for the driver analysis: upregulated genes, branch genes and gene lists."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.differential.batches import compare_within_batches
from epiweave.differential.statistics import adjust_p_values, build_result_table
from epiweave.errors import InputError, format_examples
from epiweave.qc.features.gene_lookup import find_genes
from epiweave.regulation.in_silico_deletion import MIN_QUERY_GENES

MIN_LOG2_FOLD_CHANGE = 1
Queries = dict[str, np.ndarray]


def build_cluster_queries(
    rna: AnnData, clusters: pd.Series, batches: pd.Series, max_adjusted_p: float
) -> Queries:
    codes, names = pd.factorize(clusters, sort=True)
    tables = zip(names, find_upregulated_genes(rna, codes, batches, max_adjusted_p), strict=True)
    return {f"cluster {name}": table["is_raised"].to_numpy() for name, table in tables}


def build_branch_queries(models: AnnData, branch_genes: pd.DataFrame) -> Queries:
    by_branch = branch_genes.groupby("branch", sort=False)["gene"]
    return {f"branch {name}": models.var_names.isin(genes) for name, genes in by_branch}


def build_gene_list_queries(models: AnnData, gene_lists: Mapping[str, Sequence[str]]) -> Queries:
    """Build one query per gene list. Genes without a model are ignored."""
    queries = {}
    for name, genes in gene_lists.items():
        in_query = np.isin(np.arange(models.n_vars), find_genes(models.var, genes))
        if in_query.sum() < MIN_QUERY_GENES:
            cause = f"{in_query.sum()} of its genes have a model; the minimum is {MIN_QUERY_GENES}"
            hint = f"Add genes, named as in the matrix ({format_examples(models.var_names)})"
            raise InputError(f"Setting regulation.queries.{name}", cause, hint)
        queries[f"list {name}"] = in_query
    return queries


def find_upregulated_genes(
    rna: AnnData, groups: np.ndarray, batches: pd.Series, max_adjusted_p: float
) -> list[pd.DataFrame]:
    """Return a table of all genes' tests, with an `is_raised` flag, for each group 0, 1, ..."""
    comparison = compare_within_batches(rna, groups, pd.factorize(batches)[0], "negative_binomial")
    tables = [build_result_table(comparison, group) for group in range(groups.max() + 1)]
    for table in tables:
        table.index = rna.var_names
        table["adjusted_p"] = adjust_p_values(table["p"].to_numpy())
        table["is_raised"] = (table["effect"] >= MIN_LOG2_FOLD_CHANGE) & (
            table["adjusted_p"] <= max_adjusted_p
        )
    return tables
