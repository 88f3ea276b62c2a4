"""Validation of the `obs` columns that settings refer to, before any counting."""

from collections.abc import Iterable, Mapping, Sequence

from anndata import AnnData

from epiweave.qc.cell_calling import is_kept
from epiweave.qc.metadata.batches import validate_batch_column
from epiweave.qc.metadata.column_types import require_unambiguous_covariates
from epiweave.qc.metadata.columns import CLUSTER_COLUMNS, find_column
from epiweave.qc.metadata.contrast_groups import assign_contrast_groups
from epiweave.settings import ContrastSettings, IntegrationSettings


def check_referenced_columns(
    barcodes: AnnData,
    columns: Iterable[Sequence[str]],
    contrasts: Mapping[str, ContrastSettings],
    integration: IntegrationSettings | None,
) -> None:
    """`columns` holds pairs of a column name and the setting that names it."""
    cells = barcodes.obs
    for name, setting in columns:
        find_column(name, cells.columns, setting)
        if setting == "embedding.covariates":
            require_unambiguous_covariates([name], cells.columns, barcodes.uns)
    validate_batch_column(cells[is_kept(cells)], integration)
    for name, contrast in contrasts.items():
        if contrast["column"].lower() not in CLUSTER_COLUMNS:
            assign_contrast_groups(cells, name, contrast)
