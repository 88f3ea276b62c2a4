"""t-SNE (van der Maaten 2008), by openTSNE on precomputed neighbours."""

import numpy as np
from openTSNE import TSNE
from openTSNE.affinity import PerplexityBasedNN
from openTSNE.nearest_neighbors import PrecomputedNeighbors

from epiweave.numerics.neighbours import find_cell_neighbours
from epiweave.numerics.parallel import THREADS

PERPLEXITY = 30


def compute_tsne(coordinates: np.ndarray, seed: int) -> np.ndarray:
    indices, distances = find_cell_neighbours(coordinates, 3 * PERPLEXITY)
    knn_index = PrecomputedNeighbors(indices, distances.astype(float))
    affinities = PerplexityBasedNN(perplexity=knn_index.k / 3, knn_index=knn_index)
    model = TSNE(n_jobs=THREADS.get(), random_state=seed)
    return np.array(model.fit(coordinates, affinities), np.float32)
