"""Record which samples' matrices list each feature. An unlisted feature is unmeasured, not 0."""

import json
from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from epiweave.numerics.row_blocks import RowBlocks
from epiweave.numerics.sparse import replace_values, take_columns

# A column of `var`, only where lists differ: the JSON array of samples that lack the feature.
UNMEASURED_COLUMN = "unmeasured_in"


def annotate_unmeasured(
    features: pd.DataFrame, is_listed: np.ndarray, sample_names: Sequence[str]
) -> pd.DataFrame:
    """Add `UNMEASURED_COLUMN` to `features`. `is_listed` is samples by features."""
    if is_listed.all():
        return features
    patterns, codes = np.unique(is_listed.T, axis=0, return_inverse=True)
    names = np.array(sample_names, object)
    categories = pd.Index([json.dumps(list(names[~pattern])) for pattern in patterns])
    return features.assign(**{UNMEASURED_COLUMN: pd.Categorical.from_codes(codes, categories)})


def find_shared_features(features: pd.DataFrame) -> np.ndarray:
    """Return the mask of features that every sample measured."""
    if UNMEASURED_COLUMN not in features:
        return np.ones(len(features), bool)
    return (features[UNMEASURED_COLUMN] == "[]").to_numpy()


def find_measured_features(
    features: pd.DataFrame, sample_names: pd.Series | pd.Index
) -> np.ndarray:
    """Return a mask of `sample_names` (which may repeat, as for cells) by features."""
    if UNMEASURED_COLUMN not in features:
        return np.ones((len(sample_names), len(features)), bool)
    sample_codes, names = pd.factorize(sample_names)
    pattern_codes, patterns = pd.factorize(features[UNMEASURED_COLUMN])
    is_measured = np.empty((len(names), len(patterns)), bool)
    for index, pattern in enumerate(patterns):
        is_measured[:, index] = ~names.isin(json.loads(pattern))
    return is_measured[:, pattern_codes][sample_codes]


def count_measured_cells(cells: pd.DataFrame, features: pd.DataFrame) -> np.ndarray:
    if UNMEASURED_COLUMN not in features:
        return np.full(len(features), len(cells))
    cell_counts = cells["sample"].value_counts()
    return cell_counts.to_numpy() @ find_measured_features(features, cell_counts.index)


def mask_unmeasured(values: np.ndarray, cells: pd.DataFrame, features: pd.DataFrame) -> np.ndarray:
    """Set NaN in dense `values`, cells by features, where the cell's sample lacks the feature."""
    if UNMEASURED_COLUMN not in features:
        return values
    return np.where(find_measured_features(features, cells["sample"]), values, np.nan)


def take_shared_columns(matrix: csr_matrix, features: pd.DataFrame) -> csr_matrix:
    is_shared = find_shared_features(features)
    return matrix if is_shared.all() else take_columns(matrix, np.flatnonzero(is_shared))


def select_shared_features(data: AnnData) -> AnnData:
    """Keep the features that every sample measured, for analyses without missing values."""
    is_shared = find_shared_features(data.var)
    return data if is_shared.all() else data[:, is_shared].copy()


def clear_unshared_columns(matrix: RowBlocks, features: pd.DataFrame) -> RowBlocks:
    """Zero the features that some sample did not measure, keeping the shape of `matrix`."""
    is_shared = find_shared_features(features)

    def clear_block(block: csr_matrix) -> csr_matrix:
        cleared = replace_values(block, block.data * is_shared[block.indices]).copy()
        cleared.eliminate_zeros()
        return cleared

    return matrix if is_shared.all() else matrix.map(clear_block)


def select_space_index(feature_count: int, min_feature_count: int) -> int:
    """Select the preferred space if it has `min_feature_count` features, else the main space."""
    return 0 if feature_count >= min_feature_count else -1
