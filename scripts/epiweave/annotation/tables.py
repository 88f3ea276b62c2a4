"""Readers for the user's tables of cluster names and marker genes."""

import re
from collections.abc import Sequence
from pathlib import Path

from epiweave.errors import InputError, suggest_choice
from epiweave.io.tables import read_table


def read_cluster_names(path: Path, assays: Sequence[str]) -> dict[str, dict[str, str]]:
    """Read the mapping from cluster to name for each of `assays`."""
    names: dict[str, dict[str, str]] = {assay: {} for assay in assays}
    for source_location, row in read_table(path, ["cluster", "name"], ["assay"]).iter_rows():
        assay = row.get("assay", "").lower() or (assays[0] if len(assays) == 1 else "")
        if not assay:
            cause = "the row has no assay, and cluster numbers are specific to an assay"
            raise InputError(
                source_location, cause, f"Add a column assay, with {' or '.join(assays)}"
            )
        if assay not in assays:
            raise InputError(
                source_location,
                f"the project has no assay {assay!r}",
                suggest_choice(assay, assays),
            )
        cluster = re.sub(r"(?i)^cluster[\s_]*|[.,]0$", "", row["cluster"])
        if row["name"] and names[assay].setdefault(cluster, row["name"]) != row["name"]:
            raise InputError(source_location, f"cluster {cluster} has two names", "Keep one")
    return names


def read_marker_lists(path: Path) -> dict[str, list[str]]:
    """Read the marker genes of each cell type. A row may list several genes."""
    marker_lists: dict[str, list[str]] = {}
    for source_location, row in read_table(path, ["cell_type", "gene"]).iter_rows():
        genes = re.findall(r"[^\s,;]+", row["gene"])
        if not (genes and row["cell_type"]):
            raise InputError(source_location, "cell_type or gene is empty", "Fill in both")
        marker_lists.setdefault(row["cell_type"], []).extend(genes)
    if not marker_lists:
        raise InputError(path, "the table is empty", "Add rows with a cell_type and a gene")
    return marker_lists
