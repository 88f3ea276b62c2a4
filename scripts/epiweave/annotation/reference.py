"""Reduction of a labelled reference to one mean profile per label."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.annotation.gene_signal import (
    UNKNOWN,
    aggregate_by_gene,
    compute_gene_moments,
    compute_group_means,
)
from epiweave.assays.protocol import Assay
from epiweave.errors import InputError, format_examples
from epiweave.genome.genes import build_gene_bodies
from epiweave.io.matrices.external_h5ad import (
    are_regions,
    has_external_layer,
    read_external_annotations,
    read_external_h5ad,
)
from epiweave.qc.features.gene_lookup import find_genes
from epiweave.qc.metadata.columns import find_column, to_string_labels

MIN_SHARED_GENES = 10
_SETTING = "annotation.reference.labels"
_NAME_COLUMNS = r"(?i)^(feature_?names?|(gene_?)?(names?|symbols?)|(gene|feature)_?ids?)$"


def detect_assay(path: Path, assays: Collection[Assay]) -> Assay:
    """Identify the assay of an external h5ad by its layers, or else by its feature names."""
    for assay in assays:
        if assay.identifying_layer and has_external_layer(path, assay.identifying_layer):
            return assay
    has_genes = not are_regions(read_external_annotations(path)[1])
    return next(
        assay
        for assay in assays
        if assay.has_gene_features == has_genes and not assay.identifying_layer
    )


def read_gene_matrix(
    path: Path, assay: Assay, genes: pd.DataFrame | None, upstream: int
) -> AnnData:
    """Read an external h5ad. Regions are aggregated over `genes` and `upstream` bases."""
    data = read_external_h5ad(path, has_levels=assay.has_levels)
    if not are_regions(data.var):
        return data
    if genes is None:
        raise InputError(path, "reference features are regions, not genes", "Set genome.genes")
    return aggregate_by_gene(data, build_gene_bodies(genes, upstream))


def compute_label_profiles(data: AnnData, assay: Assay, column: str, source: str) -> AnnData:
    """Compute the labels x genes mean profiles. Unlabelled cells are excluded."""
    raw_labels = data.obs[find_column(column, data.obs.columns, _SETTING)]
    label_names = to_string_labels(raw_labels).mask(raw_labels.isna())
    is_labelled = (label_names.notna() & ~label_names.isin(["", "nan", UNKNOWN])).to_numpy()
    labels = pd.Categorical(label_names[is_labelled])
    if not 2 <= len(labels.categories) <= len(labels) / 2:
        cause = f"{column!r} has {len(labels.categories)} labels for {len(labels)} cells"
        raise InputError(f"Setting {_SETTING}", cause, "Use a column with two or more cell types")
    signal = assay.compute_gene_signal(data)[is_labelled]
    return AnnData(
        compute_group_means(signal, labels),
        pd.DataFrame({"n_cells": np.bincount(labels.codes)}, labels.categories),
        data.var.filter(regex=_NAME_COLUMNS).assign(**compute_gene_moments(signal)._asdict()),
        {"source": source, "assay": assay.name},
    )


def match_reference_genes(reference: AnnData, genes: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of the shared genes in `reference.var` and in `genes`.

    The reference's name or ID column with the most matches is used.
    """
    columns = reference.var.filter(regex=_NAME_COLUMNS).items()
    identifier_sets = [reference.var_names, *(names for _, names in columns)]
    rows = max(
        (find_genes(genes, list(map(str, names))) for names in identifier_sets),
        key=lambda matches: (matches >= 0).sum(),
    )
    query_rows, reference_rows = np.unique(rows, return_index=True)
    if (query_rows >= 0).sum() < MIN_SHARED_GENES:
        cause = (
            f"the reference ({format_examples(reference.var_names)}) has "
            f"{(query_rows >= 0).sum() or 'no'} "
            f"genes in common with the data ({format_examples(genes.index)})"
        )
        hint = f"Check the species and gene names: at least {MIN_SHARED_GENES} must match"
        raise InputError(reference.uns["source"], cause, hint)
    return reference_rows[query_rows >= 0], query_rows[query_rows >= 0]
