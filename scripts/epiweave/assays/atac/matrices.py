"""Import of precomputed ATAC count matrices."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from epiweave.assays.atac.spaces import sum_overlapping_features
from epiweave.errors import InputError
from epiweave.genome.feature_names import add_coordinates
from epiweave.genome.intervals import (
    COORDINATES,
    has_coordinates,
    mark_overlapping,
    merge_intervals,
    name_by_position,
)
from epiweave.io.matrices.reader import read_matrix, require_counts
from epiweave.numerics.row_blocks import stack_rows
from epiweave.numerics.sparse import cast_counts
from epiweave.qc.features.feature_lists import annotate_unmeasured
from epiweave.qc.features.sample_matrices import (
    compute_cell_totals,
    require_shared_features,
    stack_by_feature_name,
    subset_features,
)


def import_matrix(path: Path, layout: str) -> AnnData:
    data = read_matrix(path, layout)
    feature_types = data.var.get("feature_type", pd.Series("Peaks", data.var_names))
    if (feature_types == "Gene Expression").all():
        raise InputError(path, "matrix contains genes and no peaks", "Check `assay` and `path`")
    if (feature_types == "Peaks").any():
        data = subset_features(data, (feature_types == "Peaks").to_numpy())
    require_counts(data.X, path, "Provide raw counts (in an h5ad, as X or layers['counts'])")
    features = add_coordinates(data.var).filter(COORDINATES)
    return AnnData(cast_counts(data.X), obs=compute_cell_totals(data), var=features)


def stack_matrices(samples: Mapping[str, AnnData]) -> tuple[csr_matrix, pd.DataFrame]:
    """Stack the samples' matrices.

    If their peak sets differ, count in the union of their peaks, with overlaps merged.
    """
    matrices = list(samples.values())
    have_same_features = all(matrix.var_names.equals(matrices[0].var_names) for matrix in matrices)
    if have_same_features or not all(has_coordinates(matrix.var) for matrix in matrices):
        return stack_by_feature_name(samples)
    merged = merge_intervals(pd.concat([matrix.var.astype({"chrom": str}) for matrix in matrices]))
    is_listed = np.array([mark_overlapping(merged, matrix.var) for matrix in matrices])
    require_shared_features(is_listed, samples)
    peaks = annotate_unmeasured(name_by_position(merged), is_listed, list(samples))
    return stack_rows(sum_overlapping_features(matrix, peaks) for matrix in matrices), peaks
