"""Simulation of ATAC matrices whose batches differ in peak bias, depth and composition."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from epiweave.numerics.row_blocks import stack_rows

DIFFERENTIAL_PEAK_FRACTION = 0.08


def simulate_batches(
    sizes: Sequence[Sequence[int]],
    seed: int,
    *,
    effect: float = 0.6,
    n_peaks: int = 5_000,
    median_depth: int = 800,
) -> AnnData:
    """Simulate `sizes[batch][type]` cells. Each batch scales each peak, with log SD `effect`.

    The last batch has twice the depth of the first. `varm["changed"]` is peaks by types.
    """
    rng, table = np.random.default_rng(seed), np.array(sizes)
    changed = rng.random((table.shape[1], n_peaks)) < DIFFERENTIAL_PEAK_FRACTION
    type_rates = rng.lognormal(0, 1, n_peaks) * np.where(
        changed, rng.choice([0.2, 4], changed.shape), 1
    )
    biases = rng.lognormal(0, effect, (len(table), n_peaks))
    depths = median_depth * np.geomspace(2**-0.5, 2**0.5, len(table))
    batch, cell_type = np.nonzero(table)

    def sample_counts(batch: int, cell_type: int) -> csr_matrix:
        rates = type_rates[cell_type] * biases[batch]
        depth = depths[batch] * rng.lognormal(0, 0.4, table[batch, cell_type])
        return csr_matrix(rng.poisson(np.outer(depth, rates / rates.sum())).astype(np.uint16))

    matrix = stack_rows(map(sample_counts, batch, cell_type, strict=True))
    cells = pd.DataFrame({"batch": batch, "planted": cell_type})
    cells = cells.loc[cells.index.repeat(table[batch, cell_type])]
    names = [f"cell{number}" for number in range(len(cells))]
    peaks = pd.DataFrame(index=[f"chr1:{1000 * n}-{1000 * n + 500}" for n in range(n_peaks)])
    return AnnData(matrix, cells.set_axis(names), peaks, varm={"changed": changed.T})
