"""Validation of the `contrasts` settings before any cell is read."""

from epiweave.errors import InputError, suggest_choice
from epiweave.io.numbers import is_number_like
from epiweave.qc.metadata.columns import BOOLEAN_WORDS
from epiweave.runtime.sample_sheet import Sample, require_file_key
from epiweave.settings import ProjectSettings


def check_contrasts(settings: ProjectSettings, samples: list[Sample]) -> None:
    """Check text values against the sample sheet. Jobs check numbers and per-cell columns."""
    rows = [{"sample": sample.name, **sample.metadata} for sample in samples]
    for name, contrast in settings["contrasts"].items():
        source, column = f"Setting contrasts.{name}", contrast["column"]
        require_file_key(name, source, "a file")
        if contrast["a"] == contrast["b"]:
            raise InputError(source, "a and b are the same", "Name different groups")
        if column in rows[0] and not settings["cells"]:
            sheet_values = dict.fromkeys(row[column] for row in rows)
            for value in (contrast["a"], contrast["b"]):
                if (
                    isinstance(value, str)
                    and not _has_other_spellings(value)
                    and value not in sheet_values
                ):
                    cause = f"no sample has {column} {value!r}"
                    raise InputError(source, cause, suggest_choice(value, sheet_values))


def _has_other_spellings(value: str) -> bool:
    return is_number_like(value) or value.lower() in BOOLEAN_WORDS
