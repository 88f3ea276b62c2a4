"""An embedding that initialises the topic model and defines its neighbour prior."""

from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, ward

from epiweave.embedding.embed import compute_components, compute_embedding
from epiweave.embedding.landmarks import project_non_landmarks
from epiweave.embedding.profiles import Profiles
from epiweave.embedding.topics.model import BatchedCounts
from epiweave.numerics.grouped_sums import compute_centroids
from epiweave.numerics.neighbours import find_cell_neighbours, find_nearest_points
from epiweave.numerics.sparse import (
    compute_marginal_sums,
    normalise_rows,
    replace_values,
    scale_matrix,
)

MAX_TREE_CELLS = 3_000
MAX_NEIGHBOURS = 20
# In a small data set, MAX_NEIGHBOURS neighbours would include other cell types.
MAX_NEIGHBOUR_FRACTION = 0.05


class InitialEmbedding(NamedTuple):
    """The coordinates of all cells, and a Ward tree of a subsample."""

    coordinates: np.ndarray
    leaves: np.ndarray
    tree: np.ndarray

    @classmethod
    def from_cells(
        cls, cells: BatchedCounts, landmarks: np.ndarray, rng: np.random.Generator
    ) -> InitialEmbedding:
        coordinates = _embed_log_counts(cells, landmarks, rng)
        leaves = coordinates[rng.permutation(len(coordinates))[:MAX_TREE_CELLS]]
        return cls(coordinates, leaves, ward(leaves))

    def assign_groups(self, rows: np.ndarray, n_groups: int) -> np.ndarray:
        """Assign the cells at `rows` to at most `n_groups` groups."""
        centres = compute_centroids(self.leaves, fcluster(self.tree, n_groups, "maxclust") - 1)
        return find_nearest_points(self.coordinates[rows], centres, 1).indices[:, 0]

    def average_neighbours(self, values: np.ndarray) -> np.ndarray:
        """Average the rows of `values` over each cell's neighbours."""
        n_neighbours = int(np.clip(MAX_NEIGHBOUR_FRACTION * len(values), 1, MAX_NEIGHBOURS))
        neighbours = find_cell_neighbours(self.coordinates, n_neighbours).indices
        return reduce(np.add, (values[column] for column in neighbours.T)) / n_neighbours


def _embed_log_counts(
    cells: BatchedCounts, landmarks: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Embed log counts, scaled to equalise sampling noise across features."""
    log_counts = cells.counts.map(
        lambda block: replace_values(block, np.log1p(block.data, dtype=np.float32))
    )
    totals = compute_marginal_sums(log_counts)[1]
    weights = (totals + totals.mean() / 10) ** -0.5
    values = log_counts.map(lambda block: normalise_rows(scale_matrix(block, None, weights)))
    covariates = pd.DataFrame(index=range(len(cells.batches)))
    profiles = Profiles(
        None, np.log1p(cells.depths), covariates, batches=cells.batches, integration="harmony"
    )
    landmark_profiles = profiles.load_cells(values, landmarks)
    decomposition = project_non_landmarks(
        compute_components(landmark_profiles, rng), landmark_profiles, values, landmarks
    )
    return compute_embedding(decomposition, profiles, rng).coordinates
