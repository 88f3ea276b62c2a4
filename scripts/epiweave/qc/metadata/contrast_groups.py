"""Assignment of cells to the two groups of a contrast, and to replicates."""

import numpy as np
import pandas as pd

from epiweave.errors import InputError, suggest_choice
from epiweave.qc.metadata.cell_table import has_value
from epiweave.qc.metadata.columns import find_column, select_grouping
from epiweave.settings import ContrastSettings


def assign_contrast_groups(
    cells: pd.DataFrame, name: str, contrast: ContrastSettings
) -> np.ndarray:
    """Return 0 for cells in group `a`, 1 for those in `b`, and -1 for the others."""
    setting = f"contrasts.{name}"
    column = cells[find_column(contrast["column"], cells.columns, f"{setting}.column")]
    values = {"a": contrast["a"], "b": contrast["b"]}
    in_a, in_b = (has_value(column, [value]).to_numpy() for value in values.values())
    for side, members in (("a", in_a), ("b", in_b)):
        if not members.any():
            value = str(values[side])
            cause = f"no cell has {contrast['column']} {value!r}"
            hint = suggest_choice(value, map(str, column.dropna().unique()))
            raise InputError(f"Setting {setting}.{side}", cause, hint)
    if (in_a & in_b).any():
        raise InputError(f"Setting {setting}", "a and b share cells", "Use disjoint groups")
    return np.select([in_a, in_b], [0, 1], -1)


def encode_replicates(cells: pd.DataFrame, name: str, contrast: ContrastSettings) -> np.ndarray:
    """Return each cell's replicate code, or -1 if it is missing."""
    setting = f"contrasts.{name}.replicate"
    return pd.factorize(select_grouping(cells, contrast["replicate"], setting))[0]
