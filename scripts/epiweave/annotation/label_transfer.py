"""Label transfer, by correlating denoised cell profiles with reference label profiles."""

from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.optimize import nnls
from scipy.sparse import csr_matrix, identity
from scipy.special import ndtri

from epiweave.annotation.gene_signal import (
    UNKNOWN,
    Moments,
    build_smoothing_operator,
    compute_gene_moments,
)
from epiweave.annotation.reference import MIN_SHARED_GENES, match_reference_genes
from epiweave.assays.protocol import Assay
from epiweave.embedding.embed import normalise_coordinates
from epiweave.errors import InputError
from epiweave.numerics.parallel import map_ordered, split_into_blocks
from epiweave.numerics.sparse import scale_matrix

TOTAL_MARKER_COUNT = 2_000
MIN_MARKERS_PER_LABEL = 50
N_BOOTSTRAPS = 30
SIGNIFICANCE_LEVEL = 0.01
MIN_RELATIVE_CORRELATION = 0.5


def transfer_labels(
    data: AnnData, assay: Assay, reference: AnnData, min_confidence: float, rng: np.random.Generator
) -> tuple[pd.DataFrame, int]:
    """Return each cell's label and confidence, and the number of genes compared.

    `data` must have genes as features and `obsm["X_embedding"]`. `reference` comes from
    `compute_label_profiles`.
    """
    signal, centre, profiles = _standardise_to_reference(data, assay, reference)
    neighbours = build_smoothing_operator(data.obsm["X_embedding"])
    self_weight = _estimate_self_weight(signal, neighbours, profiles, rng)
    smoother = (
        self_weight * identity(data.n_obs, np.float32, "csr") + (1 - self_weight) * neighbours
    ).tocsr()
    bootstrap_weights = rng.poisson(size=(N_BOOTSTRAPS, len(centre))).astype(np.float32)
    correlate_block = partial(_correlate_with_labels, signal, centre, profiles, bootstrap_weights)
    block_results = map_ordered(
        correlate_block, (smoother[rows] for rows in split_into_blocks(data.n_obs, 1_000))
    )
    correlations, votes = map(np.concatenate, zip(*block_results, strict=True))

    cells, best_label = np.arange(data.n_obs), correlations.argmax(axis=1)
    is_match = _is_acceptable_match(correlations[cells, best_label], best_label, *profiles.shape)
    confidence = np.minimum(smoother @ votes, 1)[cells, best_label] * is_match
    codes = np.where(is_match & (confidence >= min_confidence), best_label, len(profiles))
    columns = {
        "transferred_label": pd.Categorical.from_codes(codes, [*reference.obs_names, UNKNOWN]),
        "transfer_confidence": confidence.astype(np.float32),
    }
    return pd.DataFrame(columns, data.obs_names), len(centre)


