"""Validation of settings against the schema, and insertion of defaults."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from jsonschema import Draft202012Validator, FormatChecker, ValidationError

from epiweave.errors import InputError, suggest_choice
from epiweave.io.limits import MAX_SETTING_VALUES, require_within_limit
from epiweave.io.numbers import has_ambiguous_mark, parse_numbers
from epiweave.runtime.settings.schema import Schema, describe_allowed_values, load_schema
from epiweave.settings import ProjectSettings


class _StrictLoader(yaml.SafeLoader):  # type: ignore[misc]
    """Rejects duplicate keys, and integers that YAML parses as octal or sexagesimal."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise InputError(
                    _format_location(key), f"duplicate key {key.value}", "Merge the entries"
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        if node.tag.endswith(":int") and re.match(r"0\d|.*:", node.value):
            cause = f"YAML would read {node.value} as an octal or sexagesimal integer"
            raise InputError(_format_location(node), cause, "Quote the value")
        return super().construct_object(node, deep)


def _format_location(node: yaml.Node) -> str:
    return f"{node.start_mark.name}, line {node.start_mark.line + 1}"


def read_settings(path: Path) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            loader = _StrictLoader(file)
            root = loader.get_single_node()
        _require_bounded_size(root, path)
        user_config = loader.construct_document(root) if root else {}
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        cause = f"this is not YAML ({' '.join(str(error).split())})"
        raise InputError(path, cause, "Indent with spaces, and quote special characters") from error
    if not isinstance(user_config, dict):
        raise InputError(path, "the top level is not a mapping", "Write `key: value` lines")
    return user_config


def _require_bounded_size(settings: Any, source: object) -> None:
    """Reject settings whose nested YAML aliases expand exponentially or cyclically."""
    values = [settings]
    for item in values:
        content = item.value if isinstance(item, yaml.Node) else item
        if isinstance(content, Mapping | list | tuple):
            values.extend(content.values() if isinstance(content, Mapping) else content)
            require_within_limit(
                len(values), MAX_SETTING_VALUES, "values, with aliases written out", source
            )


def complete_settings(user_config: Mapping[str, Any]) -> ProjectSettings:
    _require_bounded_size(user_config, "The settings")
    settings: ProjectSettings = _fill_defaults(user_config, load_schema())
    _validate(settings, load_schema(), "Setting ")
    return settings


def parse_setting_value(text: str, node: Schema, source: str) -> Any:
    """Parse and validate `text`, a setting's value from the sample sheet, against `node`."""
    if has_ambiguous_mark(text):
        cause = f"{text!r} could be thousands or a decimal"
        raise InputError(source, cause, "Write thousands with no mark, or add a 0 to a decimal")
    (number,) = parse_numbers([text], ".")
    is_text = number is None or "string" in node.get("type", "")
    value = _fill_defaults(text if is_text else str(number), node)
    _validate(value, node, source)
    return value


def _fill_defaults(value: Any, node: Schema) -> Any:
    if value is None and node.get("type") == "object":
        value = node.get("default", {})
    if isinstance(value, Mapping):
        properties, additional_schema = (
            node.get("properties", {}),
            node.get("additionalProperties") or {},
        )
        defaults = {
            key: _select_default(child, value)
            for key, child in properties.items()
            if "default" in child
        }
        items = {**defaults, **value}.items()
        return {
            str(key): _fill_defaults(item, properties.get(key, additional_schema))
            for key, item in items
        }
    if node.get("type") == "array" and not isinstance(value, list):
        value = [] if value is None else [value]
    if isinstance(value, list):
        return [_fill_defaults(item, node.get("items", {})) for item in value]
    return _coerce_scalar(value, node) if node else value


def _select_default(node: Schema, section: Mapping[str, Any]) -> Any:
    cases = (case for case in node.get("unless", []) if case["given"].items() <= section.items())
    return next(cases, node)["default"]


def _coerce_scalar(value: Any, node: Schema) -> Any:
    """Convert `value` to the type of `node`.

    Sample sheets and `--config` give strings. YAML parses 1e5 as a string, and the name 12 as an
    integer.
    """
    if "string" in node.get("type", ""):
        return str(value) if type(value) is int else value
    is_nan = value != value
    if not (isinstance(value, str) or is_nan):
        return value
    text = str(value).strip().lower()
    if text.lstrip("+-") == "nan":  # a float NaN would pass every range check
        return text
    if text in ("true", "false", "null"):
        return yaml.safe_load(text)
    try:
        return int(number) if (number := float(text)).is_integer() else number
    except ValueError:
        return text


def _validate(value: Any, schema: Schema, source: str) -> None:
    errors = Draft202012Validator(schema, format_checker=FormatChecker()).iter_errors(value)
    # Report an unknown key first: a typo also causes a missing required key.
    if error := min(errors, key=lambda e: e.validator != "additionalProperties", default=None):
        raise _to_input_error(error, source)


def _to_input_error(error: ValidationError, source: str) -> InputError:
    path = [str(key) for key in error.absolute_path]
    if error.validator == "additionalProperties":
        valid_keys = error.schema["properties"]
        key = next(key for key in error.instance if key not in valid_keys)
        return InputError(
            source + ".".join([*path, key]), "no such setting", suggest_choice(key, valid_keys)
        )
    if error.validator == "required":
        key = next(key for key in error.validator_value if key not in error.instance)
        return InputError(
            source + ".".join([*path, key]),
            "required setting is missing",
            "Add it to config/config.yaml",
        )
    cause = f"{error.instance!r} is not allowed"
    return InputError(
        source + ".".join(path), cause, f"Give {describe_allowed_values(error.schema)}"
    )


def get_setting(settings: ProjectSettings, dotted_name: str) -> Any:
    """Look up a setting whose name is known only at run time. A misspelt name raises KeyError."""
    value: Any = settings
    for key in dotted_name.split("."):
        value = value[key]
    return value
