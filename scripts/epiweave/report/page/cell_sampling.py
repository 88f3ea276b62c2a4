"""Subsampling of cells for plots."""

import numpy as np
import pandas as pd


def subsample_cells(groups: np.ndarray, max_count: int) -> np.ndarray:
    """Return at most `max_count` sorted row indices, sampled at random.

    One fifth of `max_count` is divided equally among the `groups`, so rare groups are retained.
    """
    if len(groups) <= max_count:
        return np.arange(len(groups))
    order = np.random.default_rng(0).permutation(len(groups))
    shuffled = pd.Series(groups[order])
    rank_in_group = shuffled.groupby(shuffled, dropna=False).cumcount().to_numpy()
    is_reserved = rank_in_group < max(max_count // (5 * shuffled.nunique(dropna=False)), 1)
    return np.sort(np.concatenate([order[is_reserved], order[~is_reserved]])[:max_count])