def _standardise_to_reference(
    data: AnnData, assay: Assay, reference: AnnData
) -> tuple[csr_matrix, np.ndarray, np.ndarray]:
    """Return the query signal, its centre and the label profiles, in SD units.

    All three are restricted to the labels' marker genes.
    """
    reference_rows, query_rows = match_reference_genes(reference, data.var)
    signal = assay.compute_gene_signal(data)[:, query_rows]
    reference_moments = Moments(
        *(reference.var[name].to_numpy()[reference_rows] for name in Moments._fields)
    )
    query_moments = compute_gene_moments(signal)
    usable = np.flatnonzero((reference_moments.sd > 0) & (query_moments.sd > 0))
    if len(usable) < MIN_SHARED_GENES:
        cause = f"only {len(usable)} genes vary in both the reference and the {assay.name} cells"
        raise InputError(reference.uns["source"], cause, "Use a reference that covers more genes")
    reference_sd, query_sd = reference_moments.sd, query_moments.sd
    is_same_assay = assay.name == reference.uns["assay"] and not assay.has_centred_gene_signal
    if is_same_assay:
        # Use a common scale, or a gene that the query barely expresses would get full weight.
        scale = query_moments.mean.sum() / reference_moments.mean.sum()
        reference_sd = np.maximum(reference_moments.sd, query_moments.sd / scale)
        query_sd = reference_sd * scale
    profiles = (
        reference.X[:, reference_rows[usable]] - reference_moments.mean[usable]
    ) / reference_sd[usable]
    markers_per_label = max(TOTAL_MARKER_COUNT // len(profiles), MIN_MARKERS_PER_LABEL)
    markers = np.unique(np.argsort(-profiles, axis=1, kind="stable")[:, :markers_per_label])
    genes, profiles = usable[markers], profiles[:, markers]
    centre = query_moments.mean[genes] / query_sd[genes]
    if is_same_assay:
        centre -= _estimate_composition_offset(
            centre - reference_moments.mean[genes] / reference_sd[genes], profiles
        )
    signal = scale_matrix(signal[:, genes], None, 1 / query_sd[genes])
    return signal, centre.astype(np.float32), _standardise_rows(profiles)


def _estimate_composition_offset(offset: np.ndarray, profiles: np.ndarray) -> np.ndarray:
    """Estimate the part of the query-reference mean `offset` due to cell-type composition.

    That part is signal, and is the whole offset if the query has one cell type. The residual is a
    platform effect; the estimate is shrunk by the fit's R².
    """
    offset = offset - offset.mean()
    proportions, residual_norm = nnls(profiles.T - profiles.mean(axis=1), offset)
    r_squared = 1 - residual_norm**2 / max(offset @ offset, 1e-12)
    return r_squared * proportions @ profiles / max(proportions.sum(), 1)


def _estimate_self_weight(
    signal: csr_matrix, neighbours: csr_matrix, profiles: np.ndarray, rng: np.random.Generator
) -> float:
    """Estimate the reliability of a cell's deviation from its neighbours' mean.

    It is the split-half correlation over genes, with the Spearman-Brown correction.
    """
    is_first_half = rng.permutation(profiles.shape[1]) % 2 == 0
    scores = (
        signal[:, genes] @ _standardise_rows(profiles[:, genes]).T
        for genes in (is_first_half, ~is_first_half)
    )
    first, second = normalise_coordinates(
        np.array([(half_scores - neighbours @ half_scores).ravel() for half_scores in scores])
    )
    correlation = max(float(first @ second), 0)
    return 2 * correlation / (1 + correlation)


def _correlate_with_labels(
    signal: csr_matrix,
    centre: np.ndarray,
    profiles: np.ndarray,
    bootstrap_weights: np.ndarray,
    smoother: csr_matrix,
) -> tuple[np.ndarray, np.ndarray]:
    """Return cells x labels correlations, and the fraction of gene bootstraps each label wins."""
    cells = _standardise_rows((smoother @ signal).toarray() - centre)
    votes = np.zeros((len(cells), len(profiles)), np.float32)
    for weights in bootstrap_weights:
        scores = cells @ (normalise_coordinates(profiles * weights**0.5) * weights**0.5).T
        votes[np.arange(len(cells)), scores.argmax(axis=1)] += 1
    return cells @ profiles.T, votes / len(bootstrap_weights)


def _is_acceptable_match(
    correlation: np.ndarray, label: np.ndarray, n_labels: int, n_genes: int
) -> np.ndarray:
    """Test whether each correlation is significant and comparable to the label's top decile.

    A cell type that is absent from the reference correlates less with its nearest label than that
    label's true cells do.
    """
    null_threshold = np.tanh(-ndtri(SIGNIFICANCE_LEVEL / n_labels) / np.sqrt(n_genes - 3))
    upper_decile = pd.Series(correlation).groupby(label).transform("quantile", 0.9).to_numpy()
    return correlation > np.maximum(null_threshold, MIN_RELATIVE_CORRELATION * upper_decile)


def _standardise_rows(rows: np.ndarray) -> np.ndarray:
    """Centre and L2-normalise rows, so that their dot products are correlations."""
    return normalise_coordinates(rows - rows.mean(axis=1, keepdims=True))
