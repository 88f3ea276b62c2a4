"""Parsing and validation of the sample sheet."""

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from epiweave.assays.registry import ASSAYS
from epiweave.errors import InputError, suggest_choice
from epiweave.io.numbers import MISSING_VALUES
from epiweave.io.tables import read_table
from epiweave.runtime.settings.schema import Schema, load_schema
from epiweave.runtime.settings.validation import parse_setting_value

Row = dict[str, str]

DEMO_DIRECTORY = Path("demo")
_REQUIRED = ["sample", "assay", "path"]
_OPTIONAL = ["format", "barcodes", "barcode_translation"]


@dataclass(frozen=True)
class Sample:
    name: str
    assay: str
    path: Path
    format: str
    barcodes: Path | None
    overrides: dict[str, Any]
    metadata: dict[str, str]
    translation: Path | None = None
    location: str = ""
    decimal_mark: str = "."

    @property
    def key(self) -> str:
        return to_file_key(self.name)


def to_file_key(name: str) -> str:
    """Return a key that is safe in paths and wildcards, and distinct for distinct names."""
    safe = re.sub(r"[^A-Za-z0-9_-]+", "_", name).lstrip("-")[:60]
    return safe if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def require_file_key(name: str, source: str, purpose: str, reserved: Collection[str] = ()) -> None:
    """Raise InputError unless `name` can be used unchanged in a path or column name."""
    if name in reserved or to_file_key(name) != name:
        hint = "Choose another name, of letters, digits, _ and -"
        raise InputError(source, f"{name!r} cannot be the name of {purpose}", hint)


def list_assays(samples: list[Sample]) -> list[str]:
    return list(dict.fromkeys(sample.assay for sample in samples))


def require_existing_path(
    text: str, source: str, *, demo: bool = False, allow_directory: bool = False
) -> Path:
    path = Path(text).expanduser()
    if not (path.exists() or (demo and DEMO_DIRECTORY in path.parents)):
        hint = f"Correct the path; relative paths start from {Path.cwd()}"
        raise InputError(source, f"{text} does not exist", hint)
    if path.is_dir() and not allow_directory:
        raise InputError(source, f"{text} is a directory", "Give the path of a file")
    return path


def read_sample_sheet(path: Path, *, demo: bool) -> list[Sample]:
    overridable = {name for assay in ASSAYS for name in _get_overridable_settings(assay)}
    table = read_table(path, _REQUIRED, [*_OPTIONAL, *overridable])
    reserved_columns = {*_REQUIRED, *_OPTIONAL, *overridable}
    samples: dict[tuple[str, str], Sample] = {}
    decimal_mark = table.decimal_mark
    for location, row in _expand_multiome_rows(table.iter_rows()):
        metadata = {
            column: value for column, value in row.items() if column not in reserved_columns
        }
        sample = _parse_sample(location, row, metadata, demo)
        sample = replace(sample, location=location, decimal_mark=decimal_mark)
        # Some file systems are case-insensitive.
        if samples.setdefault((sample.name.lower(), sample.assay), sample) is not sample:
            cause = f"duplicate row: sample={sample.name!r}, assay={sample.assay!r}"
            raise InputError(location, cause, "Use unique sample names, or merge the files")
    if not samples:
        raise InputError(path, "there are no samples", "Add a row for each, below the header")
    return list(samples.values())


def _expand_multiome_rows(rows: Iterable[tuple[str, Row]]) -> Iterator[tuple[str, Row]]:
    """Replace each `multiome` row (Cell Ranger ARC) with `rna` and `atac` rows of one path."""
    for location, row in rows:
        assays = ["rna", "atac"] if row["assay"].lower() == "multiome" else [row["assay"]]
        yield from ((location, row | {"assay": assay}) for assay in assays)


def _parse_sample(location: str, row: Row, metadata: Row, demo: bool) -> Sample:
    if not (row["assay"] or row["path"]) and re.search(r"[\s,;]", row["sample"]):
        hint = "Use the header's delimiter (tab or comma), not spaces"
        raise InputError(location, "the whole row is in one column", hint)
    if empty_columns := [column for column in _REQUIRED if not row[column]]:
        raise InputError(location, f"the {empty_columns[0]} is empty", "Fill it in")
    assay, declared_format = row["assay"].lower(), row.get("format", "").lower()
    if assay not in ASSAYS:
        hint = suggest_choice(assay, [*ASSAYS, "multiome"])
        raise InputError(location, f"{row['assay']!r} is not an assay", hint)
    if declared_format and declared_format not in ASSAYS[assay].formats:
        hint = suggest_choice(declared_format, ASSAYS[assay].formats)
        raise InputError(location, f"{declared_format!r} is not a format of {assay}", hint)
    path = require_existing_path(row["path"], location, demo=demo, allow_directory=True)
    if demo and DEMO_DIRECTORY not in path.parents:
        cause = "this path is not a demo input, but `demo` is set"
        raise InputError(
            location, cause, "Remove `demo` and the demo's files from config/config.yaml"
        )
    overrides = {
        name: parse_setting_value(row[name], node, f"{location}, {name}")
        for name, node in _get_overridable_settings(assay).items()
        if row.get(name, "") not in MISSING_VALUES
    }
    barcodes, translation = (
        require_existing_path(row[column], location) if row.get(column) else None
        for column in ("barcodes", "barcode_translation")
    )
    path, layout = ASSAYS[assay].locate_input(path, declared_format)
    return Sample(row["sample"], assay, path, layout, barcodes, overrides, metadata, translation)


def _get_overridable_settings(assay: str) -> dict[str, Schema]:
    sections = load_schema()["properties"][assay]["properties"]
    nodes = (sections[section]["properties"].items() for section in ASSAYS[assay].sample_sections)
    return {name: node for items in nodes for name, node in items if node.get("type") != "object"}
