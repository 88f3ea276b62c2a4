"""Size factors against truth and labels, and the covariation graph against sorted phases.

python benchmarks/rna_accuracy.py DATA, where DATA holds the public sets
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from calibration import split_and_downsample
from epiweave.assays.registry import ASSAYS
from epiweave.assays.rna.matrices import import_expression
from epiweave.assays.rna.pooling import compute_pooled_factors
from epiweave.assays.rna.selection import filter_genes, select_variable_counts
from epiweave.assays.rna.size_factors import compute_library_size_factors, compute_rle_factors
from epiweave.assays.values import compute_log_values
from epiweave.clustering.preclustering import compute_preliminary_clusters
from epiweave.covariation.downsampling import compute_feature_values
from epiweave.covariation.graph import build_correlation_links, build_programme_graph
from epiweave.covariation.programme import find_programme
from epiweave.differential.comparison import compare_groups, resolve_test_name
from epiweave.embedding.embed import compute_components, compute_embedding
from epiweave.embedding.profiles import Profiles
from epiweave.numerics.neighbours import find_cell_neighbours
from epiweave.numerics.sparse import log_normalise
from epiweave.numerics.trends import compute_excess_variance, select_top_indices
from epiweave.runtime.settings.validation import complete_settings
from epiweave.simulation.rna import simulate_expression

LABELS = {
    "rna/zheng_pbmc_facs": "celltype",
    "rna/paul15": "celltype",
    "rna/mixology_rnamix": "composition",
    "multiome/snareseq_cortex/rna": "label",
}
ANCHORS = ["MKI67", "PTTG1", "GINS2"]
N_RANDOM_SETS = 100


def load_dataset(directory: Path) -> AnnData:
    data = import_expression(directory / "matrix.mtx.gz", "mtx", "counts")
    cells = next(
        path for path in (directory / "cells.tsv", directory.parent / "cells.tsv") if path.exists()
    )
    data.obs = data.obs.join(pd.read_csv(cells, sep="\t", index_col=0))
    data.uns["values"] = "counts"
    return filter_genes(data, {}, 3, False)[0]


def compute_size_factors(counts) -> dict[str, np.ndarray]:
    logs = log_normalise(select_variable_counts(counts))
    groups = compute_preliminary_clusters(101, logs, np.random.default_rng(0))
    return {
        "library_size": compute_library_size_factors(counts),
        "pooled": compute_pooled_factors(counts, groups),
        "rle": compute_rle_factors(counts, np.ones(counts.shape[0])),
    }


def compute_same_label_fraction(links: np.ndarray, labels: pd.Series) -> float:
    codes = pd.factorize(labels)[0]
    return float((codes[links] == codes[:, None])[links >= 0].mean())


def compute_label_agreement(data: AnnData, factors: np.ndarray, column: str) -> float:
    data.obs["size_factor"] = factors
    logs = compute_log_values(data)
    variable = logs[:, select_top_indices(compute_excess_variance(logs), 3_000)]
    profiles = Profiles(variable, np.log1p(data.obs["depth"].to_numpy(float)), data.obs[[]])
    rng = np.random.default_rng(0)
    embedding = compute_embedding(compute_components(profiles, rng), profiles, rng)
    return compute_same_label_fraction(
        find_cell_neighbours(embedding.coordinates, 10).indices, data.obs[column]
    )


def compute_false_positive_rates(data: AnnData) -> dict[str, float]:
    """Compute the null rate of p < 0.05, with 20% of cells downsampled to a third."""
    downsampled, groups = split_and_downsample(data.X, 1 / 3, np.random.default_rng(0))
    downsampled.uns["values"], rates = "counts", {}
    for method, factors in compute_size_factors(downsampled.X).items():
        downsampled.obs["size_factor"] = factors
        rates[method] = (
            compare_groups(
                downsampled, groups, resolve_test_name(downsampled, ASSAYS["rna"], "auto")
            ).p[0]
            < 0.05
        ).mean()
    return rates


def benchmark_size_factors(directory: Path) -> pd.DataFrame:
    simulated = simulate_expression([4, 3, 2, 1], 1_500, 10_000, 0, median_depth=2_000)
    rows = {
        "simulated: SD of log error": {
            method: np.log(factors / simulated.obs["size"]).std()
            for method, factors in compute_size_factors(simulated.X).items()
        }
    }
    for name, column in LABELS.items():
        data = load_dataset(directory / name)
        rows[f"{name}: neighbours of one label"] = {
            method: compute_label_agreement(data, factors, column)
            for method, factors in compute_size_factors(data.X).items()
        }
        rows[f"{name}: false positives"] = compute_false_positive_rates(data)
    return pd.DataFrame(rows).T


def benchmark_cell_cycle(directory: Path) -> pd.DataFrame:
    """Score phase agreement of each sorted cell's top 20 neighbours.

    The random gene sets are matched by abundance.
    """
    data, rng, rows = load_dataset(directory), np.random.default_rng(0), {}
    data = data[data.obs["phase"] != "unsorted"].copy()
    by_abundance = np.argsort(np.asarray(data.X.sum(axis=0)).ravel())
    gene_list = (directory / "regev_lab_cell_cycle_genes.txt").read_text().split()
    for name, genes, anchors in (("gene list", gene_list, []), ("anchors", None, ANCHORS)):
        settings = complete_settings({"samples": "", "covariation": {"anchors": anchors}})
        graph = build_programme_graph(
            find_programme(data, genes, settings["covariation"], rng)[0], 100, rng
        )
        abundance_ranks = np.argsort(by_abundance)[data.var_names.get_indexer(graph.var_names)]
        null_scores = []
        for _ in range(N_RANDOM_SETS):
            matched_ranks = np.clip(
                abundance_ranks + rng.integers(-200, 200, len(abundance_ranks)), 0, data.n_vars - 1
            )
            values = compute_feature_values(data.X[:, by_abundance[matched_ranks]], rng).toarray()
            null_scores.append(
                compute_same_label_fraction(
                    build_correlation_links(values, 100)[:, :20], data.obs["phase"]
                )
            )
        rows[name] = {
            "features": graph.n_vars,
            "same phase": compute_same_label_fraction(
                graph.obsm["links"][:, :20], data.obs["phase"]
            ),
            "random, mean": np.mean(null_scores),
            "random, best": np.max(null_scores),
        }
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    public = Path(sys.argv[1])
    print(
        benchmark_cell_cycle(public / "rna/leng15_cellcycle").round(3).to_string(),
        end="\n\n",
        flush=True,
    )
    print(benchmark_size_factors(public).round(3).to_string())
