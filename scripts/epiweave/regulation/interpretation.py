"""Downstream analyses of the regulatory potential models."""

from collections.abc import Iterable
from itertools import chain

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.differential.enrichment import GeneUniverse, compute_over_representation
from epiweave.io.gene_sets import GeneSets
from epiweave.regulation.branch_genes import find_branch_genes
from epiweave.regulation.gene_queries import (
    build_branch_queries,
    build_cluster_queries,
    build_gene_list_queries,
)
from epiweave.regulation.in_silico_deletion import find_drivers
from epiweave.settings import RegulationSettings


def select_cell_annotations(joint: AnnData, modalities: Iterable[AnnData]) -> AnnData:
    """Return the joint clusters and UMAP, and the first trajectory of `joint` and `modalities`."""
    cells = AnnData(obs=joint.obs[["cluster"]].copy(), obsm={"X_umap": joint.obsm["X_umap"].copy()})
    for candidate in chain([joint], modalities):
        if "trajectory" in candidate.uns and candidate.obs["pseudotime"].count() > 1:
            cells.obs = cells.obs.join(candidate.obs[["pseudotime", "branch"]])
            cells.uns["trajectory"] = candidate.uns["trajectory"]
            break
    return cells


def interpret_models(
    models: AnnData,
    rna: AnnData,
    cells: AnnData,
    gene_sets: GeneSets | None,
    hits: AnnData | None,
    settings: RegulationSettings,
    rng: np.random.Generator,
) -> dict[str, pd.DataFrame]:
    """Return `branch_genes`, with `gene_sets` also `nite_gene_sets`, and with `hits` `drivers`."""
    user_queries = build_gene_list_queries(models, settings["queries"])
    is_nite, max_adjusted_p = (models.var["kind"] == "NITE").to_numpy(), settings["max_adjusted_p"]
    tables = {"branch_genes": find_branch_genes(models, rna, cells, max_adjusted_p)}
    if gene_sets is not None:
        universe = GeneUniverse.from_gene_sets(models.var, gene_sets)
        tables["nite_gene_sets"] = compute_over_representation(universe, np.flatnonzero(is_nite))
    if hits is not None:
        queries = build_cluster_queries(
            rna, cells.obs["cluster"], models.obs["batch"], max_adjusted_p
        )
        queries |= {"NITE genes": is_nite} | build_branch_queries(models, tables["branch_genes"])
        tables["drivers"] = find_drivers(models, hits, queries | user_queries, rng)
    return tables
