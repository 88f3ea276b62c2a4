"""Import of expression matrices, and stacking of samples over the union of their genes."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique
from scipy.sparse import csr_matrix

from epiweave.errors import InputError, format_examples
from epiweave.io.matrices.reader import read_matrix, require_counts
from epiweave.numerics.sparse import cast_counts, replace_values
from epiweave.qc.features.sample_matrices import (
    compute_cell_totals,
    stack_by_feature_name,
    subset_features,
)

MAX_LOG_VALUE = 30  # 2**30 exceeds any library size
_VALUES_HINT = "Provide raw counts, or set rna.values to normalised or log"


def import_expression(path: Path, layout: str, values: str) -> AnnData:
    """Read a matrix's genes. `values` is its scale: `counts`, `normalised` or `log`."""
    data = read_matrix(path, layout, prefer_counts=values == "counts")
    is_gene = _compute_gene_mask(data.var)
    if not is_gene.any():
        cause = f"matrix contains no genes, only features such as {format_examples(data.var_names)}"
        raise InputError(path, cause, "Check `assay` and `path` in the sample sheet")
    data = subset_features(data, is_gene)
    _validate_values(data.X, values, path)
    cells, genes = compute_cell_totals(data), data.var.filter(["feature_id"])
    if values == "counts":
        return AnnData(cast_counts(data.X), obs=cells, var=genes)
    matrix = replace_values(data.X, data.X.data.astype(np.float32, copy=False))
    return AnnData(matrix, obs=cells.drop(columns="n_counts"), var=genes)


def stack_expression(samples: Mapping[str, AnnData]) -> tuple[csr_matrix, pd.DataFrame]:
    """Match genes by id where every sample has ids, since names change between references."""
    ids = [sample.var.get("feature_id") for sample in samples.values()]
    if any(gene_ids is None or not gene_ids.is_unique for gene_ids in ids):
        return stack_by_feature_name(samples)
    by_id = {
        name: AnnData(
            sample.X, var=pd.DataFrame({"gene": sample.var_names}, gene_ids.to_numpy(object))
        )
        for (name, sample), gene_ids in zip(samples.items(), ids, strict=True)
    }
    matrix, genes = stack_by_feature_name(by_id)
    # Different ids can have one name in different samples.
    names = make_index_unique(pd.Index(genes["gene"].to_numpy(object)))
    return matrix, genes.drop(columns="gene").reset_index(names="feature_id").set_axis(names)


def _compute_gene_mask(features: pd.DataFrame) -> np.ndarray:
    """Identify genes by Cell Ranger's `feature_type`, or else by name.

    Names such as chr1:100-200 are peaks, and names such as __no_feature are HTSeq's counters of
    unassigned reads.
    """
    feature_types = features.get("feature_type", pd.Series())
    if feature_types.isin(["Gene Expression", "Peaks", "Antibody Capture"]).any():
        return (feature_types == "Gene Expression").to_numpy()
    return ~np.asarray(features.index.str.contains(r":\d+-\d+$|^__"))


def _validate_values(matrix: csr_matrix, values: str, path: Path) -> None:
    if matrix.data.min(initial=0) < 0:
        cause = "some values are negative, as after centring or scaling"
        raise InputError(path, cause, "Provide counts, normalised counts or their log(1 + x)")
    if values == "counts":
        require_counts(matrix, path, _VALUES_HINT)
    elif values == "log" and (max_value := matrix.data.max(initial=0)) > MAX_LOG_VALUE:
        cause = f"a value of {max_value:g} is too large for a logarithm"
        raise InputError(path, cause, "Set rna.values to counts or normalised")
