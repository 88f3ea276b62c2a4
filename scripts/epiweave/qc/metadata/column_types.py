"""Type inference for metadata columns (number or category), with ambiguity detection."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from epiweave.errors import InputError, format_examples
from epiweave.io.numbers import has_ambiguous_mark, is_number_like
from epiweave.qc.metadata.column_values import SourceColumn
from epiweave.qc.metadata.columns import CATEGORY, NUMBER, find_column

AMBIGUITIES_KEY = "ambiguous_columns"
MAX_LEVELS = 500
# A leading zero marks an identifier, and float64 holds only 15 digits exactly.
_IDENTIFIER = r"0\d|\d{16}"


def infer_column_type(column: SourceColumn) -> str:
    """Return NUMBER if all values parse and no two labels (2.1, 2.10) are the same number."""
    levels = column.levels.drop_duplicates("text")
    if levels["number"].isna().any() or levels["text"].astype(str).str.match(_IDENTIFIER).any():
        return CATEGORY
    return CATEGORY if len(_find_collisions(levels)) else NUMBER


def convert_column(column: SourceColumn, column_type: str, name: str) -> Any:
    """Return an array with one value per cell. A non-number in a NUMBER column is an error."""
    if column_type == CATEGORY:
        return pd.Categorical(column.get_values("text"))
    if problem := _describe_non_number(column.levels[column.levels["number"].isna()]):
        hint = "Correct the value, or leave it empty"
        raise InputError(f"Column {name!r}, a number in column_types", problem, hint)
    numbers = column.get_values("number")
    is_integer = (np.abs(numbers) < 2**53).all() and (numbers % 1 == 0).all()
    return numbers.astype(np.int64) if is_integer else numbers


def describe_ambiguous_numbers(values: pd.Series) -> str | None:
    """Explain why a numeric column cannot be fitted as a slope by default.

    With two levels, a slope and a category give the same fit.
    """
    distinct = np.sort(values.dropna().unique().astype(float))
    if np.isinf(distinct).any():
        return "it has infinite values"
    if len(distinct) > 2 and (distinct % 1 == 0).all() and _are_repeated(values):
        integers = format_examples(f"{number:.0f}" for number in distinct)
        return f"its integers ({integers}) could be category codes or measurements"
    return None


def describe_ambiguous_text(column: SourceColumn, values: pd.Series) -> str | None:
    """Explain why a categorical column may be a numeric one that did not parse."""
    levels = column.levels.drop_duplicates("text")
    if levels.empty or levels["text"].map(is_number_like).mean() < 0.5:
        return None
    if levels["text"].map(str.isdigit).all() and _are_repeated(values):
        return None
    if problem := _describe_non_number(levels[levels["number"].isna()]):
        return problem
    if len(collisions := _find_collisions(levels)):
        return f"{format_examples(collisions['text'], 2)} are different labels but the same number"
    return f"its numbers ({format_examples(levels['text'])}) are stored as text"


def require_unambiguous_covariates(
    names: Iterable[str], columns: pd.Index, uns: Mapping[str, Any]
) -> None:
    """Raise `InputError` if a covariate is in `uns[AMBIGUITIES_KEY]`, which has the reason."""
    for name in names:
        column = find_column(name, columns, "embedding.covariates")
        if reason := uns.get(AMBIGUITIES_KEY, {}).get(column):
            hint = (
                f"Correct any invalid value, or set `column_types: {{{name}: {CATEGORY}}}` "
                f"or `column_types: {{{name}: {NUMBER}}}`"
            )
            cause = f"the type of column {name!r} is ambiguous: {reason}"
            raise InputError("Setting embedding.covariates", cause, hint)


def _are_repeated(values: pd.Series) -> bool:
    return bool(values.nunique() <= min(MAX_LEVELS, values.count() / 2))


def _find_collisions(levels: pd.DataFrame) -> pd.DataFrame:
    """Return the labels that parse to the same number. `0.00` and `-0.00` do not collide."""
    signed = levels[~((levels["number"] == 0) & np.signbit(levels["number"]))]
    return signed[signed["number"].duplicated(keep=False)].sort_values("number", kind="stable")


def _describe_non_number(levels: pd.DataFrame) -> str | None:
    if levels.empty:
        return None
    text, location = levels.iloc[0][["text", "location"]]
    if has_ambiguous_mark(text):
        return f"{text!r} ({location}) could have a thousands separator or a decimal mark"
    return f"{text!r} ({location}) is not a number"
