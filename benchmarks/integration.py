"""Clusters and mixing with each method of integration, without it, and with plain Harmony.

Plain Harmony is the library at its defaults, on the same features and unintegrated embedding.

python benchmarks/integration.py DATA [SET ...], where DATA holds the public sets under rna/
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from harmonypy import run_harmony
from sklearn.metrics import adjusted_rand_score, homogeneity_score

from epiweave.assays.atac.normalisation import normalise_accessibility_blocks
from epiweave.assays.registry import ASSAYS
from epiweave.assays.rna.matrices import import_expression
from epiweave.assays.rna.selection import filter_genes
from epiweave.clustering.annotation import annotate_clusters
from epiweave.clustering.large_datasets import ClusteringResult
from epiweave.clustering.methods import ClusteringInput, find_clusters
from epiweave.clustering.pairwise_features import resolve_criteria
from epiweave.embedding.embed import compute_components, compute_embedding, normalise_coordinates
from epiweave.embedding.integration.batch_groups import find_batch_groups
from epiweave.embedding.integration.mixing import (
    compute_batch_mixing,
    compute_neighbour_preservation,
    compute_neighbour_purity,
)
from epiweave.embedding.profiles import Profiles
from epiweave.numerics.row_blocks import RowBlocks
from epiweave.numerics.sparse import compute_marginal_sums, log_normalise
from epiweave.numerics.trends import compute_excess_variance, select_top_indices
from epiweave.qc.features.batch_selection import BatchFeatureScorer
from epiweave.qc.metadata.batches import get_batch_labels
from epiweave.runtime.settings.validation import complete_settings
from epiweave.simulation.batches import simulate_batches

PUBLIC = {"mixology_3cl": "cell_line_demuxlet", "mixology_rnamix": "composition"}
# Cell counts per batch (rows) and cell type (columns).
SIMULATED = {
    "one type": [[300], [300]],
    "a type in one batch": [[200, 150, 100, 80], [200, 150, 100, 0]],
    "a type in each batch": [[200, 150, 80, 0], [200, 150, 0, 80]],
    "opposite proportions": [[300, 30, 60], [30, 300, 60]],
    "eight batches": [[60, 40, 30, 50 * (batch == 0)] for batch in range(8)],
}


def load_expression(directory: Path, integration: dict | None, n_variable: int) -> AnnData:
    data = import_expression(directory / "matrix.mtx.gz", "mtx", "counts")
    data.obs = data.obs.join(pd.read_csv(directory / "cells.tsv", sep="\t", index_col=0))
    data.obs["planted"], data.uns["values"] = data.obs[PUBLIC[directory.name]], "counts"
    if "demuxlet_cls" in data.obs:
        data = data[data.obs["demuxlet_cls"] == "SNG"].copy()
    data = filter_genes(data, {}, 3, False)[0]
    logs = log_normalise(data.X)
    scores = BatchFeatureScorer.from_cells(data.obs, integration).score(
        logs, compute_excess_variance
    )
    return AnnData(logs[:, select_top_indices(scores, n_variable)], data.obs, uns=data.uns)


def simulate_accessibility(name: str) -> AnnData:
    data = simulate_batches(SIMULATED[name], 1)
    cells = data.obs.assign(
        depth=compute_marginal_sums(data.X)[0], n_features=data.X.getnnz(axis=1)
    )
    return AnnData(
        normalise_accessibility_blocks(
            RowBlocks.from_matrix(data.X), method="balanced", binarise=True
        ).load(),
        cells,
    )


def score_method(data_directory: Path, name: str, method: str) -> dict[str, float]:
    integration_settings = {"batch": "batch", "method": method.removeprefix("plain ")}
    sections = {} if method == "none" else {"integration": integration_settings}
    settings, rng = complete_settings({"samples": "", **sections}), np.random.default_rng(0)
    integration, assay = settings.get("integration"), "rna" if name in PUBLIC else "atac"
    n_variable = settings["rna"]["n_variable"]
    data = (
        load_expression(data_directory / name, integration, n_variable)
        if name in PUBLIC
        else simulate_accessibility(name)
    )
    batches, types = (pd.factorize(data.obs[column])[0] for column in ("batch", "planted"))

    start = time.process_time()
    embedding_settings = settings["embedding"] | {"integration": integration}
    profiles = Profiles.from_anndata(data, ASSAYS[assay], embedding_settings)
    decomposition = compute_components(profiles, rng)
    unintegrated = compute_embedding(decomposition, replace(profiles, integration=None), rng)
    uncorrected = unintegrated.coordinates
    if integration:
        groups = find_batch_groups(profiles, unintegrated, get_batch_labels(data.obs, "batch"))
        profiles = Profiles.from_anndata(data, ASSAYS[assay], embedding_settings, groups)
    corrected = (
        compute_embedding(decomposition, profiles, rng).coordinates if integration else uncorrected
    )
    if method == "plain harmony":
        corrected = normalise_coordinates(
            run_harmony(uncorrected, data.obs, "batch", verbose=False).Z_corr
        )
    scores = {
        "mixing": compute_batch_mixing(corrected, batches, types),
        "purity": compute_neighbour_purity(corrected, types),
        "kept": compute_neighbour_preservation(uncorrected, corrected, batches),
    }
    if method == "plain harmony":  # unsupported by recursive clustering
        return scores

    criteria = resolve_criteria(
        ASSAYS[assay], data.obs["n_features"], settings["clustering"]["separability"]
    )
    data.obsm["X_embedding"] = corrected
    partition = find_clusters(
        ClusteringInput(data.obs, corrected, profiles, criteria), settings["clustering"], rng
    )
    cells = annotate_clusters(
        data,
        ClusteringResult(partition, np.arange(data.n_obs), profiles),
        rng,
        ASSAYS[assay].qc_metrics,
    ).obs
    return scores | {
        "clusters": cells["cluster"].nunique(),
        "homogeneity": homogeneity_score(types, cells["cluster"]),
        "ARI": adjusted_rand_score(types, cells["cluster"]),
        "coarse ARI": adjusted_rand_score(types, cells["cluster_coarse"]),
        "CPU seconds": time.process_time() - start,
    }


if __name__ == "__main__":
    rows = {
        (name, method): score_method(Path(sys.argv[1]) / "rna", name, method)
        for name in sys.argv[2:] or [*PUBLIC, *SIMULATED]
        for method in ("none", "plain harmony", "harmony", "bbknn")
    }
    print(pd.DataFrame(rows).T.round(3).to_string())
