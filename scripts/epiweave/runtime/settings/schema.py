"""The settings schema, which is the only definition of their defaults.

The files under `resources/schemas/` are JSON Schema with these additions:

- A node with `properties` is a section, which rejects unknown keys. Its defaults apply even if
  the section is omitted, unless it is `optional`.
- `threshold: X` is `auto`, a number or null, with the default X.
- `unless` lists conditional defaults, each applied if the node's section matches `given`.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import yaml

from epiweave.paths import RESOURCES

Schema = dict[str, Any]

# Section order in the manual. The remaining sections are alphabetical.
_LEADING_SECTIONS = ["general", "atac", "methylation", "rna", "embedding", "clustering", "markers"]
_THRESHOLD = [{"const": "auto"}, {"type": "number", "minimum": 0}, {"type": "null"}]
_TYPE_DESCRIPTIONS = {
    "integer": "an integer",
    "number": "a number",
    "string": "a string",
    "boolean": "true or false",
    "array": "a list such as [a, b]",
    "object": "a mapping of `key: value` entries",
    "null": "null",
}
_CONSTRAINT_DESCRIPTIONS = {
    "minimum": "at least",
    "exclusiveMinimum": "above",
    "maximum": "at most",
    "exclusiveMaximum": "below",
    "pattern": "matching",
    "format": "that is a valid",
    "minItems": "of length at least",
    "minProperties": "of length at least",
}


@cache
def load_schema() -> Schema:
    directory = RESOURCES / "schemas"
    leading_files = [directory / f"{name}.yaml" for name in _LEADING_SECTIONS]
    sections: Schema = {}
    for file in dict.fromkeys([*leading_files, *sorted(directory.glob("*.yaml"))]):
        sections |= yaml.load(file.read_bytes(), yaml.CSafeLoader)
    return _expand_node({"properties": sections, "required": ["samples"]})


def _expand_node(node: Schema) -> Schema:
    if "threshold" in node:
        return {
            "description": node["description"],
            "anyOf": _THRESHOLD,
            "default": node["threshold"],
        }
    if isinstance(node.get("additionalProperties"), dict):
        return node | {"additionalProperties": _expand_node(node["additionalProperties"])}
    if "properties" not in node:
        return node
    properties = {key: _expand_node(child) for key, child in node["properties"].items()}
    section = {"type": "object", "additionalProperties": False, "properties": properties}
    return node | section | ({} if node.get("optional") else {"default": {}})


def describe_allowed_values(node: Schema) -> str:
    """Describe the values that `node` accepts, for error messages and the manual."""
    if "anyOf" in node:
        return ", or ".join(map(describe_allowed_values, node["anyOf"]))
    if "enum" in node or "const" in node:
        return " or ".join(map(_format_choice, node.get("enum") or [node["const"]]))
    type_names = [node["type"]] if isinstance(node["type"], str) else node["type"]
    bounds = " and ".join(
        f"{description} {node[key]}"
        for key, description in _CONSTRAINT_DESCRIPTIONS.items()
        if key in node
    )
    first, *others = (_TYPE_DESCRIPTIONS[type_name] for type_name in type_names)
    return ", or ".join([f"{first} {bounds}".strip(), *others])


def _format_choice(choice: object) -> str:
    """Format `choice` as YAML, where Python's `str` would be misleading or invisible."""
    spellings: dict[object, str] = {None: "null", "\t": '"\\t"', " ": '" "', ",": '","', ";": '";"'}
    return spellings.get(choice, str(choice))


def iterate_documented_settings(node: Schema, prefix: str = "") -> Iterator[tuple[str, Schema]]:
    """Yield each setting's dotted name and node. `NAME` is a user-defined key."""
    for key, child in node.get("properties", {}).items():
        if "description" in child:
            yield prefix + key, child
        yield from iterate_documented_settings(child, f"{prefix}{key}.")
    if isinstance(node.get("additionalProperties"), dict):
        yield from iterate_documented_settings(node["additionalProperties"], f"{prefix}NAME.")
