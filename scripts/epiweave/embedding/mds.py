"""Classical multidimensional scaling."""

import numpy as np


def compute_mds(coordinates: np.ndarray) -> np.ndarray:
    """Return the two leading principal components, which equal MDS on Euclidean distances."""
    from sklearn.decomposition import PCA

    return PCA(min(2, *coordinates.shape), svd_solver="full").fit_transform(coordinates)
