"""Validation of the `trajectory` settings before any data is read."""

from collections.abc import Collection, Iterator

from epiweave.errors import InputError, suggest_choice
from epiweave.qc.metadata.columns import CLUSTER_COLUMNS
from epiweave.settings import ProjectSettings, TrajectoryRootSettings, TrajectorySettings

# A terminal state has the same keys as the root.
type CellSelector = TrajectoryRootSettings


def is_cluster_selector(selector: CellSelector) -> bool:
    return selector.get("column", "").lower() in CLUSTER_COLUMNS


def validate_trajectory_settings(section: TrajectorySettings, assays: Collection[str]) -> None:
    for setting, selector in _iterate_selectors(section):
        if set(selector) not in ({"cell"}, {"column", "value"}):
            hint = "Use {column: celltype, value: HSC}, or {cell: BARCODE}"
            raise InputError(f"Setting {setting}", "expected one group or one cell", hint)
    for assay in section["assays"]:
        if assay not in assays:
            cause = f"no sample has the assay {assay!r}"
            raise InputError("Setting trajectory.assays", cause, suggest_choice(assay, assays))
    for column, setting in _iterate_columns(section):
        if column.lower() in CLUSTER_COLUMNS and len(section["assays"] or assays) > 1:
            cause = "cluster numbers differ between assays"
            raise InputError(f"Setting {setting}", cause, "Select one assay in trajectory.assays")


def list_trajectory_columns(settings: ProjectSettings) -> list[tuple[str, str]]:
    """Return (column, setting) pairs for the `obs` columns that the section refers to."""
    section = settings.get("trajectory")
    if section is None:
        return []
    grouping = (
        [(section["paga_groups"], "trajectory.paga_groups")] if section["paga_groups"] else []
    )
    return [*_iterate_columns(section), *grouping]


def _iterate_columns(section: TrajectorySettings) -> Iterator[tuple[str, str]]:
    yield from (
        (c["column"], f"{setting}.column")
        for setting, c in _iterate_selectors(section)
        if "column" in c
    )
    yield from ((column, "trajectory.keep") for column in section["keep"])


def _iterate_selectors(section: TrajectorySettings) -> Iterator[tuple[str, CellSelector]]:
    yield "trajectory.root", section["root"]
    for name, selector in section["terminal_states"].items():
        yield f"trajectory.terminal_states.{name}", selector
