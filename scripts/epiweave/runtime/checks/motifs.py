"""Resolution and validation of the `motifs` settings."""

from collections.abc import Collection
from typing import cast

from epiweave.assays.protocol import Analysis
from epiweave.assays.registry import select_assays
from epiweave.errors import InputError
from epiweave.runtime.sample_sheet import require_existing_path
from epiweave.runtime.settings.schema import load_schema
from epiweave.settings import MotifsSettings, ProjectSettings


def resolve_motif_settings(settings: ProjectSettings) -> MotifsSettings:
    """Return the `motifs` section with defaults. Without `genome.fasta` it has no matrices."""
    nodes = load_schema()["properties"]["motifs"]["properties"]
    section = {key: node["default"] for key, node in nodes.items()} | dict(
        settings.get("motifs", {})
    )
    if section["jaspar"] == "auto":
        section["jaspar"] = None if section["files"] or section["chip"] else "vertebrates"
    if not settings["genome"]["fasta"]:
        section |= {"jaspar": None, "files": []}
    return cast(MotifsSettings, section)


def has_motifs(settings: ProjectSettings, assays: Collection[str]) -> bool:
    section = resolve_motif_settings(settings)
    return bool(
        select_assays(assays, Analysis.MOTIFS)
        and (section["jaspar"] or section["files"] or section["chip"])
    )


def check_motifs(settings: ProjectSettings, assays: Collection[str]) -> None:
    section = settings["motifs"]
    if not select_assays(assays, Analysis.MOTIFS):
        cause = "motif scanning requires peaks, and no sample has the assay atac"
        raise InputError("Setting motifs", cause, "Remove the section")
    for path in section["files"]:
        from epiweave.io.motifs import read_motifs  # lazy: imports NumPy

        read_motifs(require_existing_path(path, "Setting motifs.files"))
    for name, path in section["chip"].items():
        require_existing_path(path, f"Setting motifs.chip.{name}")
    if section["only_expressed"] and "rna" not in assays:
        cause = "no sample has the assay rna"
        raise InputError("Setting motifs.only_expressed", cause, "Remove the setting")
    if pair := section["compare_topics"]:
        source = "Setting motifs.compare_topics"
        if len(pair) != 2 or pair[0] == pair[1]:
            raise InputError(source, f"{pair} is not two topics", "Give two, such as [2, 5]")
        if "topics" not in settings:
            raise InputError(source, "no topics are fitted", "Add the section `topics`")
