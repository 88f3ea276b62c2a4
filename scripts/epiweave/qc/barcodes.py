"""Barcode matching between files with different suffix conventions."""

import numpy as np
import pandas as pd

from epiweave.errors import InputError, format_examples


def match_barcodes(query: pd.Index, reference: pd.Index, source: object) -> np.ndarray:
    """Return the index in `reference` of each barcode in `query`, or -1.

    If no barcode matches exactly, suffixes such as `-1` are ignored, provided that the match is
    unique.
    """
    rows = reference.get_indexer(query)
    if (rows >= 0).any():
        return rows
    stripped_query, stripped_reference = (
        names.str.replace(r"-\d+$", "", regex=True) for names in (query, reference)
    )
    # Different suffixes denote different GEM wells, so one side must have no suffix.
    if not (stripped_query.equals(query) or stripped_reference.equals(reference)):
        return rows
    shared = stripped_query.intersection(stripped_reference)
    for names, stripped in ((query, stripped_query), (reference, stripped_reference)):
        if (is_ambiguous := stripped.duplicated(keep=False) & stripped.isin(shared)).any():
            cause = f"{format_examples(names[is_ambiguous])} are ambiguous without suffixes"
            raise InputError(source, cause, "Use the same barcode suffixes as the data")
    candidates = np.flatnonzero(stripped_reference.isin(shared))
    return np.append(candidates, -1)[stripped_reference[candidates].get_indexer(stripped_query)]


def build_no_match_error(query: pd.Index, reference: pd.Index, source: object) -> InputError:
    cause = (
        f"none of its barcodes ({format_examples(query)}) "
        f"is in the data ({format_examples(reference)})"
    )
    return InputError(source, cause, "Check that the file belongs to these samples")


def get_paired_barcodes(cells: pd.DataFrame) -> pd.Index:
    """Return `paired_barcode`, the key shared between assays, or else `barcode`."""
    return pd.Index(cells.get("paired_barcode", cells["barcode"]).to_numpy(object), dtype=object)
