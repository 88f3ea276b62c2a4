"""Selection of cells by the results of a parent run."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from epiweave.errors import InputError, format_examples
from epiweave.qc.barcodes import get_paired_barcodes, match_barcodes
from epiweave.qc.cell_calling import is_kept
from epiweave.qc.metadata.cell_table import has_value
from epiweave.qc.metadata.columns import find_column

NOT_IN_SUBSET = "not in the subset"


def apply_subset(
    cells: pd.DataFrame, parent: pd.DataFrame, allowed_values: Mapping[str, Sequence[object]]
) -> pd.DataFrame:
    """Add `parent_cluster`, and set the status of unselected cells to `NOT_IN_SUBSET`."""
    is_selected = pd.Series(True, parent.index)
    for name, values in allowed_values.items():
        column = parent[find_column(name, parent.columns, "subset.keep")]
        if unmatched_values := [value for value in values if not has_value(column, [value]).any()]:
            cause = f"no cell of the parent run has {name} {format_examples(unmatched_values)}"
            hint = f"Use {format_examples(column.dropna().sort_values().unique(), 20)}"
            raise InputError("Setting subset.keep", cause, hint)
        is_selected &= has_value(column, values)
    if not is_selected.any():
        cause = "no cell of the parent run has all of these values"
        raise InputError("Setting subset.keep", cause, "Filter on fewer columns")
    parent_names = _match_parent_names(parent, cells)
    in_subset = parent_names.isin(parent.index[is_selected])
    if not in_subset.any():
        cause = f"none of the {is_selected.sum():,} selected cells is in one of the other assays"
        hint = "Include paired cells, or select only the unpaired samples with `sample: [NAME]`"
        raise InputError("Setting subset.keep", cause, hint)
    if not (in_subset & is_kept(cells)).any():
        cause = f"none of the {is_selected.sum():,} selected cells passes this run's QC"
        raise InputError(
            "Setting subset.keep", cause, "Select more cells, or relax the qc settings"
        )
    return cells.assign(
        status=cells["status"].astype(object).mask(is_kept(cells) & ~in_subset, NOT_IN_SUBSET),
        parent_cluster=parent["cluster"].reindex(parent_names).set_axis(cells.index),
    )


def _match_parent_names(parent: pd.DataFrame, cells: pd.DataFrame) -> pd.Index:
    """Return each cell's name in `parent`, whose assay may use different barcodes."""
    names = np.full(len(cells), None, object)
    for sample, rows in cells.groupby("sample", observed=True).indices.items():
        parent_cells = parent[parent["sample"] == sample]
        barcodes = get_paired_barcodes(cells.iloc[rows]), get_paired_barcodes(parent_cells)
        names[rows] = np.array([*parent_cells.index, None])[
            match_barcodes(*barcodes, "Setting subset")
        ]
    return pd.Index(names, dtype=object)
