"""Gene-gene correlation, observed and after shuffling each gene among neighbouring cells."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from epiweave.covariation.correlation import compute_gene_correlations, rank_columns
from epiweave.covariation.downsampling import choose_target_depth, downsample_to_equal_depth
from epiweave.covariation.graph import to_transition_matrix
from epiweave.covariation.programme import compute_excess_dispersion
from epiweave.errors import InputError
from epiweave.numerics.moments import compute_skewness
from epiweave.numerics.neighbours import restrict_neighbours
from epiweave.numerics.sparse import compute_marginal_sums
from epiweave.settings import CovariationSettings


class ShuffleResult(NamedTuple):
    """Spearman correlations of `genes`, a table with `skewness` and `is_feature` columns."""

    genes: pd.DataFrame
    observed: np.ndarray
    shuffled: np.ndarray
    n_cells: int


def compute_shuffled_correlations(
    data: AnnData, graph: AnnData, settings: CovariationSettings, rng: np.random.Generator
) -> ShuffleResult:
    """Compute the observed and shuffled correlations.

    `graph` has the cells' `links` in `obsm`, and the programme's feature genes as `var`.
    """
    downsampled, cells = downsample_to_equal_depth(
        data.X, choose_target_depth(compute_marginal_sums(data.X)[0]), rng
    )
    genes = pd.DataFrame({"is_feature": data.var_names.isin(graph.var_names)}, data.var_names)
    columns = _select_genes(downsampled, genes["is_feature"].to_numpy(), settings)
    neighbour_weights = to_transition_matrix(
        restrict_neighbours(
            graph.obsm["links"][cells], cells, graph.n_obs, settings["n_shuffle_neighbours"]
        )
    )
    has_neighbours = neighbour_weights.getnnz(axis=1) > 0
    gene_ranks = rank_columns(downsampled[:, columns])
    observed_ranks = gene_ranks[has_neighbours]
    return ShuffleResult(
        genes.iloc[columns].assign(skewness=compute_skewness(observed_ranks)),
        compute_gene_correlations(observed_ranks),
        compute_gene_correlations(gene_ranks, neighbour_weights[has_neighbours]),
        int(has_neighbours.sum()),
    )


def _select_genes(
    downsampled: csr_matrix, is_feature: np.ndarray, settings: CovariationSettings
) -> np.ndarray:
    """Select the programme's genes, which calibrate the test, then the most variable genes."""
    expressed = np.flatnonzero(compute_marginal_sums(downsampled)[1] > settings["min_molecules"])
    if is_feature[expressed].sum() < 2:
        cause = "fewer than two genes of the programme exceed min_molecules"
        raise InputError("Setting covariation.min_molecules", cause, "Lower min_molecules")
    order = np.lexsort((-compute_excess_dispersion(downsampled)[expressed], ~is_feature[expressed]))
    return np.sort(expressed[order[: settings["max_genes"] + is_feature[expressed].sum()]])
