"""Isometric log-ratio (ILR) coordinates of topic compositions."""

import numpy as np
from scipy.linalg import helmert

BOX_COX_POWER = 0.25


def compute_ilr(compositions: np.ndarray, power: float = BOX_COX_POWER) -> np.ndarray:
    """Compute isometric log-ratios (Egozcue 2003) with a Box-Cox transform (Lynch 2022).

    The logarithm, which is the limit at `power` 0, would separate cells by near-zero proportions.
    """
    powers = compositions.astype(float) ** power
    ratios = (powers / powers.mean(axis=1, keepdims=True) - 1) / power
    return (ratios @ helmert(compositions.shape[1]).T).astype(np.float32)
