"""False positive rate and power of each differential test.

Usage: python benchmarks/calibration.py [MATRIX ...]

Each MATRIX is a Matrix Market file of real counts, features by cells. Its cells are split at
random, and in a second design one group's counts are downsampled to a third.
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.io import mmread
from scipy.sparse import csr_matrix

from epiweave.differential.comparison import TESTS, compare_groups
from epiweave.differential.pseudobulk import run_pseudobulk_test
from epiweave.differential.statistics import adjust_p_values
from epiweave.numerics.sparse import log_normalise
from epiweave.simulation.counts import COUNT_DISTRIBUTIONS, simulate_counts

N_FEATURES = 3000
N_CHANGED = 150
DESIGNS = {
    "30 v 970": ([30, 970], [1, 1]),
    "100 deep v 900": ([100, 900], [3, 1]),
    "100 shallow v 900": ([100, 900], [1 / 3, 1]),
    "1000 deep v 2000": ([1000, 2000], [3, 1]),
}


def compute_p_values(data, groups):
    """Return each test's p-values for group 0. Logistic regression has none."""
    tests = [test for test in TESTS["counts"] if test != "logistic"]
    return {test: compare_groups(data, groups, test).p[0] for test in tests}


def split_and_downsample(counts, keep_probability, rng):
    """Assign a random 20% of cells to group 0, and thin their counts by `keep_probability`."""
    counts = csr_matrix(counts, dtype=np.int32, copy=True)
    groups = (rng.random(counts.shape[0]) > 0.2).astype(int)
    probabilities = np.repeat(np.where(groups, 1, keep_probability), np.diff(counts.indptr))
    counts.data = rng.binomial(counts.data, probabilities)
    counts.eliminate_zeros()
    return AnnData(counts[:, counts.getnnz(0) >= 10]), groups


def iterate_real_nulls(paths):
    rng = np.random.default_rng(0)
    for path, keep_probability in product(paths, [1, 1 / 3]):
        case = (
            "/".join(Path(path).parts[-3:-1]),
            "random fifth" if keep_probability == 1 else "thinned fifth",
        )
        yield case, split_and_downsample(mmread(path, spmatrix=False).T, keep_probability, rng)


def iterate_simulations(n_changed):
    for seed, (shape, design) in enumerate(product(COUNT_DISTRIBUTIONS, DESIGNS)):
        yield (shape, design), simulate_counts(shape, *DESIGNS[design], N_FEATURES, seed, n_changed)


def iterate_replicated_nulls():
    """Yield null p-values with random donor effects and threefold depth in one group."""
    rng = np.random.default_rng(0)
    for n_donors in (2, 3, 6):
        sizes, groups = rng.integers(30, 200, 2 * n_donors), np.repeat([0, 1], n_donors)
        donors = np.repeat(np.arange(2 * n_donors), sizes)
        rates = rng.lognormal(-1, 1.3, 1000) * rng.lognormal(0, 0.2, (2 * n_donors, 1000))
        depths = np.where(groups[donors], 1, 3) * rng.lognormal(0, 0.6, len(donors))
        counts = csr_matrix(rng.poisson(depths[:, None] * rates[donors]))
        data_by_test = {
            "deseq2": AnnData(counts),
            "pseudobulk_t": AnnData(log_normalise(counts), uns={"values": "log"}),
        }
        results = {
            test: run_pseudobulk_test(data, groups[donors], donors)
            for test, data in data_by_test.items()
        }
        yield (
            f"{n_donors} v {n_donors} donors",
            {test: result["p"] for test, result in results.items()},
        )


def print_table(title, results, compute_metric):
    rows = {
        case: {test: compute_metric(p) for test, p in test_results.items()}
        for case, test_results in results.items()
    }
    print(f"\n{title}\n{pd.DataFrame(rows).T.round(1).to_string()}")


def main(paths):
    nulls = {
        case: compute_p_values(*dataset)
        for cases in (iterate_simulations(0), iterate_real_nulls(paths))
        for case, dataset in cases
    }
    print_table("Null features at p < 0.05 (%)", nulls, lambda p: 100 * (p < 0.05).mean())
    print_table(
        "The same, on pseudobulks",
        dict(iterate_replicated_nulls()),
        lambda p: 100 * (p < 0.05).mean(),
    )
    print_table(
        "Null features at adjusted p < 0.05", nulls, lambda p: (adjust_p_values(p) < 0.05).sum()
    )
    print_table(
        "Doubled features among as many lowest p-values (%)",
        {case: compute_p_values(*dataset) for case, dataset in iterate_simulations(N_CHANGED)},
        lambda p: 100 * (len(p) - 1 - np.argsort(p[::-1])[:N_CHANGED] < N_CHANGED).mean(),
    )


if __name__ == "__main__":
    main(sys.argv[1:])
