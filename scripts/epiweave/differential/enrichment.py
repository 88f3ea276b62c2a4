"""Over-representation analysis of gene sets against a background gene universe."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from epiweave.differential.statistics import adjust_p_values
from epiweave.errors import InputError, format_examples
from epiweave.io.gene_sets import GeneSets
from epiweave.qc.features.gene_lookup import find_genes

# Smaller sets are rarely significant, and only increase the multiple-testing burden.
MIN_GENE_SET_SIZE = 3


class GeneUniverse(NamedTuple):
    """Background genes, the sets with enough of them, and the sets x genes membership matrix."""

    genes: pd.Index
    sets: pd.Index
    membership: csr_matrix

    @classmethod
    def from_gene_sets(cls, genes: pd.DataFrame, gene_sets: GeneSets) -> GeneUniverse:
        """Match `gene_sets` to `genes` (rows of `var`) by name or ID, case-insensitively."""
        set_genes = [gene for members in gene_sets.values() for gene in members]
        rows = np.repeat(np.arange(len(gene_sets)), list(map(len, gene_sets.values())))
        columns = find_genes(genes, set_genes)
        is_matched = columns >= 0
        if set_genes and len(genes) and not is_matched.any():
            cause = f"none of their genes ({format_examples(set_genes)}) is in the data"
            hint = (
                f"Use gene sets with the data's gene identifiers ({format_examples(genes.index)})"
            )
            raise InputError("Setting gene_sets", cause, hint)
        indices = rows[is_matched], columns[is_matched]
        members = csr_matrix((is_matched[is_matched], indices), shape=(len(gene_sets), len(genes)))
        is_large_enough = members.getnnz(axis=1) >= MIN_GENE_SET_SIZE
        return cls(
            genes.index,
            pd.Index(list(gene_sets), dtype=object)[is_large_enough],
            members[is_large_enough],
        )


def compute_over_representation(universe: GeneUniverse, gene_indices: np.ndarray) -> pd.DataFrame:
    """Test every set by a one-sided Fisher's exact test, and sort by p-value.

    `gene_indices` are positions in `universe.genes`.
    """
    from scipy.stats import hypergeom

    names, overlaps = (
        universe.genes[gene_indices].to_numpy(),
        universe.membership[:, gene_indices].sorted_indices(),
    )
    size, overlap = universe.membership.getnnz(axis=1), overlaps.getnnz(axis=1)
    # SciPy sums each tail in a Python loop, so evaluate only the unique (overlap, size) pairs.
    unique_pairs, pair_indices = np.unique([overlap, size], axis=1, return_inverse=True)
    tails = hypergeom.sf(unique_pairs[0] - 1, len(universe.genes), unique_pairs[1], len(names))
    p = tails[pair_indices.ravel()]
    table = {
        "gene_set": universe.sets,
        "size": size,
        "overlap": overlap,
        "fold_enrichment": overlap * len(universe.genes) / (size * max(len(names), 1)),
        "p": p,
        "adjusted_p": adjust_p_values(p),
        "genes": [
            " ".join(names[indices])
            for indices in np.split(overlaps.indices, overlaps.indptr[1:])[:-1]
        ],
    }
    return pd.DataFrame(table).sort_values("p", kind="stable", ignore_index=True)
