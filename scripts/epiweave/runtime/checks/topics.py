"""Selection of the assays that support topic models."""

from collections.abc import Sequence

from epiweave.assays.registry import ASSAYS
from epiweave.errors import InputError
from epiweave.settings import ProjectSettings


def select_topic_assays(settings: ProjectSettings, assays: Sequence[str]) -> list[str]:
    if "topics" not in settings:
        return []
    return [assay for assay in assays if ASSAYS[assay].get_value_scale(settings) == "counts"]


def check_topics(settings: ProjectSettings, assays: Sequence[str]) -> None:
    if not select_topic_assays(settings, assays):
        cause = "topics need counts, not methylation levels or normalised values"
        raise InputError("Setting topics", cause, "Remove the section, or add ATAC or RNA counts")
