"""Leading components of a sparse matrix in which an absent entry is missing, not zero."""

import numpy as np
from scipy.sparse import csr_matrix

from epiweave.numerics.decomposition import Components, decompose_matrix
from epiweave.numerics.sparse import (
    compute_marginal_sums,
    compute_reciprocal,
    replace_values,
    scale_matrix,
)

# Lower bound on a cell's squared norm, as a fraction of the median.
MIN_SQUARED_NORM_FRACTION = 0.1


def decompose_observed(matrix: csr_matrix, count: int, rng: np.random.Generator) -> Components:
    """Compute components from the products of entries observed in both cells of each pair.

    A cell's signal and noise variance both increase with coverage. Dividing by its L2 norm
    equalises the noise, which then has a single floor in the spectrum. Dividing the vectors by the
    norm again equalises the signal, so that coordinates do not depend on coverage. Iterative
    imputation from the components would instead feed noise back and obscure that floor.
    """
    means = compute_marginal_sums(matrix)[1] * compute_reciprocal(
        compute_marginal_sums(matrix, 0)[1]
    )
    centred = replace_values(matrix, matrix.data - means.astype(np.float32)[matrix.indices])
    squared_norms = compute_marginal_sums(centred, 2)[0]
    scale = (
        np.maximum(squared_norms, MIN_SQUARED_NORM_FRACTION * np.median(squared_norms) or 1e-12)
        ** -0.5
    )
    decomposition = decompose_matrix(scale_matrix(centred, scale, None), "lsi", count, rng)
    scores = decomposition.vectors * scale[:, None]
    vectors, triangle = np.linalg.qr(scores - scores.mean(axis=0))
    signs = np.where(triangle.diagonal() < 0, -1, 1)
    return decomposition._replace(vectors=(vectors * signs).astype(np.float32))
