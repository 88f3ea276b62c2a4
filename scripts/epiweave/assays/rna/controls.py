"""Control gene sets, whose fraction of a cell's counts reflects quality, not cell type."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.assays.values import compute_linear_values
from epiweave.numerics.sparse import compute_marginal_sums, compute_reciprocal
from epiweave.qc.features.gene_lookup import match_gene_patterns
from epiweave.qc.metadata.columns import rename_reserved_columns

ControlPatterns = Mapping[str, Sequence[str]]


def match_control_sets(genes: pd.DataFrame, controls: ControlPatterns) -> pd.DataFrame:
    """Return a genes-by-sets membership table, omitting sets that match no gene."""
    masks = {name: match_gene_patterns(genes, patterns) for name, patterns in controls.items()}
    non_empty = {name: members for name, members in masks.items() if members.any()}
    return pd.DataFrame(non_empty, genes.index, dtype=bool)


def add_control_fractions(data: AnnData, controls: ControlPatterns) -> pd.DataFrame:
    """Return `data.obs` with `{set}_fraction` columns and, for counts, `n_endogenous`."""
    membership, matrix = match_control_sets(data.var, controls), compute_linear_values(data)
    control_columns = np.flatnonzero(membership.any(axis=1))
    control_counts = matrix[:, control_columns]
    fractions = (
        control_counts
        @ membership.to_numpy(float)[control_columns]
        * compute_reciprocal(compute_marginal_sums(matrix)[0])[:, None]
    )
    cells = rename_reserved_columns(data.obs, [f"{name}_fraction" for name in controls])
    cells = cells.assign(
        **{f"{name}_fraction": fractions[:, n] for n, name in enumerate(membership)}
    )
    if "n_counts" in cells:
        cells["n_endogenous"] = cells["n_counts"] - compute_marginal_sums(control_counts)[0].astype(
            np.int64
        )
    return cells
