"""The settings that `gather_cells` needs to name and type the user's columns."""

from collections.abc import Iterable
from pathlib import Path

from epiweave.io.numbers import format_number, parse_numbers
from epiweave.io.tables import Table, read_table
from epiweave.qc.metadata.columns import CATEGORY
from epiweave.runtime.sample_sheet import Sample
from epiweave.settings import ProjectSettings

PREVIEW_ROW_COUNT = 1_000


def read_cells_preview(settings: ProjectSettings) -> Table | None:
    """Read the first rows only, since every cluster job parses the Snakefile."""
    path = Path(settings["cells"] or "").expanduser()
    if not path.is_file():  # the demo's table is simulated by a rule
        return None
    return read_table(path, ["barcode"], ["sample"], max_rows=PREVIEW_ROW_COUNT)


def get_column_types(settings: ProjectSettings, samples: list[Sample]) -> dict[str, str]:
    """Return `column_types`, plus CATEGORY for displayed labels that numeric parsing would alter.

    Other label columns are omitted, so that naming one does not rerun `gather_cells`.
    """
    label_columns = [
        settings["labels"],
        settings.get("integration", {}).get("batch"),
        settings.get("trajectory", {}).get("paga_groups"),
    ]
    names = {name.lower() for name in label_columns if name}
    names -= {name.lower() for name in settings["column_types"]}
    columns = [(name, [text]) for sample in samples for name, text in sample.metadata.items()]
    if names and (table := read_cells_preview(settings)):
        columns += table.columns.items()
    inferred = [
        name
        for name, texts in columns
        if name.lower() in names and _is_changed_by_number_parsing(texts)
    ]
    return {**dict.fromkeys(inferred, CATEGORY), **settings["column_types"]}


def _is_changed_by_number_parsing(texts: Iterable[str]) -> bool:
    distinct = list(set(texts))
    pairs = zip(distinct, parse_numbers(distinct, "."), strict=True)
    return any(number is not None and format_number(number) != text for text, number in pairs)
