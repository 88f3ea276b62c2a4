"""Per-sample count matrices: cell totals, and stacking into one matrix."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from epiweave.errors import InputError, format_examples
from epiweave.io.results.h5ad import read_result
from epiweave.numerics.row_blocks import stack_rows
from epiweave.numerics.sparse import compute_marginal_sums, take_columns
from epiweave.qc.features.feature_lists import annotate_unmeasured
from epiweave.qc.metadata.columns import COMPUTED_COLUMNS, rename_reserved_columns

log = logging.getLogger(__name__)


def compute_cell_totals(data: AnnData) -> pd.DataFrame:
    """Return `data.obs` with `n_counts` and `n_features`, renaming reserved columns."""
    return rename_reserved_columns(data.obs, COMPUTED_COLUMNS).assign(
        n_counts=compute_marginal_sums(data.X)[0].astype(np.int64), n_features=data.X.getnnz(axis=1)
    )


def subset_features(data: AnnData, mask: np.ndarray) -> AnnData:
    """Select the features in `mask`. AnnData slicing would need three copies of the matrix."""
    if mask.all():
        return data
    return AnnData(take_columns(data.X, np.flatnonzero(mask)), data.obs, data.var[mask])


def read_sample_matrices(cells: pd.DataFrame, paths: Sequence[Path]) -> dict[str, AnnData]:
    """Read each sample's imported matrix, restricted to that sample's rows of `cells`."""
    barcodes = cells.groupby("sample", observed=False)["barcode"]
    return {
        str(name): read_result(path, cells=pd.Index(sample_barcodes))
        for (name, sample_barcodes), path in zip(barcodes, paths, strict=True)
    }


def stack_by_feature_name(samples: Mapping[str, AnnData]) -> tuple[csr_matrix, pd.DataFrame]:
    """Stack the samples over the union of their features, and record which each one lacks."""
    first, *others = matrices = list(samples.values())
    if all(first.var_names.equals(other.var_names) for other in others):
        return stack_rows(matrix.X for matrix in matrices) if others else first.X, first.var
    features = pd.concat([matrix.var for matrix in matrices])
    features = features[~features.index.duplicated()]
    is_listed = np.array([features.index.isin(matrix.var_names) for matrix in matrices])
    require_shared_features(is_listed, samples)
    matrix = stack_rows(_reindex_columns(matrix, features.index) for matrix in matrices)
    return matrix, annotate_unmeasured(features, is_listed, list(samples))


def _reindex_columns(data: AnnData, feature_names: pd.Index) -> csr_matrix:
    columns = feature_names.get_indexer(data.var_names).astype(np.int32)[data.X.indices]
    shape = data.n_obs, len(feature_names)
    return csr_matrix((data.X.data, columns, data.X.indptr), shape).sorted_indices()


def require_shared_features(is_listed: np.ndarray, samples: Mapping[str, AnnData]) -> None:
    """Require a feature common to all samples, since depth is comparable only on those.

    `is_listed` is a samples-by-features mask.
    """
    shared_count = is_listed.all(axis=0).sum()
    log.info("%d of %d features are shared by all samples", shared_count, is_listed.shape[1])
    if shared_count == 0:
        feature_examples = "; ".join(
            f"{name} has {format_examples(p.var_names, 2)}" for name, p in samples.items()
        )
        raise InputError(
            "The sample sheet",
            f"the matrices share no feature ({feature_examples})",
            "Count all samples over the same features",
        )
