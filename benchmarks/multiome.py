"""Joint against single-assay accuracy, and links on simulated, null and real data.

python benchmarks/multiome.py joint DIRECTORY DATA
python benchmarks/multiome.py planted
python benchmarks/multiome.py scale
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from epiweave.io.results.h5ad import read_result
from epiweave.io.results.h5mu import read_joint, read_modality
from epiweave.numerics.parallel import THREADS
from epiweave.numerics.sparse import compute_marginal_sums, log_normalise
from epiweave.regulation.links.detection import find_coaccessible_peaks, find_gene_links
from epiweave.runtime.settings.validation import complete_settings
from epiweave.simulation.multiome.dataset import simulate_multiome
from harness import CORES, create_project, read_job_costs, run_workflow

DEFAULTS = complete_settings({"samples": "", "links": {}})["links"]


def benchmark_joint(directory: str, data: str) -> None:
    source = Path(data).resolve() / "multiome/snareseq_cortex"
    rows = [{"sample": "cortex", "assay": name, "path": source / name} for name in ("rna", "atac")]
    no_filtering = {"qc": {"filter_cells": False}}
    genome = {"genes": source.parents[1] / "genome/mm10_genes.bed"}
    settings = {"cells": source / "cells.tsv", "genome": genome, "links": {}}
    project = create_project(Path(directory), rows, rna=no_filtering, atac=no_filtering, **settings)
    run_workflow(project, "results/multiome/links.h5ad", "results/atac/links.h5ad")
    path = project / "results/multiome.h5mu"
    results = {assay: read_modality(path, assay, matrix=False) for assay in ("rna", "atac")}
    results["joint"] = read_joint(path)
    print(
        pd.DataFrame({name: compute_accuracy(result) for name, result in results.items()}).round(3)
    )
    print(
        results["joint"].uns["weights"],
        read_job_costs(project).filter(regex="multiome|links", axis=0),
    )
    for kind in ("multiome", "atac"):
        print(kind, read_result(project / f"results/{kind}/links.h5ad").uns["bands"], sep="\n")


def compute_accuracy(data: AnnData) -> dict[str, float]:
    """Score by ARI and by 20-NN accuracy (Manhattan; five stratified, unshuffled folds)."""
    classifier, labels = KNeighborsClassifier(20, p=1), data.obs["label"].to_numpy(str)
    return {
        "label accuracy": cross_val_score(
            classifier, data.obsm["X_embedding"], labels, cv=5
        ).mean(),
        "ARI": adjusted_rand_score(labels, data.obs["cluster"]),
        "clusters": data.obs["cluster"].nunique(),
    }


def build_final_anndata(counts: csr_matrix, features: pd.DataFrame) -> AnnData:
    cells = pd.DataFrame({"depth": compute_marginal_sums(counts)[0]}).rename(str)
    return AnnData(log_normalise(counts), cells, features)


def benchmark_simulated() -> None:
    rows = [
        score_links(case, seed)
        for seed in range(1, 6)
        for case in ("regulation", "peaks moved", "no regulation")
    ]
    print(pd.concat(rows).groupby(["case", "kind"], sort=False).mean().round(2).to_string())


def score_links(case: str, seed: int) -> pd.DataFrame:
    """Score links for `case`. Permuting peaks preserves cell types and removes local signal."""
    truth = simulate_multiome(seed=seed, has_regulation=case != "no regulation")
    rng, counts = np.random.default_rng(seed), truth.atac.X
    if case == "peaks moved":
        counts = counts[:, rng.permutation(counts.shape[1])].sorted_indices()
    rna, atac = (
        build_final_anndata(truth.rna.X, truth.rna.var),
        build_final_anndata(counts, truth.atac.var),
    )
    enhancers = truth.enhancers[["gene", "peak"]]
    shared = enhancers.merge(enhancers.rename(columns={"peak": "other_peak"}))
    shared = shared.query("peak < other_peak").drop(columns="gene")
    rows = []
    for kind, links, expected_links in [
        ("genes", find_gene_links(rna, atac, truth.genome.genes, DEFAULTS, rng), enhancers),
        ("peaks", find_coaccessible_peaks(atac, DEFAULTS, rng), shared),
    ]:
        predicted_pairs, expected_pairs = (
            set(map(frozenset, table[expected_links.columns].to_numpy()))
            for table in (links.table, expected_links)
        )
        hits = len(predicted_pairs & expected_pairs) if case == "regulation" else np.nan
        rates = {
            "precision": hits / max(len(predicted_pairs), 1),
            "recall": hits / max(len(expected_pairs), 1),
        }
        totals = links.bands[["pairs", "correlated", "links"]].sum()
        rows.append({"case": case, "kind": kind, **totals, **rates})
    return pd.DataFrame(rows)


def benchmark_scaling() -> None:
    """Time co-accessibility for 10,000 cells, each with 2.5% of peaks accessible."""
    rng = np.random.default_rng(0)
    for n_peaks in (2_000, 20_000, 200_000):
        peak_indices = rng.geometric(0.025, (10_000, n_peaks // 40)).cumsum(axis=1, dtype=np.int32)
        peak_indices = np.sort(peak_indices % n_peaks)
        indptr = np.arange(0, peak_indices.size + 1, peak_indices.shape[1])
        counts = csr_matrix((np.ones(peak_indices.size, np.uint8), peak_indices.ravel(), indptr))
        counts.sum_duplicates()
        starts = np.sort(rng.integers(0, 10_000 * n_peaks, counts.shape[1]))
        peaks = pd.DataFrame({"chrom": "chr1", "start": starts, "end": starts + 500}).rename(str)
        atac, start = build_final_anndata(counts, peaks), time.perf_counter()
        pairs = find_coaccessible_peaks(atac, DEFAULTS, rng).bands["pairs"].sum()
        print(f"{n_peaks:,} peaks, {pairs:,} pairs: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    THREADS.set(CORES)
    {"joint": benchmark_joint, "planted": benchmark_simulated, "scale": benchmark_scaling}[
        sys.argv[1]
    ](*sys.argv[2:])
