"""Topics against MIRA, fastTopics, PCA and LSI, and their cost at ten times the size.

python benchmarks/topics.py cortex DATA [--seeds 3]
python benchmarks/topics.py pbmc DATA [--seeds 3]
python benchmarks/topics.py trees DATA [--seeds 1]
python benchmarks/topics.py nulls
python benchmarks/topics.py growth DIRECTORY [--cells 5000 50000]
"""

import argparse
import resource
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.io
from anndata import AnnData
from scipy.sparse import csr_matrix
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits

from epiweave.embedding.joint import compute_component_weights, compute_joint_coordinates
from epiweave.embedding.topics.fitting import find_topics
from epiweave.embedding.topics.ilr import compute_ilr
from epiweave.embedding.topics.kernels import predict_entry_probabilities
from epiweave.io.results.h5ad import read_rows, write_result
from epiweave.numerics.parallel import THREADS
from epiweave.simulation.batches import simulate_batches
from epiweave.simulation.cell_types import sample_mixture_counts, simulate_peak_fractions
from epiweave.simulation.counts import COUNT_DISTRIBUTIONS, simulate_counts
from harness import CORES


def read_counts(directory: Path) -> csr_matrix:
    return csr_matrix(scipy.io.mmread(directory / "matrix.mtx.gz", spmatrix=False).T).astype(
        np.int32
    )


def compute_knn_accuracy(coordinates: np.ndarray, labels: np.ndarray) -> float:
    """Cross-validate a 20-NN classifier (Manhattan; five stratified, unshuffled folds)."""
    classifier = KNeighborsClassifier(20, p=1, algorithm="brute")
    return cross_val_score(classifier, coordinates, labels, cv=5).mean()


def benchmark_cortex(arguments: argparse.Namespace) -> Iterator[dict]:
    directory = arguments.path / "multiome/snareseq_cortex"
    labels = pd.read_csv(directory / "cells.tsv", sep="\t")["label"].to_numpy(object)
    assays = [read_counts(directory / assay) for assay in ("rna", "atac")]
    for seed in range(arguments.seeds):
        start = time.perf_counter()
        models = [find_topics(item, np.random.default_rng(seed), n_topics=15) for item in assays]
        seconds, embeddings = (
            time.perf_counter() - start,
            [compute_ilr(item.compositions) for item in models],
        )
        joint = compute_joint_coordinates(
            embeddings, compute_component_weights(embeddings, np.random.default_rng(seed))
        )
        spaces = {
            "rna": embeddings[0],
            "atac": embeddings[1],
            "joint": joint,
            "unweighted": np.hstack(embeddings),
        }
        yield {"seconds": seconds} | {
            name: compute_knn_accuracy(item, labels) for name, item in spaces.items()
        }


def benchmark_pbmc(arguments: argparse.Namespace) -> Iterator[dict]:
    directory = arguments.path / "rna/zheng_pbmc_facs"
    counts = read_counts(directory)
    stored = [
        pd.read_csv(directory / f"r_expected/fasttopics_k6_{name}.tsv.gz", sep="\t", index_col=0)
        for name in "LF"
    ]
    reference_likelihood = compute_log_likelihood(counts, *(table.to_numpy() for table in stored))
    for seed, shrink in product(range(arguments.seeds), (False, True)):
        start = time.perf_counter()
        model = find_topics(counts, np.random.default_rng(seed), n_topics=6, shrink=shrink)
        seconds = time.perf_counter() - start
        gain = (
            compute_log_likelihood(counts, model.compositions, model.topics) - reference_likelihood
        )
        yield {
            "shrink": shrink,
            "seconds": seconds,
            "fastTopics": reference_likelihood,
            "gain": gain,
        }


def compute_log_likelihood(
    counts: csr_matrix, compositions: np.ndarray, topics: np.ndarray
) -> float:
    """Compute the multinomial log-likelihood without constants, after renormalising factors."""
    compositions = compositions / compositions.sum(axis=1, keepdims=True, dtype=float)
    entries, topics = counts.tocoo(), topics / topics.sum(axis=0, dtype=float)
    return entries.data @ np.log(predict_entry_probabilities(entries, compositions, topics))


