"""Validation of the `annotation` and `tracks` settings, and annotation sources per assay."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from epiweave.annotation.tables import read_cluster_names, read_marker_lists
from epiweave.assays.protocol import Analysis
from epiweave.assays.registry import ASSAYS
from epiweave.errors import InputError
from epiweave.genome.loci import parse_locus
from epiweave.io.input_formats import MATRIX_FORMATS
from epiweave.runtime.sample_sheet import Sample, require_existing_path, require_file_key
from epiweave.settings import AnnotationCarrySettings, AnnotationSettings, ProjectSettings


def select_carry_settings(
    assay: str, annotation: AnnotationSettings
) -> dict[str, AnnotationCarrySettings]:
    return {
        name: carry_settings
        for name, carry_settings in annotation.get("carry", {}).items()
        if (
            assay in carry_settings["to"]
            if carry_settings["to"]
            else assay != carry_settings["from"]
        )
    }


def uses_label_transfer(assay: str, annotation: AnnotationSettings) -> bool:
    return "reference" in annotation and annotation["reference"]["from"] != assay


def check_annotation(settings: ProjectSettings, assays: Sequence[str]) -> None:
    annotation = settings["annotation"]
    if annotation["names"]:
        read_cluster_names(
            require_existing_path(annotation["names"], "Setting annotation.names"), assays
        )
    if isinstance(annotation["markers"], str):
        read_marker_lists(
            require_existing_path(annotation["markers"], "Setting annotation.markers")
        )
    if "reference" in annotation:
        _check_source(annotation["reference"]["from"], "reference", assays)
    for name, carry_settings in annotation["carry"].items():
        _check_carry_settings(name, carry_settings, assays)
    for assay in assays:
        is_labelled = annotation["markers"] or uses_label_transfer(assay, annotation)
        if is_labelled and not (ASSAYS[assay].has_gene_features or settings["genome"]["genes"]):
            cause = f"{assay} annotation requires gene coordinates"
            raise InputError("Setting annotation", cause, "Set genome.genes")
    _check_acyclic(annotation, assays)


def check_tracks(settings: ProjectSettings, samples: list[Sample]) -> None:
    tracks = settings["tracks"]
    has_reads = any(
        Analysis.TRACKS in ASSAYS[sample.assay].analyses and sample.format not in MATRIX_FORMATS
        for sample in samples
    )
    for name in ("loci", "fragments"):
        if tracks[name] and not has_reads:
            cause = "requires ATAC input as fragments or BAMs"
            raise InputError(f"Setting tracks.{name}", cause, "Remove the setting")
    source = "Setting tracks.loci"
    if tracks["loci"] and not tracks["write"]:
        raise InputError(source, "plotting loci requires tracks", "Set tracks.write to true")
    for locus in tracks["loci"]:
        if (span := parse_locus(locus)) and span[1] >= span[2]:
            raise InputError(source, f"{locus!r} ends before it starts", "Swap start and end")
        if not span and not settings["genome"]["genes"]:
            cause = f"{locus!r} is not a region such as chr1:1,000-9,000"
            raise InputError(source, cause, "Use that format, or set genome.genes to give a gene")


def _check_source(source: str, key: str, assays: Sequence[str]) -> None:
    setting = f"Setting annotation.{key}.from"
    if source not in ASSAYS:
        require_existing_path(source, setting)
    elif source not in assays or len(assays) == 1:
        cause = f"the project does not have both {source} and another assay"
        raise InputError(setting, cause, "Give the path of an h5ad")


def _check_carry_settings(
    name: str, carry_settings: AnnotationCarrySettings, assays: Sequence[str]
) -> None:
    setting = f"Setting annotation.carry.{name}"
    _check_source(carry_settings["from"], f"carry.{name}", assays)
    require_file_key(name, setting, "a column prefix")
    if not (carry_settings["cells"] or carry_settings["features"]):
        raise InputError(setting, "no columns are listed", "Add `cells` or `features`")
    for assay in set(carry_settings["to"]) - set(assays):
        raise InputError(f"{setting}.to", f"the project has no {assay}", "Remove it")


def _check_acyclic(annotation: AnnotationSettings, assays: Sequence[str]) -> None:
    """Reject cycles: an assay's final AnnData depends on those that it copies from."""
    sorter: TopologicalSorter[str] = TopologicalSorter()
    for assay in assays:
        sorter.add(
            assay,
            *(
                carry_settings["from"]
                for carry_settings in select_carry_settings(assay, annotation).values()
            ),
        )
        if uses_label_transfer(assay, annotation):
            sorter.add(assay, annotation["reference"]["from"])
    try:
        sorter.prepare()
    except CycleError as error:
        cause = f"circular dependency between assays ({' to '.join(error.args[1])})"
        raise InputError("Setting annotation", cause, "Transfer in one direction only") from error
