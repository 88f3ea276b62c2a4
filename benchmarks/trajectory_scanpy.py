"""A tree of cells from scanpy: PAGA's spanning tree of Leiden groups, and diffusion pseudotime."""

from collections.abc import Iterator

import numpy as np
import scanpy as sc
from anndata import AnnData
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import breadth_first_order
from sklearn.decomposition import TruncatedSVD

from epiweave.assays.atac.normalisation import normalise_accessibility_blocks
from epiweave.numerics.row_blocks import RowBlocks
from trajectory_data import Tree

RESOLUTIONS = [0.5, 1, 2]


def compute_standard_embedding(counts: csr_matrix, assay: str) -> np.ndarray:
    """Compute PCA as in scanpy's tutorial for RNA, or Signac's LSI for ATAC."""
    data = AnnData(counts[:, counts.getnnz(axis=0) >= 3].astype(np.float32))
    if assay == "atac":
        values = normalise_accessibility_blocks(
            RowBlocks.from_matrix(data.X), method="tfidf", binarise=False
        ).load()
        return TruncatedSVD(30, random_state=0).fit_transform(values)[:, 1:]
    sc.pp.normalize_total(data)
    sc.pp.log1p(data)
    sc.pp.highly_variable_genes(data, n_top_genes=min(2_000, data.n_vars))
    sc.pp.pca(data)
    return data.obsm["X_pca"]


def iterate_paga_trees(
    coordinates: np.ndarray, root: int, ends: list[int]
) -> Iterator[tuple[str, float, Tree]]:
    data = AnnData(coordinates, uns={"iroot": root})
    sc.pp.neighbors(data, use_rep="X")
    sc.tl.diffmap(data)
    sc.tl.dpt(data)
    times = np.nan_to_num(data.obs["dpt_pseudotime"].to_numpy(float), posinf=1)
    for resolution in RESOLUTIONS:
        sc.tl.leiden(data, resolution, flavor="igraph", n_iterations=2)
        sc.tl.paga(data, "leiden")
        groups, paga = data.obs["leiden"].cat.codes.to_numpy(), data.uns["paga"]
        for name, end_cells in (("given", ends), ("detected", [])):
            yield (
                name,
                resolution,
                _build_tree(paga["connectivities_tree"], groups, times, root, end_cells),
            )


def _build_tree(
    adjacency: csr_matrix, groups: np.ndarray, times: np.ndarray, root: int, ends: list[int]
) -> Tree:
    """Build the tree. With `ends`, merge each group that leads to no end into its parent."""
    order, predecessors = breadth_first_order(adjacency, groups[root], directed=False)
    retained_groups = set(groups[ends] if ends else order) | {groups[root]}
    for group in order[:0:-1]:
        if group in retained_groups:
            retained_groups.add(predecessors[group])
    group_branches, parents = np.zeros(adjacency.shape[0], int), [-1]
    for group in order[1:]:
        group_branches[group] = group_branches[predecessors[group]]
        if group in retained_groups:
            parents.append(group_branches[group])
            group_branches[group] = len(parents) - 1
    branches, parents = group_branches[groups], np.array(parents)
    # Sibling branches diverge at the 5% quantile of their cells' pseudotime.
    starts = [np.quantile(times[parents[branches] == parent], 0.05) for parent in parents]
    return Tree(parents, np.array([0, *starts[1:]]), branches, times)
