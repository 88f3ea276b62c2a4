"""Motif families: groups of motifs whose hits are too correlated to distinguish."""

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import csr_matrix
from scipy.spatial.distance import squareform

from epiweave.numerics.sparse import compute_reciprocal

MIN_CORRELATION = 0.4
MAX_PEAKS = 10_000


def assign_motif_families(hits: csr_matrix, factors: pd.Series) -> np.ndarray:
    """Cluster motifs by average linkage on hit correlation.

    Each family is named after its most central factor.
    """
    if len(factors) < 2:
        return factors.to_numpy()
    sample = hits[:: -(-hits.shape[0] // MAX_PEAKS)].astype(np.float32).toarray()
    sample -= sample.mean(axis=0)
    sample *= compute_reciprocal(np.linalg.norm(sample, axis=0))
    correlations = sample.T @ sample
    tree = linkage(squareform(np.maximum(1 - correlations, 0), checks=False), "average")
    labels = fcluster(tree, 1 - MIN_CORRELATION, "distance")
    centrality = pd.Series(np.sum(correlations, axis=1, where=labels[:, None] == labels))
    return factors.to_numpy()[centrality.groupby(labels).idxmax()[labels]]
