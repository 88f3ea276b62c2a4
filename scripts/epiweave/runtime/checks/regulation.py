"""Validation of the `regulation` settings."""

from epiweave.errors import InputError
from epiweave.runtime.pairing import find_paired_assays
from epiweave.runtime.sample_sheet import Sample
from epiweave.settings import ProjectSettings


def check_regulation(settings: ProjectSettings, samples: list[Sample]) -> None:
    source, section = "Setting regulation", settings["regulation"]
    if not {"rna", "atac"} <= set(find_paired_assays(samples)):
        hint = (
            "Give rows of rna and atac the same `sample` in the sample sheet, or remove the section"
        )
        raise InputError(source, "requires paired rna and atac samples", hint)
    if (values := settings["rna"]["values"]) != "counts":
        cause = f"requires counts, but rna.values is {values}"
        raise InputError(source, cause, "Give raw counts, or remove the section")
    if section["promoter"] >= section["reach"]:
        cause = "must be less than regulation.reach"
        raise InputError(f"{source}.promoter", cause, "Lower it")
