"""A contrast of simulated pseudobulk replicates, compared with PyDESeq2's default fits."""

import argparse
import time
from unittest.mock import patch

import numpy as np
import pandas as pd
from pydeseq2.default_inference import DefaultInference
from threadpoolctl import threadpool_limits

from epiweave.differential.methods import deseq
from epiweave.numerics.parallel import THREADS
from harness import CORES


def simulate_pseudobulks(
    n_features: int, n_replicates: int
) -> tuple[np.ndarray, pd.DataFrame, np.ndarray]:
    """Simulate counts in which 10% of features double. Dispersion decreases with the mean."""
    rng, group = np.random.default_rng(0), np.arange(n_replicates) % 2
    base_means, is_changed = rng.lognormal(3.5, 1, n_features), np.arange(n_features) % 10 == 0
    means = (
        base_means * 2.0 ** np.outer(group, is_changed) * rng.lognormal(0, 0.4, (n_replicates, 1))
    )
    shape = 1 / ((0.03 + 1 / base_means) * rng.lognormal(0, 0.5, n_features))
    design = pd.DataFrame({"Intercept": 1.0, "effect": group.astype(float)}).rename(index=str)
    return rng.negative_binomial(shape, shape / (shape + means)), design, is_changed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", type=int, default=20_000)
    parser.add_argument("--replicates", type=int, default=8)
    parser.add_argument("--alone", action="store_true", help="skip PyDESeq2's default fits")
    arguments = parser.parse_args()
    sums, design, changed = simulate_pseudobulks(arguments.features, arguments.replicates)
    threadpool_limits(1)
    THREADS.set(CORES)
    tools = {"epiweave": deseq._VectorisedInference(), "PyDESeq2": DefaultInference(n_cpus=CORES)}
    rows, scores = {}, {}
    for name, inference in list(tools.items())[: 1 if arguments.alone else 2]:
        with patch.object(deseq, "_VectorisedInference", return_value=inference):
            start = time.perf_counter()
            result = deseq.run_deseq_test(sums, design)
        is_significant, scores[name] = result["p"].to_numpy() < 0.05, result["score"]
        rows[name] = {
            "seconds": time.perf_counter() - start,
            "null at p < 0.05": is_significant[~changed].mean(),
            "changed at p < 0.05": is_significant[changed].mean(),
            "correlation of scores": scores[name].corr(scores["epiweave"]),
        }
    print(pd.DataFrame(rows).round(4))


if __name__ == "__main__":
    main()
