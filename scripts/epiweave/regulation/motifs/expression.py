"""Detection of expressed transcription factors."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from epiweave.errors import InputError, format_examples
from epiweave.numerics.grouped_sums import sum_by_group


def split_subunits(factor: str) -> list[str]:
    """Split FOS::JUN or HOMER's Fos:Jun into genes, case-folded to match mouse and human."""
    return [gene for gene in factor.casefold().split(":") if gene]


def find_expressed_factors(
    factors: Iterable[str], rna: AnnData, counts: Iterable[csr_matrix], min_fraction: float
) -> set[str]:
    """Find factors whose subunits are all detected in `min_fraction` of one cluster's cells."""
    clusters = pd.Categorical(rna.obs["cluster"]).remove_unused_categories()
    detected, start = np.zeros((len(clusters.categories), rna.n_vars)), 0
    for block in counts:
        block_clusters = clusters.codes[start : start + block.shape[0]]
        detected += sum_by_group(block, block_clusters, len(detected), power=0)
        start += len(block_clusters)
    fractions = detected / clusters.value_counts().loc[clusters.categories].to_numpy()[:, None]
    is_expressed = (
        pd.DataFrame(min_fraction <= fractions.T).groupby(rna.var_names.str.casefold()).any()
    )
    unique_factors = list(dict.fromkeys(factors))
    expressed = {
        factor
        for factor in unique_factors
        if np.any(is_expressed.reindex(split_subunits(factor), fill_value=False).all())
    }
    if not expressed:
        cause = (
            f"no factor ({format_examples(unique_factors)}) is among the expressed genes "
            f"({format_examples(rna.var_names[(fractions >= min_fraction).any(axis=0)])})"
        )
        hint = "Name genes and motifs by gene symbol, or remove the setting"
        raise InputError("Setting motifs.only_expressed", cause, hint)
    return expressed
