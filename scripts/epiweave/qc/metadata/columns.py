"""Computed and user-supplied `obs` column names, and their resolution from settings."""

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from epiweave.errors import InputError, suggest_choice
from epiweave.io.numbers import format_number

if TYPE_CHECKING:  # the Snakefile imports this module, and pandas is slow to import
    import pandas as pd

CATEGORY, NUMBER = "category", "number"
BOOLEAN_WORDS = {"true": True, "yes": True, "false": False, "no": False}
CLUSTER_COLUMNS = {"cluster", "cluster_coarse"}
COMPUTED_COLUMNS = {
    *("sample", "barcode", "status", "kept", "depth", "n_counts", "n_features", "doublet_score"),
    *("cluster", "cluster_confidence", "cluster_coarse", "cluster_label", "pseudotime"),
    *("branch", "fate_entropy", "paga_group"),
    *("n_fragments", "first_fragment", "duplicate_fraction", "mito_fraction"),
    *("tss_enrichment", "nucleosome_signal", "frip", "accessible_fraction"),
    *("n_endogenous", "ribo_fraction", "size_factor", "batch_factor"),
    *("log_counts", "log_endogenous", "ambient_fdr"),
    *("n_sites", "mCG", "mCH", "mCCC", "mGCH", "mWCG", "tss_level"),
    *("parent_cluster", "paired_barcode"),
    *("cluster_name", "marker_label", "marker_confidence"),
    *("transferred_label", "transfer_confidence"),
}


def get_reserved_names(control_sets: Iterable[str]) -> set[str]:
    """Return the names of all computed columns, given the keys of `rna.controls`."""
    return COMPUTED_COLUMNS | {f"{name}_fraction" for name in control_sets}


def to_obs_name(name: str, reserved: Collection[str] = COMPUTED_COLUMNS) -> str:
    """Return a user column's name in `obs`. Slashes, which delimit HDF5 groups, are replaced."""
    name = name.replace("/", "_")
    return f"{name}_given" if name in reserved or name in ("_index", ".") else name


def rename_reserved_columns(table: pd.DataFrame, reserved: Collection[str]) -> pd.DataFrame:
    """Apply `to_obs_name`, and append `_given` while the result collides with another column."""
    names = list(map(str, table.columns))
    for index, name in enumerate(names):
        new_name = to_obs_name(name, reserved)
        while new_name != name and new_name in names:
            new_name += "_given"
        names[index] = new_name
    return table.set_axis(names, axis=1)


def resolve_column(name: str, columns: Collection[str]) -> str | None:
    """Match `name` in any letter case. The user's column takes precedence over a computed one."""
    lookup = {column.lower(): column for column in columns} | {column: column for column in columns}
    # Any NAME_fraction is reserved if `rna.controls` has NAME.
    renamed = to_obs_name(name, [name] if name.lower().endswith("_fraction") else COMPUTED_COLUMNS)
    sanitised = name.replace("/", "_")
    candidates = (renamed, sanitised, renamed.lower(), sanitised.lower())
    return next((lookup[candidate] for candidate in candidates if candidate in lookup), None)


def select_grouping(cells: pd.DataFrame, name: str, setting: str) -> pd.Series:
    """Return a column of replicates or batches, for which `sample` is the default name.

    A user-supplied `sample` column replaces the sample sheet's only where it subdivides a sample.
    """
    column = find_column(name, cells.columns, setting)
    if name.lower() != "sample" or column != to_obs_name("sample"):
        return cells[column]
    sample_names = cells["sample"].astype(str)
    is_subdivided = cells[column].groupby(sample_names).transform("nunique") > 1
    return to_string_labels(cells[column]).where(is_subdivided, sample_names)


def find_column(name: str, columns: Collection[str], setting: str) -> str:
    """Call `resolve_column`, and raise `InputError` for `setting` if there is no match."""
    if (column := resolve_column(name, columns)) is not None:
        return column
    cause = f"the cells have no column {name!r}"
    suggestions = sorted(columns, key=lambda column: (column in COMPUTED_COLUMNS, column))
    raise InputError(f"Setting {setting}", cause, suggest_choice(name, suggestions))


def to_string_labels(values: pd.Series) -> pd.Series:
    """Convert to strings, without `.0` on integers stored as floats due to missing values."""
    if values.dtype.kind == "f":
        values = values.map(format_number, na_action="ignore")
    return values.astype(str)
