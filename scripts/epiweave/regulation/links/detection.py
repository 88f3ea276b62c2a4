"""Peak co-accessibility and peak-to-gene links, from log-normalised matrices."""

from typing import NamedTuple, NotRequired, ReadOnly

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.errors import InputError, format_examples
from epiweave.genome.contigs import Contigs
from epiweave.genome.feature_names import require_coordinates
from epiweave.genome.genes import build_tss_windows
from epiweave.genome.intervals import COORDINATES
from epiweave.numerics.moments import compute_correlation_z_scores
from epiweave.numerics.sparse import compute_marginal_sums, take_columns
from epiweave.numerics.trends import select_top_indices
from epiweave.qc.features.gene_lookup import match_genes_to_annotation
from epiweave.qc.metadata.batches import encode_batches
from epiweave.regulation.links.candidates import find_pairs_within, sample_decoy_peaks
from epiweave.regulation.links.correlation import (
    ResidualisedFeatures,
    build_nuisance_basis,
    compute_partial_correlations,
)
from epiweave.regulation.links.selection import call_links, summarise_by_distance
from epiweave.settings import IntegrationSettings, LinksSettings

MIN_CELLS = 10
MAX_PEAKS = 300_000
# At a smaller gap, a single fragment can have an insertion in both peaks.
MIN_PEAK_GAP = 1_000
STATISTIC_COLUMNS = ["distance", "correlation", "score", "adjusted_p", "chance"]
_SOURCE = "Setting links"


class Links(NamedTuple):
    """`table` is sorted by decreasing score; `bands` counts the pairs per distance bin."""

    table: pd.DataFrame
    bands: pd.DataFrame


class _LocatedFeatures(NamedTuple):
    """Features with their intervals, and midpoint `positions` on the genome axis."""

    features: ResidualisedFeatures
    table: pd.DataFrame
    positions: np.ndarray


class LinkStepSettings(LinksSettings):
    integration: NotRequired[ReadOnly[IntegrationSettings]]


def find_coaccessible_peaks(
    atac: AnnData, settings: LinkStepSettings, rng: np.random.Generator
) -> Links:
    require_coordinates(atac.var, "links")
    contigs = Contigs.from_intervals(atac.var)
    peaks = _prepare_features(atac, atac.var[COORDINATES], contigs, _build_basis([atac], settings))
    left, right = find_pairs_within(
        peaks.positions, peaks.positions, settings["max_distance"], contigs
    )
    starts, ends = contigs.map_to_axis(peaks.table)
    is_separated = starts[right] - ends[left] >= MIN_PEAK_GAP
    pairs = _test_pairs(peaks, peaks, left[is_separated], right[is_separated], settings, rng)
    links = _select_sorted_links(pairs)
    first_peaks, second_peaks = (
        peaks.table.iloc[links[side]].reset_index(names="peak") for side in ("anchor", "peak")
    )
    table = pd.concat(
        [first_peaks, second_peaks.add_prefix("other_"), links[STATISTIC_COLUMNS]], axis=1
    )
    return Links(table, summarise_by_distance(pairs, settings))


def find_gene_links(
    rna: AnnData,
    atac: AnnData,
    annotation: pd.DataFrame,
    settings: LinkStepSettings,
    rng: np.random.Generator,
) -> Links:
    """Link peaks to genes. `rna` and `atac` must have the same cells.

    Distances are from the TSS, and negative upstream.
    """
    require_coordinates(atac.var, "links")
    tss = _locate_start_sites(rna.var, annotation, atac.var)
    contigs, basis = Contigs.from_intervals(atac.var, tss), _build_basis([rna, atac], settings)
    genes = _prepare_features(rna, tss, contigs, basis)
    peaks = _prepare_features(atac, atac.var[COORDINATES], contigs, basis)
    candidates = find_pairs_within(
        genes.positions, peaks.positions, settings["max_distance"], contigs
    )
    pairs = _test_pairs(genes, peaks, *candidates, settings, rng)
    links = _select_sorted_links(pairs)
    gene = genes.table.iloc[links["anchor"]].reset_index(names="gene")
    links["distance"] *= np.where(gene["strand"] == "-", -1, 1)
    peak = peaks.table.iloc[links["peak"]].reset_index(names="peak")
    table = pd.concat([gene["gene"], peak, links[STATISTIC_COLUMNS]], axis=1)
    return Links(table, summarise_by_distance(pairs, settings))


def _locate_start_sites(
    genes: pd.DataFrame, annotation: pd.DataFrame, peaks: pd.DataFrame
) -> pd.DataFrame:
    rows = match_genes_to_annotation(genes, annotation)
    if (rows < 0).all():
        cause = (
            f"no gene of the matrix ({format_examples(genes.index, 3)}) "
            f"is in genome.genes ({format_examples(annotation.index, 3)})"
        )
        raise InputError(_SOURCE, cause, "Use the annotation that the reads were counted with")
    annotated_genes = annotation.iloc[rows[rows >= 0]].set_axis(genes.index[rows >= 0])
    Contigs.from_intervals(peaks).require_shared_contig(annotated_genes["chrom"], "genome.genes")
    return build_tss_windows(annotated_genes, 0, 1)


def _build_basis(assays: list[AnnData], settings: LinkStepSettings) -> np.ndarray:
    depths = [data.obs["depth"].to_numpy(float) for data in assays]
    return build_nuisance_basis(depths, encode_batches(assays[0].obs, settings.get("integration")))


def _prepare_features(
    data: AnnData, intervals: pd.DataFrame, contigs: Contigs, basis: np.ndarray
) -> _LocatedFeatures:
    """Select and residualise the features in `intervals` detected in at least `MIN_CELLS` cells."""
    n_cells = compute_marginal_sums(data.X, 0)[1] * data.var_names.isin(intervals.index)
    columns = select_top_indices(n_cells, MAX_PEAKS)
    columns = columns[n_cells[columns] >= MIN_CELLS]
    features = ResidualisedFeatures.from_log_values(
        take_columns(data.X, columns), data.obs["depth"].to_numpy(float), basis
    )
    table = intervals.loc[data.var_names[columns]]
    return _LocatedFeatures(features, table, np.add(*contigs.map_to_axis(table)) // 2)


def _test_pairs(
    anchors: _LocatedFeatures,
    peaks: _LocatedFeatures,
    rows: np.ndarray,
    partners: np.ndarray,
    settings: LinkStepSettings,
    rng: np.random.Generator,
) -> pd.DataFrame:
    anchor_features, peak_features, anchor_positions = (
        anchors.features,
        peaks.features,
        anchors.positions[rows],
    )

    def score_pairs(partners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        coefficients, skews = (
            compute_partial_correlations(anchor_features, peak_features, rows, partners),
            anchor_features.skewness[rows],
        )
        return coefficients, compute_correlation_z_scores(
            coefficients, skews * peak_features.skewness[partners], anchor_features.values.shape[1]
        )

    decoy_peaks = sample_decoy_peaks(
        anchor_positions,
        partners,
        peaks.positions,
        peak_features.n_cells,
        settings["max_distance"],
        rng,
    )
    pairs = pd.DataFrame({"anchor": rows, "peak": partners})
    pairs["distance"] = peaks.positions[partners] - anchor_positions
    pairs["correlation"], pairs["score"] = score_pairs(partners)
    return call_links(pairs.assign(decoy_score=score_pairs(decoy_peaks)[1]), settings)


def _select_sorted_links(pairs: pd.DataFrame) -> pd.DataFrame:
    links = pairs[pairs["is_link"]]
    return links.sort_values("score", ascending=False, kind="stable", ignore_index=True)
