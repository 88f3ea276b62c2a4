from epiweave.runtime.checks.project import iterate_referenced_columns
from epiweave.runtime.checks.duplicate_inputs import find_shared_inputs
from epiweave.runtime.metadata import get_column_types
from epiweave.runtime.pairing import get_translation_paths

COLUMNS_CHECKED = [
    f"<results>/{assay}/.columns_checked"
    for assay in project.assays
    if any(iterate_referenced_columns(project.settings, assay))
]


def get_translation_tables(wildcards):
    return list(map(str, get_translation_paths(project.samples, wildcards.assay).values()))


def get_gather_settings(wildcards):
    assay = wildcards.assay
    return {
        "assay": assay,
        "samples": [[sample.key, sample.metadata] for sample in project.get_samples(assay)],
        "decimal_mark": project.samples[0].decimal_mark,
        "column_types": get_column_types(project.settings, project.samples),
        "controls": list(project.settings["rna"]["controls"]),
        "shared_inputs": find_shared_inputs(project.get_samples(assay)),
        "translated": list(get_translation_paths(project.samples, assay)),
        **project.select_settings(f"{assay}.qc.keep"),
        **SUBSET,
    }


def get_column_check_settings(wildcards):
    columns = [list(pair) for pair in iterate_referenced_columns(project.settings, wildcards.assay)]
    return {
        "columns": columns,
        **project.select_settings("contrasts"),
        **select_integration_settings("batch"),
    }


def get_embedding_settings(wildcards):
    section = {k: v for k, v in project.settings["embedding"].items() if k not in ("tsne", "mds")}
    batches = select_integration_settings("batch", "method", "require_shared_types")
    shared = project.select_settings("seed", "keep_matrices")
    return {"assay": wildcards.assay, **section, **shared, **batches}


def get_profile_settings():
    """Return the settings of the embedding that clustering repeats on subsets of the cells."""
    names = (f"embedding.{name}" for name in ("method", "remove_depth", "covariates"))
    return project.select_settings(*names) | select_integration_settings("batch", "method")


def get_shared_clustering_settings():
    """Return the `clustering` section without `drop`, which is per assay."""
    return {key: value for key, value in project.settings["clustering"].items() if key != "drop"}


def get_clustering_settings(wildcards):
    assay, section = wildcards.assay, project.settings["clustering"]
    drop = (
        section["drop"].get(assay, []) if wildcards.space == project.get_main_space(assay) else []
    )
    return {
        "assay": assay,
        "clustering": get_shared_clustering_settings(),
        "drop": drop,
        "profiles": get_profile_settings(),
        **project.select_settings("seed"),
    }


def get_marker_inputs(wildcards):
    """Return counts and clusters. Peaks and gene activity use the main space's clusters."""
    prefix = f"<results>/{wildcards.assay}/{wildcards.space}"
    if wildcards.space in project.get_spaces(wildcards.assay):
        return {"counts": f"{prefix}/filtered.h5ad", "clustered": f"{prefix}/clustered.h5ad"}
    return {"counts": f"{prefix}/counts.h5ad", "clustered": get_main_clusters_path(wildcards.assay)}
