"""Validation of a project before any job starts."""

from collections.abc import Iterator, Mapping
from typing import Any

from epiweave.assays.protocol import Analysis
from epiweave.assays.registry import ASSAYS, select_assays
from epiweave.errors import InputError
from epiweave.genome.feature_space import FeatureSpace
from epiweave.io.input_formats import MATRIX_FORMATS
from epiweave.qc.metadata.columns import (
    CLUSTER_COLUMNS,
    find_column,
    get_reserved_names,
    to_obs_name,
)
from epiweave.runtime.checks.annotation import check_annotation, check_tracks
from epiweave.runtime.checks.contrasts import check_contrasts
from epiweave.runtime.checks.covariation import check_covariation
from epiweave.runtime.checks.duplicate_inputs import require_distinct_inputs
from epiweave.runtime.checks.motifs import check_motifs
from epiweave.runtime.checks.regulation import check_regulation
from epiweave.runtime.checks.topics import check_topics
from epiweave.runtime.metadata import read_cells_preview
from epiweave.runtime.pairing import find_paired_assays
from epiweave.runtime.sample_sheet import (
    Sample,
    list_assays,
    require_existing_path,
    require_file_key,
)
from epiweave.runtime.settings.validation import get_setting
from epiweave.runtime.subset import require_parent_path
from epiweave.settings import ClusteringSettings, ProjectSettings
from epiweave.trajectory.settings import list_trajectory_columns, validate_trajectory_settings

# Directory names under an assay's results, which a space may not use.
RESERVED_SPACES = {"matrix", "cluster_peaks", "gene_activity", "samples", "tracks", "contrasts"}
RESERVED_SPACES |= {"differential_regions", "covariation", "trajectory"}
RESERVED_SPACES |= {"annotation", "gene_bodies", "fragments"}


def check_project(
    settings: ProjectSettings, samples: list[Sample], user_config: Mapping[str, Any]
) -> None:
    """Validate `settings` and `samples`. `user_config` is `settings` without defaults."""
    _check_files(settings)
    require_distinct_inputs(samples)
    for assay in list_assays(samples):
        _check_spaces(assay, settings, samples, user_config)
    _check_columns(settings, samples)
    _check_clustering(settings["clustering"])
    check_contrasts(settings, samples)
    check_tracks(settings, samples)
    _check_optional_sections(settings, samples)


def iterate_referenced_columns(settings: ProjectSettings, assay: str) -> Iterator[tuple[str, str]]:
    """Yield each `obs` column that `settings` reference, with the name of the setting."""
    if settings["labels"]:
        yield settings["labels"], "labels"
    yield from ((name, "embedding.covariates") for name in settings["embedding"]["covariates"])
    yield from ((name, f"{assay}.qc.keep") for name in get_setting(settings, f"{assay}.qc.keep"))
    for name, contrast in settings["contrasts"].items():
        for key, column in (("column", contrast["column"]), ("replicate", contrast["replicate"])):
            if column.lower() not in CLUSTER_COLUMNS:
                yield column, f"contrasts.{name}.{key}"
    if initial_column := settings["clustering"]["start_from"]:
        yield initial_column, "clustering.start_from"
    if label_column := settings["clustering"].get("search", {}).get("labels"):
        yield label_column, "clustering.search.labels"
    if "integration" in settings:
        yield settings["integration"]["batch"], "integration.batch"
    yield from ASSAYS[assay].list_referenced_columns(settings)


def _check_files(settings: ProjectSettings) -> None:
    paths = {f"genome.{name}": path for name, path in settings["genome"].items()}
    for name, path in (paths | {"cells": settings["cells"]}).items():
        if path:
            require_existing_path(str(path), f"Setting {name}", demo=settings["demo"])
    for path in settings["gene_sets"]:
        require_existing_path(path, "Setting gene_sets")


def _check_optional_sections(settings: ProjectSettings, samples: list[Sample]) -> None:
    assays = list_assays(samples)
    if "subset" in settings:
        require_parent_path(settings, samples)
    if "trajectory" in settings:
        joint = ["multiome"] if find_paired_assays(samples) else []
        validate_trajectory_settings(settings["trajectory"], assays + joint)
    if "annotation" in settings:
        check_annotation(settings, assays)
    if "links" in settings and not select_assays(assays, Analysis.LINKS):
        raise InputError("Setting links", "no sample has the assay atac", "Remove the section")
    if "topics" in settings:
        check_topics(settings, assays)
    if "regulation" in settings:
        check_regulation(settings, samples)
    if "motifs" in settings:
        check_motifs(settings, assays)
    if "covariation" in settings:
        check_covariation(settings, assays)
        if listed := settings["covariation"]["genes"]:
            require_existing_path(listed, "Setting covariation.genes")


def _check_spaces(
    assay: str, settings: ProjectSettings, samples: list[Sample], user_config: Mapping[str, Any]
) -> None:
    if not _are_matrices([sample for sample in samples if sample.assay == assay]):
        for name, space in get_setting(settings, f"{assay}.spaces").items():
            _check_space(f"Setting {assay}.spaces.{name}", name, space, settings)
    elif (user_config.get(assay) or {}).get("spaces"):
        cause = "a count matrix defines its feature space, and cannot be recounted"
        raise InputError(f"Setting {assay}.spaces", cause, "Remove the setting")


def _are_matrices(samples: list[Sample]) -> bool:
    name_by_is_matrix = {sample.format in MATRIX_FORMATS: sample.name for sample in samples}
    if len(name_by_is_matrix) > 1:
        cause = (
            f"{name_by_is_matrix[True]!r} is a count matrix and {name_by_is_matrix[False]!r} is not"
        )
        raise InputError(
            "The sample sheet", cause, "Give all of an assay's samples as matrices, or none"
        )
    return True in name_by_is_matrix


def _check_space(source: str, name: str, space: FeatureSpace, settings: ProjectSettings) -> None:
    require_file_key(name, source, "a space's directory", RESERVED_SPACES)
    if space["kind"] in ("genes", "promoters") and not settings["genome"]["genes"]:
        raise InputError(source, "this kind of space requires genes", "Set genome.genes")
    if space["kind"] == "bed":
        if "path" not in space:
            raise InputError(source, "a bed space requires a file", "Add `path`")
        require_existing_path(space["path"], source)


def _check_clustering(clustering: ClusteringSettings) -> None:
    if clustering["start_from"] and clustering["n_clusters"]:
        cause = "incompatible with clustering.start_from, whose clusters it could merge"
        raise InputError("Setting clustering.n_clusters", cause, "Remove one of the two")
    for name, methods in {"search": ["leiden", "louvain"], "start_from": ["consensus"]}.items():
        if clustering.get(name) and clustering["method"] not in methods:
            cause = f"not used by method {clustering['method']}"
            hint = f"Set clustering.method to {' or '.join(methods)}"
            raise InputError(f"Setting clustering.{name}", cause, hint)


def _check_columns(settings: ProjectSettings, samples: list[Sample]) -> None:
    names = list(samples[0].metadata)
    reserved = get_reserved_names(settings["rna"]["controls"])
    if settings["cells"]:
        if not (table := read_cells_preview(settings)):
            return
        names += table.columns
    if any(sample.format == "h5ad" for sample in samples):  # its `obs` adds unknown columns
        return
    user_columns = {to_obs_name(name, reserved) for name in names}
    for name in settings["column_types"]:
        find_column(name, user_columns, "column_types")
    for assay in list_assays(samples):
        for name, setting in [
            *iterate_referenced_columns(settings, assay),
            *list_trajectory_columns(settings),
        ]:
            find_column(name, reserved | user_columns, setting)