def benchmark_trees(arguments: argparse.Namespace) -> Iterator[dict]:
    """Run the scenarios of trajectory_accuracy.py, with one tree method on every embedding."""
    from trajectory_accuracy import (
        SETS,
        compute_epiweave_embedding,
        infer_epiweave_tree,
        iterate_mixtures,
    )
    from trajectory_scanpy import compute_standard_embedding
    from trajectory_scores import score_tree

    for name, (assay, *_) in SETS.items():
        for _, mixed in iterate_mixtures(arguments.path, name, arguments.seeds):
            model = find_topics(mixed.counts, np.random.default_rng(0))
            spaces = {
                "topics": compute_ilr(model.compositions),
                "PCA or LSI": compute_standard_embedding(mixed.counts, assay),
                "X_embedding": compute_epiweave_embedding(mixed.counts, assay),
            }
            for (space, coordinates), ends in product(spaces.items(), (mixed.ends, [])):
                case = {"ends": "given" if ends else "detected", "set": name, "space": space}
                score = score_tree(mixed.truth, infer_epiweave_tree(coordinates, mixed.root, ends))
                yield case | score | {"n_topics": model.topics.shape[1]}


def benchmark_nulls(arguments: argparse.Namespace) -> Iterator[dict]:
    for seed in range(arguments.seeds):
        rng = np.random.default_rng(seed)
        for shape in COUNT_DISTRIBUTIONS:
            model = find_topics(simulate_counts(shape, [1_000], [1], 2_000, seed)[0].X, rng)
            yield {"case": f"one population, {shape}", "n_topics": model.topics.shape[1]}
        for sizes, is_named in product(([[500], [500]], [[300, 150, 50], [50, 150, 300]]), (1, 0)):
            data = simulate_batches(sizes, seed)
            model = find_topics(data.X, rng, batches=data.obs["batch"].to_numpy() * is_named)
            case = f"{len(sizes[0])} types in two {'named' if is_named else 'unnamed'} batches"
            yield {"case": case, "n_topics": model.topics.shape[1]}


def benchmark_scaling(arguments: argparse.Namespace) -> Iterator[dict]:
    """Fit each size from its file in a separate process, to measure peak memory."""
    arguments.path.mkdir(parents=True, exist_ok=True)
    peak_fractions, rng = (
        simulate_peak_fractions([0, 0, 1, 1, 2, 2, 3, 3], 50_000, 0),
        np.random.default_rng(0),
    )
    for n_cells in arguments.cells:
        path = arguments.path / f"{n_cells}.h5ad"
        if not path.exists():
            weights = rng.dirichlet(np.full(len(peak_fractions), 0.1), n_cells)
            write_result(AnnData(sample_mixture_counts(peak_fractions, weights, 2_000, 0)), path)
        with ProcessPoolExecutor(1, get_context("spawn"), configure_threads) as pool:
            yield {"cells": n_cells} | pool.submit(measure_fit, path).result()


def measure_fit(path: Path) -> dict:
    start = time.perf_counter()
    model = find_topics(read_rows(path), np.random.default_rng(0))
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    seconds = time.perf_counter() - start
    return {"seconds": seconds, "gigabytes": gigabytes, "n_topics": model.topics.shape[1]}


def configure_threads() -> None:
    threadpool_limits(1)
    THREADS.set(CORES)


def main() -> None:
    benchmarks = {
        "cortex": benchmark_cortex,
        "pbmc": benchmark_pbmc,
        "trees": benchmark_trees,
        "nulls": benchmark_nulls,
        "growth": benchmark_scaling,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("path", type=Path, nargs="?")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--cells", type=int, nargs="*", default=[5_000, 50_000])
    arguments = parser.parse_args()
    configure_threads()
    table = pd.DataFrame(benchmarks[arguments.benchmark](arguments))
    if arguments.benchmark == "trees":
        table = table.groupby(["ends", "set", "space"]).mean()
    print(table.round(4).to_string())


if __name__ == "__main__":
    main()
