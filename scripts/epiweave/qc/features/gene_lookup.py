"""Case-insensitive gene lookup by name or id."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np
import pandas as pd

from epiweave.errors import InputError, format_examples


def find_genes(genes: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    """Return the row of each name, or -1. Exact matches precede case-insensitive ones."""
    identifier_rows = [
        (name, row) for column in _list_identifiers(genes) for row, name in enumerate(column)
    ]
    exact_rows, lowercase_rows = (
        dict(identifier_rows[::-1]),
        {name.lower(): row for name, row in identifier_rows[::-1]},
    )
    return np.array(
        [exact_rows.get(name, lowercase_rows.get(name.lower(), -1)) for name in names], int
    )


def match_genes_to_annotation(genes: pd.DataFrame, annotation: pd.DataFrame) -> np.ndarray:
    """Return each gene's row in `annotation`, matched by id or else by name, or -1.

    Names change between annotation releases, whereas ids change only in their version suffix.
    """
    identifiers = _list_identifiers(genes)
    annotation_ids = pd.DataFrame(index=_strip_id_versions(annotation.get("gene_id", [])))
    matches = [
        find_genes(annotation_ids, _strip_id_versions(names)) for names in reversed(identifiers)
    ]
    matches += [find_genes(annotation, names) for names in identifiers]
    return np.select([rows >= 0 for rows in matches], matches, -1)


def require_genes(genes: pd.DataFrame, names: Sequence[str], setting: str) -> np.ndarray:
    rows = find_genes(genes, names)
    for name in np.array(names)[rows < 0].tolist():
        cause = f"{name!r} is not among the genes that passed filtering"
        suggestions = get_close_matches(name, genes.index) or genes.index
        hint = f"Remove it, or use a gene name from the matrix ({format_examples(suggestions)})"
        raise InputError(f"Setting {setting}", cause, hint)
    return rows


def match_gene_patterns(genes: pd.DataFrame, patterns: Sequence[str]) -> np.ndarray:
    """Return a mask of the genes whose name or id fully matches any of `patterns`."""
    matched = np.zeros(len(genes), bool)
    for pattern in (re.compile(text, re.IGNORECASE) for text in patterns):
        for column in _list_identifiers(genes):
            matched |= np.array([bool(pattern.fullmatch(name)) for name in column], bool)
    return matched


def _list_identifiers(genes: pd.DataFrame) -> list[list[str]]:
    """Return the list of gene names and, if present, the list of ids."""
    columns = [genes.index, genes["feature_id"]] if "feature_id" in genes else [genes.index]
    return [list(map(str, column.tolist())) for column in columns]


def _strip_id_versions(ids: Sequence[str]) -> list[str]:
    return [re.sub(r"^(ENS\w+)\.\d+$", r"\1", gene_id) for gene_id in ids]
