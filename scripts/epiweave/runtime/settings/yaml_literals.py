"""Restoring labels that Snakemake's YAML parser converts, such as `2.10`, `NO` or a date."""

from collections.abc import Iterable, Mapping
from datetime import date
from pathlib import Path
from typing import Any

import yaml

from epiweave.errors import InputError
from epiweave.runtime.settings.schema import Schema, load_schema

_CONVERTED_TYPES = (int, float, date)


class _Spelling(str):
    """The text of a YAML scalar that is not a string. `value` is what YAML converts it to."""

    value: object


class _SpellingLoader(yaml.SafeLoader):  # type: ignore[misc]
    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        value = super().construct_object(node, deep)
        if not isinstance(value, _CONVERTED_TYPES):
            return value
        spelling = _Spelling(node.value)
        spelling.value = value
        return spelling


def restore_spellings(config: Mapping[str, Any], paths: Iterable[Path | str]) -> dict[str, Any]:
    """Return `config` with its text settings as typed in `paths`. Later files take precedence."""
    documents = [_load_document(Path(path)) for path in paths if Path(path).suffix != ".json"]
    restored: dict[str, Any] = _restore_value(config, documents, load_schema())
    return restored


def _load_document(path: Path) -> Any:
    with open(path, "rb") as file:
        return yaml.load(file, _SpellingLoader)


def _restore_value(value: Any, sources: list[Any], schema: Schema) -> Any:
    """`sources` has the same setting from each file that sets it."""
    if not sources:
        return value
    if isinstance(value, Mapping):
        return _restore_section(value, [s for s in sources if isinstance(s, dict)], schema)
    source = sources[-1]
    if schema.get("type") == "array":
        schema = schema.get("items", {})
    if isinstance(value, list) and isinstance(source, list) and len(value) == len(source):
        pairs = zip(value, source, strict=True)
        return [_restore_value(item, [spelling], schema) for item, spelling in pairs]
    accepts_text = not schema or "string" in schema.get("type", "")
    if accepts_text and _is_altered(source) and source.value == value:
        return str(source)
    return value


def _restore_section(
    section: Mapping[Any, Any], sources: list[dict[Any, Any]], schema: Schema
) -> dict[Any, Any]:
    for key in (key for source in sources for key in source if _is_altered(key)):
        cause = f"YAML reads this key as {key.value}"
        raise InputError(f"Setting key {key}", cause, f"Write it in quotes: '{key}'")
    properties, others = schema.get("properties", {}), schema.get("additionalProperties") or {}
    return {
        key: _restore_value(
            value,
            [source[str(key)] for source in sources if str(key) in source],
            properties.get(key, others),
        )
        for key, value in section.items()
    }


def _is_altered(scalar: Any) -> bool:
    if not isinstance(scalar, _Spelling):
        return False
    return isinstance(scalar.value, date) or str(scalar.value).lower() != scalar.lower()
