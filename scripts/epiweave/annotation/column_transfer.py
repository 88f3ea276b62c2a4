"""Transfer of `obs` and `var` columns from another h5ad. Unmatched rows get NA."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from epiweave.annotation.features import find_nearest_features, locate_features
from epiweave.errors import InputError, format_examples, suggest_choice
from epiweave.io.matrices.external_h5ad import read_external_annotations
from epiweave.qc.barcodes import build_no_match_error, match_barcodes
from epiweave.qc.features.gene_lookup import find_genes
from epiweave.settings import AnnotationCarrySettings


def transfer_columns(
    data: AnnData,
    path: Path,
    prefix: str,
    settings: AnnotationCarrySettings,
    genes: pd.DataFrame | None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return `obs` and `var` with the columns in `settings` copied from `path`."""
    (source_obs, source_var), obs, var = read_external_annotations(path), data.obs, data.var
    if settings["cells"]:
        obs = _copy_columns(
            obs, source_obs, _match_cells(obs, source_obs, path), prefix, settings["cells"]
        )
    if settings["features"]:
        rows = _match_features(var, source_var, genes, settings["distance"], path)
        var = _copy_columns(var, source_var, rows, prefix, settings["features"])
    return obs, var


def _copy_columns(
    table: pd.DataFrame, source: pd.DataFrame, rows: np.ndarray, prefix: str, columns: Sequence[str]
) -> pd.DataFrame:
    setting, new_columns = f"Setting annotation.carry.{prefix}", {}
    for column in columns:
        new_column = f"{prefix}_{column}".replace("/", "_")
        if column not in source:
            cause = f"the source has no column {column!r}"
            raise InputError(setting, cause, suggest_choice(column, source.columns))
        if new_column in table:
            raise InputError(
                setting, f"column {new_column!r} already exists", "Choose another name"
            )
        values = (
            source[column].astype("boolean") if source[column].dtype == bool else source[column]
        )
        new_columns[new_column] = values.reset_index(drop=True).reindex(rows).set_axis(table.index)
    return table.join(pd.DataFrame(new_columns))


def _match_cells(cells: pd.DataFrame, source: pd.DataFrame, path: Path) -> np.ndarray:
    """Match cells by name, or else by barcodes that are unique in both tables."""
    barcodes = pd.Index(cells["barcode"].astype(str))
    source_barcodes = (
        pd.Index(source["barcode"].astype(str)) if "barcode" in source else source.index
    )
    if source.index.is_unique and (rows := source.index.get_indexer(cells.index)).max() >= 0:
        return rows
    for names, other_names in ((barcodes, source_barcodes), (source_barcodes, barcodes)):
        if len(duplicates := names[names.duplicated() & names.isin(other_names)]):
            cause = f"barcodes {format_examples(duplicates)} occur in more than one sample"
            raise InputError(
                path, cause, f"Use cell names such as {format_examples(cells.index, 2)}"
            )
    unique_rows, unique_source_rows = (
        np.flatnonzero(~names.duplicated(keep=False)) for names in (barcodes, source_barcodes)
    )
    rows = np.full(len(cells), -1)
    rows[unique_rows] = np.append(unique_source_rows, -1)[
        match_barcodes(barcodes[unique_rows], source_barcodes[unique_source_rows], path)
    ]
    if rows.max() < 0:
        raise build_no_match_error(source_barcodes, barcodes, path)
    return rows


def _match_features(
    features: pd.DataFrame,
    source: pd.DataFrame,
    genes: pd.DataFrame | None,
    max_distance: int,
    path: Path,
) -> np.ndarray:
    """Match features by name, then by position if either table has coordinates."""
    rows = find_genes(source, features.index.tolist())
    if "chrom" in features or "chrom" in source:
        nearest = find_nearest_features(
            locate_features(features, genes), locate_features(source, genes)
        )
        nearest = nearest[(nearest["distance"] <= max_distance) & (rows[nearest["row"]] < 0)]
        rows[nearest["row"]] = nearest["nearest_row"]
    if rows.max() < 0:
        cause = (
            f"none of its features ({format_examples(source.index)}) "
            f"matches a feature of the data ({format_examples(features.index)})"
        )
        raise InputError(
            path, cause, "Check the assembly; to match genes to regions, set genome.genes"
        )
    return rows
