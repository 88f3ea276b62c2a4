"""2D layout of the metacell graph, with cells interpolated between metacells."""

import igraph
import numpy as np
import pandas as pd

from epiweave.covariation.graph import to_weighted_graph
from epiweave.covariation.metacells import build_membership_matrix
from epiweave.numerics.graphs import seed_igraph
from epiweave.numerics.sparse import compute_reciprocal

MAX_CELL_LINKS = 20  # only a cell's strongest links are used
MAX_METACELL_DEGREE = 5
MIN_EDGE_FRACTION = 0.05
JITTER = 0.02


def build_metacell_graph(links: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the boolean adjacency matrix of metacells that are mutually top-ranked."""
    membership_matrix = build_membership_matrix(groups)
    edges = to_weighted_graph(links[:, :MAX_CELL_LINKS], MAX_CELL_LINKS).sign()
    sizes = np.maximum(membership_matrix.getnnz(axis=0), MAX_CELL_LINKS)
    density = (membership_matrix.T @ edges @ membership_matrix).toarray() / np.outer(sizes, sizes)
    outgoing, incoming = (
        d * compute_reciprocal(d.sum(axis=1, keepdims=True)) for d in (density, density.T)
    )
    score = pd.DataFrame(outgoing).rank(axis=1) * pd.DataFrame(incoming).rank(axis=1)
    is_off_diagonal = ~np.eye(len(density), dtype=bool)
    is_top_ranked = (
        (score * is_off_diagonal).rank(axis=1, ascending=False) <= MAX_METACELL_DEGREE
    ).to_numpy()
    is_strong = outgoing + incoming > MIN_EDGE_FRACTION
    return is_top_ranked & is_top_ranked.T & (is_strong | is_strong.T) & is_off_diagonal


def compute_metacell_layout(
    links: np.ndarray, groups: np.ndarray, adjacency: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the metacell positions and the cells' x and y, which are NaN if unassigned."""
    seed_igraph(rng)
    network = igraph.Graph(len(adjacency), np.argwhere(np.triu(adjacency)))
    centres = np.array(network.layout_kamada_kawai().coords)
    neighbour_groups = np.column_stack([groups, np.append(groups, -1)[links[:, :MAX_CELL_LINKS]]])
    is_adjacent = (adjacency | np.eye(len(adjacency), dtype=bool))[
        groups[:, None], neighbour_groups
    ] & (neighbour_groups >= 0)
    weights = is_adjacent * compute_reciprocal(is_adjacent.sum(axis=1, keepdims=True))
    positions = (centres[neighbour_groups] * weights[..., None]).sum(axis=1)
    positions += rng.normal(0, JITTER * np.maximum(np.ptp(centres, axis=0), 1), positions.shape)
    return centres, np.where(groups >= 0, positions.T, np.nan)
