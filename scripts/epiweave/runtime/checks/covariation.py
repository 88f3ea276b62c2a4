"""Validation of the `covariation` settings before any job starts."""

from collections.abc import Collection

from epiweave.assays.protocol import Analysis
from epiweave.assays.registry import select_assays
from epiweave.errors import InputError
from epiweave.settings import ProjectSettings


def check_covariation(settings: ProjectSettings, assays: Collection[str]) -> None:
    section, source = settings["covariation"], "Setting covariation"
    if not select_assays(assays, Analysis.COVARIATION) or settings["rna"]["values"] != "counts":
        hint = "Add rna samples of raw counts, or remove the section"
        raise InputError(source, "requires raw RNA counts to resample", hint)
    if bool(section["anchors"]) == bool(section["genes"]):
        hint = "Set either anchors, such as [MKI67, PTTG1], or genes"
        raise InputError(source, "exactly one of anchors and genes is required", hint)
