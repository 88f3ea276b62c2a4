"""A compact expression summary, so that the report need not load the matrix."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.assays.values import compute_linear_values
from epiweave.numerics.sparse import compute_marginal_sums, compute_reciprocal
from epiweave.qc.features.feature_lists import count_measured_cells, mask_unmeasured
from epiweave.qc.features.gene_lookup import find_genes

PLOTTED_GENE_COUNT = 25
TOP_GENE_COUNT = 500


def summarise_expression(data: AnnData, gene_names: Sequence[str]) -> AnnData:
    """Return the values of `gene_names`, per-cell fractions of the top genes, and gene means."""
    matrix = compute_linear_values(AnnData(data.layers["counts"], uns=data.uns))
    totals, gene_totals = compute_marginal_sums(matrix)
    gene_order = np.argsort(-gene_totals, kind="stable")
    fractions = (
        matrix[:, gene_order[:PLOTTED_GENE_COUNT]].toarray() * compute_reciprocal(totals)[:, None]
    )
    top_fraction = compute_marginal_sums(matrix[:, gene_order[:TOP_GENE_COUNT]])[
        0
    ] * compute_reciprocal(totals)
    gene_indices = find_genes(data.var, gene_names)
    columns = pd.unique(gene_indices[gene_indices >= 0])
    cells, genes = data.obs, data.var
    fractions = mask_unmeasured(fractions, cells, genes.iloc[gene_order[:PLOTTED_GENE_COUNT]])
    log_expression, input_values = (
        mask_unmeasured(values[:, columns].toarray(), cells, genes.iloc[columns])
        for values in (data.X, matrix)
    )
    return AnnData(
        log_expression,
        obs=pd.DataFrame({"total": totals, "leading_share": top_fraction}, data.obs_names),
        var=data.var.iloc[columns],
        layers={"given": input_values},
        obsm={"shares": fractions.astype(np.float32)},
        uns={
            "listed": data.var_names[gene_order[:PLOTTED_GENE_COUNT]].to_numpy(object),
            "n_leading": min(TOP_GENE_COUNT, data.n_vars),
            "gene_means": gene_totals * compute_reciprocal(count_measured_cells(cells, genes)),
            "gene_cells": compute_marginal_sums(matrix, 0)[1],
            "missing": ", ".join(np.array(gene_names, object)[gene_indices < 0]),
        },
    )
