"""Grid search over the parameters of Leiden or Louvain clustering."""

from itertools import product

import numpy as np
import pandas as pd

from epiweave.clustering.partition import Partition
from epiweave.clustering.scores import compute_agreement_scores, compute_mean_silhouette
from epiweave.embedding.embed import normalise_coordinates
from epiweave.numerics.graphs import build_jaccard_graph
from epiweave.numerics.partitions import detect_communities
from epiweave.settings import ClusteringSearchSettings


def search_parameter_grid(
    coordinates: np.ndarray,
    method: str,
    grid: ClusteringSearchSettings,
    reference_labels: np.ndarray | None,
    rng: np.random.Generator,
) -> Partition:
    """Return the partition with the highest ARI against `reference_labels`.

    Without them, the score is the mean silhouette on all components.
    """
    component_counts = sorted({min(count, coordinates.shape[1]) for count in grid["n_components"]})
    trials, partitions = [], []
    for count, k in product(component_counts, grid["n_neighbours"]):
        graph = build_jaccard_graph(normalise_coordinates(coordinates[:, :count]), k)
        for resolution in grid["resolution"]:
            partitions.append(labels := detect_communities(graph, method, resolution, rng))
            if reference_labels is None:
                score = compute_mean_silhouette(coordinates, labels)
            else:
                score = compute_agreement_scores(
                    reference_labels[reference_labels >= 0], labels[reference_labels >= 0]
                )["ari"]
            trials.append((count, k, resolution, labels.max() + 1, score))
    columns = ["n_components", "n_neighbours", "resolution", "n_clusters", "score"]
    table = pd.DataFrame(trials, columns=columns)
    best_index = int(table["score"].argmax())
    return Partition(
        partitions[best_index], tables={"search": table.assign(chosen=table.index == best_index)}
    )
