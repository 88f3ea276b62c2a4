"""Settings, samples and output directories of a run on a subset of a completed run's cells."""

from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from epiweave.errors import InputError, format_examples, suggest_choice
from epiweave.qc.metadata.columns import CLUSTER_COLUMNS
from epiweave.runtime.sample_sheet import Sample, list_assays
from epiweave.runtime.settings.validation import complete_settings
from epiweave.settings import ProjectSettings

# A subset renumbers its clusters, so these settings would silently select other cells.
CLUSTER_DEPENDENT_SETTINGS = ["clustering.drop", "annotation.names", "trajectory"]
CLUSTER_DEPENDENT_SETTINGS += ["motifs.compare_topics"]
IMPORT_SETTINGS = ["samples", "genome.sizes", "genome.genes", "genome.fasta", "atac.bam"]
IMPORT_SETTINGS += ["rna.values", "methylation.context", "methylation.spaces"]
IMPORT_SETTINGS += ["methylation.custom", "methylation.cells_per_job"]


def select_inherited_settings(
    config: Mapping[str, Any], overrides: Mapping[str, Any]
) -> Mapping[str, Any]:
    """Return `config` without the settings that a subset does not inherit.

    `overrides` are the settings of the subset's file, and are kept.
    """
    if "subset" not in config:
        return config
    settings, inherited_config = complete_settings(config), deepcopy(dict(config))
    for name in settings["subset"]["omit"]:
        section, key = _locate_setting(config, name)
        if key not in section:
            cause = f"{name} is not set"
            raise InputError("Setting subset.omit", cause, suggest_choice(key, section))
    contrasts = [
        f"contrasts.{name}"
        for name, contrast in settings["contrasts"].items()
        if contrast["column"].lower() in CLUSTER_COLUMNS
    ]
    for name in [*CLUSTER_DEPENDENT_SETTINGS, *contrasts, *settings["subset"]["omit"]]:
        (section, key), (override_section, _) = (
            _locate_setting(inherited_config, name),
            _locate_setting(overrides, name),
        )
        section.pop(key, None)
        if key in override_section:
            section[key] = override_section[key]
    return inherited_config


def select_subset_samples(settings: ProjectSettings, samples: list[Sample]) -> list[Sample]:
    """Return the samples of the selection assay, and the same samples in other assays."""
    if "subset" not in settings:
        return samples
    assay = get_selection_assay(settings, samples)
    names = {sample.name for sample in samples if sample.assay == assay}
    selected_names = set(map(str, settings["subset"]["keep"].get("sample", names)))
    return [
        sample
        for sample in samples
        if sample.assay == assay or sample.name in names & selected_names
    ]


def get_selection_assay(settings: ProjectSettings, samples: list[Sample]) -> str:
    assays = list_assays(samples)
    assay = settings["subset"]["assay"] or (assays[0] if len(assays) == 1 else None)
    if assay not in assays:
        cause = f"no sample is {assay}" if assay else "required if the project has several assays"
        raise InputError("Setting subset.assay", cause, f"Give one of {format_examples(assays)}")
    return assay


def require_parent_path(settings: ProjectSettings, samples: list[Sample]) -> Path:
    """Return the path of the parent's final AnnData, which a subset run never writes."""
    name, parent = settings["subset"]["name"], settings["subset"]["parent"]
    if parent and parent.lower() == name.lower():
        raise InputError("Setting subset.parent", "equals subset.name", "Use distinct names")
    path = (
        _get_output_directory(settings, "results", parent)
        / f"{get_selection_assay(settings, samples)}.h5ad"
    )
    if not path.exists():
        raise InputError("Setting subset", f"{path} does not exist", "Finish the parent run first")
    return path


def build_subset_pathvars(
    settings: ProjectSettings, parent_config: Mapping[str, Any]
) -> dict[str, str]:
    """Return the subset's pathvars. `imported` is reused unless `IMPORT_SETTINGS` differ."""
    parent = complete_settings({"samples": settings["samples"], **parent_config})
    locations = (
        (_locate_setting(settings, name), _locate_setting(parent, name)) for name in IMPORT_SETTINGS
    )
    can_reuse_import = all(
        section[key] == parent_section[key] for (section, key), (parent_section, _) in locations
    )
    kinds = ["results", "logs"] + ["imported"] * (not can_reuse_import)
    return {
        kind: str(_get_output_directory(settings, kind, settings["subset"]["name"]))
        for kind in kinds
    }


def _get_output_directory(settings: ProjectSettings, kind: str, subset: str | None) -> Path:
    root = Path(settings["pathvars"].get(kind, kind))
    return root / "subsets" / subset if subset else root


def _locate_setting(config: Any, dotted: str) -> tuple[dict[str, Any], str]:
    """Return the section of `config` that contains `dotted` (or `{}`), and the key in it."""
    *path, key = dotted.split(".")
    for section_name in path:
        config = config[section_name] if isinstance(config.get(section_name), dict) else {}
    return config, key
