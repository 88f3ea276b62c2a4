"""The table of settings in config/README.md.

`python -m epiweave.runtime.settings.manual` rewrites it, and the types in `epiweave/settings.py`.
"""

import json
import subprocess
import sys
from itertools import groupby
from pathlib import Path

from epiweave.runtime.settings.schema import (
    Schema,
    describe_allowed_values,
    iterate_documented_settings,
    load_schema,
)
from epiweave.runtime.settings.type_generation import generate_settings_module

SETTINGS_HEADING = "## Settings\n"


def update_settings_table(manual: str) -> str:
    """Return `manual` with everything after `SETTINGS_HEADING` generated from the schema."""
    lines = [manual[: manual.index(SETTINGS_HEADING) + len(SETTINGS_HEADING)].rstrip()]
    general_first = sorted(
        iterate_documented_settings(load_schema()), key=lambda s: _get_section_name(s) != "General"
    )
    for section, settings in groupby(general_first, _get_section_name):
        lines += [
            "",
            f"### {section}",
            "",
            "| Setting | Default | Type | Description |",
            "|---|---|---|---|",
        ]
        lines += [_format_row(name, node) for name, node in settings]
    return "\n".join(lines) + "\n"


def _get_section_name(setting: tuple[str, Schema]) -> str:
    first = setting[0].split(".")[0]
    node = load_schema()["properties"][first]
    is_section = "properties" in node or "properties" in (node.get("additionalProperties") or {})
    return first if is_section and first != "genome" else "General"


def _format_row(name: str, node: Schema) -> str:
    default = node.get("default", "")
    default_text = default if isinstance(default, str) else json.dumps(default).replace('"', "")
    default_text = default_text.replace("\t", '"\\t"')
    cells = [
        f"`{name}`",
        default_text and f"`{default_text}`",
        describe_allowed_values(node),
        node["description"],
    ]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


if __name__ == "__main__":
    path = Path("config/README.md")
    path.write_text(update_settings_table(path.read_text("utf-8")), "utf-8")
    module = Path("scripts/epiweave/settings.py")
    module.write_text(generate_settings_module(), "utf-8")
    subprocess.run([sys.executable, "-m", "ruff", "format", "--quiet", module], check=True)
