"""Each gene's local (LITE) and genome-wide (NITE) model, evaluated on held-out cells."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csc_matrix, csr_matrix, vstack

from epiweave.numerics.parallel import map_ordered, split_into_blocks
from epiweave.numerics.sparse import compute_reciprocal
from epiweave.regulation.potential.accessibility import Accessibility
from epiweave.regulation.potential.coupling import measure_coupling
from epiweave.regulation.potential.expression import Expression
from epiweave.regulation.potential.fitting import (
    Fit,
    PoolSums,
    Prior,
    build_linear_model,
    fit_posterior_modes,
)
from epiweave.regulation.potential.local_model import DECAYS, PARAMETERS, PRIOR, Potential
from epiweave.regulation.potential.loci import Loci
from epiweave.regulation.potential.pools import Pools

GENE_BLOCK_SIZE = 24


class GeneModels(NamedTuple):
    """`by_pool` holds genes x pools arrays, and `weights` is genes x peaks.

    `cell_gains` is each cell's held-out log-likelihood gain of NITE over LITE, summed over genes.
    """

    genes: pd.DataFrame
    by_pool: dict[str, np.ndarray]
    weights: csr_matrix
    cell_gains: np.ndarray


@dataclass(frozen=True)
class PairedCounts:
    """Cells x features counts and library sizes of both assays, with the shared pools."""

    rna: csc_matrix
    sizes: np.ndarray
    atac: csc_matrix
    depths: np.ndarray
    pools: Pools
    accessibility: Accessibility


def fit_gene_models(
    cells: PairedCounts, columns: np.ndarray, loci: Loci, promoter_radius: int
) -> GeneModels:
    """Fit the genes at `columns` of the RNA counts. Each locus must have at least one peak."""
    order = np.argsort(loci.n_peaks, kind="stable")  # minimises padding within a block

    def fit_slice(span: slice) -> GeneModels:
        return _fit_block(
            cells, columns[order[span]], loci.select_genes(order[span]), promoter_radius
        )

    block_models, cell_gains, inverse_order = [], np.zeros(len(cells.sizes)), np.argsort(order)
    for block in map_ordered(fit_slice, split_into_blocks(len(order), GENE_BLOCK_SIZE)):
        cell_gains += block.cell_gains
        block_models.append(block._replace(cell_gains=cell_gains))  # releases the block's array
    return GeneModels(
        pd.concat([block.genes for block in block_models])
        .iloc[inverse_order]
        .reset_index(drop=True),
        {
            key: np.vstack([block.by_pool[key] for block in block_models])[inverse_order]
            for key in block_models[0].by_pool
        },
        vstack([block.weights for block in block_models], format="csr")[inverse_order],
        cell_gains,
    )


def _fit_block(
    cells: PairedCounts, columns: np.ndarray, loci: Loci, promoter_radius: int
) -> GeneModels:
    expression = Expression.from_counts(cells.rna[:, columns].tocsr(), cells.sizes, cells.pools)
    potential = Potential.from_loci(loci, cells.accessibility, cells.pools.n_cells, promoter_radius)
    coupling = measure_coupling(expression, loci, cells.atac, cells.depths)
    lite = fit_posterior_modes(
        potential, PRIOR, expression.sums, partial(potential.compute_coupling_penalty, coupling)
    )
    nite = _fit_genome_wide(lite, cells.accessibility.states, expression.sums)
    null_likelihood, lite_likelihood, nite_likelihood = map(
        expression.compute_held_out_likelihood,
        (expression.null_log_rates, lite.log_rates, nite.log_rates),
    )
    genes = _summarise_gains("lite", lite_likelihood - null_likelihood) | _summarise_gains(
        "nite", nite_likelihood - lite_likelihood
    )
    by_pool = {"lite": lite.log_rates, "nite": nite.log_rates, **expression.sums._asdict()}
    weights = potential.compute_peak_weights(lite.parameters[:, -1])
    gene, slot = np.nonzero(loci.peaks >= 0)
    entries = weights[gene, slot], (gene, loci.peaks[gene, slot])
    return GeneModels(
        pd.DataFrame(genes | _summarise_parameters(potential, lite.parameters[:, -1], weights)),
        {key: array[:, -1].astype(np.float32) for key, array in by_pool.items()},
        csr_matrix(entries, (len(columns), cells.atac.shape[1])),
        (nite_likelihood - lite_likelihood).sum(axis=0),
    )


def _fit_genome_wide(lite: Fit, states: np.ndarray, sums: PoolSums) -> Fit:
    """Regress on LITE's log rate and the genome-wide states. The prior mode equals LITE."""
    lite_log_rates = lite.log_rates[:, :, None]
    shared_covariates = np.vstack([np.ones(states.shape[1]), states])
    covariates = np.concatenate(
        [lite_log_rates, np.tile(shared_covariates, (*lite_log_rates.shape[:2], 1, 1))], axis=2
    )
    n_parameters = covariates.shape[2]
    return fit_posterior_modes(
        build_linear_model(covariates), Prior(np.eye(n_parameters)[0], np.ones(n_parameters)), sums
    )


def _summarise_gains(model: str, by_cell: np.ndarray) -> dict[str, np.ndarray]:
    """Return each gene's log-likelihood gain and its z-score."""
    gain, standard_error = by_cell.sum(axis=1), by_cell.std(axis=1) * np.sqrt(by_cell.shape[1])
    return {f"{model}_gain": gain, f"{model}_z": gain * compute_reciprocal(standard_error)}


def _summarise_parameters(
    potential: Potential, parameters: np.ndarray, weights: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the decays and each zone's fraction of the potential.

    The decay is NaN for a side without peaks.
    """
    fractions = (potential.zones * (weights * potential.means)[:, None]).sum(axis=2)
    decays = np.where(potential.zones[:, 1:].any(axis=2), np.exp(parameters[:, DECAYS]), np.nan)
    names = [*PARAMETERS[DECAYS], "promoter_share", "upstream_share", "downstream_share"]
    return dict(zip(names, np.hstack([decays.round(), fractions]).T, strict=True))
