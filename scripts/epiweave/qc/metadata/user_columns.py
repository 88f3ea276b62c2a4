"""User metadata columns, merged from input h5ad files, the sample sheet and `cells`."""

from collections.abc import Collection, Iterable, Mapping

import pandas as pd

from epiweave.qc.cell_calling import is_kept
from epiweave.qc.metadata.column_types import (
    convert_column,
    describe_ambiguous_numbers,
    describe_ambiguous_text,
    infer_column_type,
)
from epiweave.qc.metadata.column_values import SourceColumn, merge_columns, parse_column
from epiweave.qc.metadata.columns import CATEGORY, NUMBER, resolve_column


def add_user_columns(
    cells: pd.DataFrame,
    sources: Iterable[Mapping[str, SourceColumn]],
    declared_types: Mapping[str, str],
    reserved: Collection[str],
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return the cells with the typed columns of `sources`, and why any column's type is ambiguous.

    A column of `cells` that is not in `reserved` came from an input h5ad.
    """
    columns_by_name: dict[str, list[SourceColumn]] = {
        name: [] for name in cells if name not in reserved
    }
    for source in sources:
        for name, column in source.items():
            columns_by_name.setdefault(name, []).append(column)
    types = {resolve_column(name, columns_by_name): value for name, value in declared_types.items()}
    columns, ambiguities = {}, {}
    for name, source_columns in columns_by_name.items():
        columns[name], reason = _build_column(cells, name, source_columns, types.get(name))
        if reason and name not in types:
            ambiguities[name] = reason
    order = list(dict.fromkeys([*cells, *columns]))
    computed_columns = cells.drop(columns=list(columns), errors="ignore")
    return pd.concat([computed_columns, pd.DataFrame(columns, cells.index)], axis=1)[
        order
    ], ambiguities


def _build_column(
    cells: pd.DataFrame, name: str, source_columns: list[SourceColumn], declared_type: str | None
) -> tuple[pd.Series, str | None]:
    kept = is_kept(cells)
    is_unchanged = not source_columns and declared_type is None
    if is_unchanged and cells[name].dtype.kind in "iuf":
        return cells[name], describe_ambiguous_numbers(cells[name][kept])
    column = _merge_source_columns(cells, name, source_columns, declared_type == NUMBER)
    column_type = declared_type or (CATEGORY if is_unchanged else infer_column_type(column))
    # Samples whose h5ad files disagree on a column's type concatenate to the dtype `object`.
    if is_unchanged and cells[name].dtype != object:
        values = cells[name]
    else:
        values = pd.Series(convert_column(column, column_type, name), cells.index)
    if column_type == NUMBER:
        return values, describe_ambiguous_numbers(values[kept])
    return values, describe_ambiguous_text(column, values[kept])


def _merge_source_columns(
    cells: pd.DataFrame, name: str, source_columns: list[SourceColumn], is_number: bool
) -> SourceColumn:
    if name in cells:
        names = cells.index.to_numpy()
        source_columns = [
            parse_column(cells[name], ".", lambda row: f"h5ad obs of {names[row]}"),
            *source_columns,
        ]
    merged, kept = source_columns[0], pd.Series(is_kept(cells), cells.index)
    for column in source_columns[1:]:
        merged = merge_columns(merged, column, name, is_number, kept)
    return merged
