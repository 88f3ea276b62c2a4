"""UMAP (McInnes 2018), by scanpy on a precomputed neighbour graph."""

import numpy as np
from anndata.acc import A
from scipy.sparse import csr_matrix

from epiweave.numerics.graphs import wrap_graph
from epiweave.numerics.kernels import limit_numba_threads

MIN_DISTANCE = 0.3


def compute_umap(
    graph: csr_matrix, coordinates: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Compute a 2D layout of a fuzzy `graph`, initialised from the first two `coordinates`."""
    import scanpy

    data = wrap_graph(graph, "connectivities")
    data.obsm["X_embedding"] = coordinates
    leading = np.resize(coordinates.T, (2, len(coordinates))).T
    initial_layout = 10 * leading / (np.abs(leading).max() or 1) + rng.normal(0, 0.1, leading.shape)
    with limit_numba_threads():
        return scanpy.tl.umap(
            data,
            min_dist=MIN_DISTANCE,
            init_pos=initial_layout,
            rng=rng,
            compatibility_layout=False,  # the optimiser of umap-learn 0.6 is several times faster
            rep=A.obsm["X_embedding"],
            out=True,
        )
