"""Reading and writing of result tables."""

from pathlib import Path

import pandas as pd
from xopen import xopen


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a TSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    escaped = table.rename(columns=_escape_formula)
    for name, column in escaped.items():
        if not pd.api.types.is_numeric_dtype(column):
            escaped[name] = column.astype("category").map(_escape_formula, na_action="ignore")
    with xopen(path, "wt", threads=0, compresslevel=1) as file:
        escaped.to_csv(file, sep="\t", index=False)


def read_markers(path: Path) -> pd.DataFrame:
    text_dtypes = dict.fromkeys(["cluster", "feature", "nearest_gene"], object)
    return pd.read_csv(path, sep="\t", dtype=text_dtypes, keep_default_na=False, na_values="")


def _escape_formula(value: object) -> object:
    is_formula = isinstance(value, str) and len(value) > 1 and value[0] in "=+-@\t\r"
    return f"'{value}" if is_formula else value
