"""Report sections on provenance: methods text, settings and software versions."""

import json
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pandas as pd
import yaml
from anndata import AnnData

from epiweave.report.formatting import format_list
from epiweave.report.methods.references import list_cited_references
from epiweave.report.page.elements import Element, Section, Table, Text


def build_methods_section(
    chapters: Sequence[Section], software_versions: Collection[tuple[str, str]]
) -> Section:
    """Build one paragraph per chapter. `software_versions` has (name, version) pairs."""
    paragraphs = ((chapter.title, _join_methods_text(chapter)) for chapter in chapters)
    texts = [f"{title}. {paragraph}" for title, paragraph in paragraphs if paragraph]
    software_versions = sorted(software_versions, key=lambda pair: (pair[0].lower(), pair[1]))
    epiweave_versions = [version for name, version in software_versions if name == "epiweave"]
    dependencies = [
        f"{name} {version}" for name, version in software_versions if name != "epiweave"
    ]
    opening = (
        f"The data were analysed with epiweave {format_list(epiweave_versions)}, a Snakemake "
        f"workflow (Mölder et al. 2021), using {format_list(dependencies)}."
    )
    elements: list[Element] = [Text(text) for text in (opening, *texts)]
    references: list[Element] = [
        Text(paper) for paper in list_cited_references(" ".join([opening, *texts]))
    ]
    return Section("Methods", [*elements, Section("References", references)])


def build_provenance_section(data: AnnData) -> Section:
    rows = [
        {
            "Step": name,
            "Removed": "; ".join(
                f"{count:,} {reason}" for reason, count in step["removed"].items() if count
            ),
            "Settings": _format_yaml(json.loads(step["settings"])),
        }
        for name, step in _sort_provenance_steps(data)
    ]
    caption = ", ".join(
        f"{name} {version}" for name, version in sorted(collect_software_versions(data))
    )
    return Section("Settings and versions", [Table(pd.DataFrame(rows), caption)], collapsed=True)


def collect_software_versions(data: AnnData) -> set[tuple[str, str]]:
    """Return (name, version) pairs. A name repeats if it was upgraded between steps."""
    return {pair for _, step in _sort_provenance_steps(data) for pair in step["versions"].items()}


def _sort_provenance_steps(data: AnnData) -> list[tuple[str, Mapping[str, Any]]]:
    return sorted(data.uns["provenance"].items(), key=lambda step: step[1]["order"])


def _format_yaml(settings: object) -> str:
    text = yaml.safe_dump(
        settings, default_flow_style=True, sort_keys=False, allow_unicode=True, width=math.inf
    )
    return text.strip().removeprefix("{").removesuffix("}")


def _join_methods_text(chapter: Section) -> str:
    sections = (element for element in chapter.iter_descendants() if isinstance(element, Section))
    return " ".join(section.methods for section in sections if section.methods)
