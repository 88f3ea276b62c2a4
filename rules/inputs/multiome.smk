from epiweave.runtime.pairing import find_paired_samples

PAIRED = project.paired_assays
MULTIOME = ["<results>/multiome.h5mu"] * bool(PAIRED)
JOINT_MARKERS = [f"<results>/multiome/{assay}_markers.tsv" for assay in PAIRED]


def list_main_space_files(step):
    return [f"<results>/{assay}/{project.get_main_space(assay)}/{step}.h5ad" for assay in PAIRED]


def get_pairing_settings(wildcards):
    return {"assays": PAIRED, "samples": find_paired_samples(project.samples, PAIRED)}


def get_joint_clustering_settings(wildcards):
    return {
        "assays": PAIRED,
        "clustering": get_shared_clustering_settings(),
        "profiles": get_profile_settings(),
        **project.select_settings("seed", "embedding.n_neighbours"),
    }


def get_joint_finish_settings(wildcards):
    selected = project.select_settings(
        "labels", "seed", "markers", "report.genes"
    ) | select_integration_settings("batch")
    return {"assays": PAIRED, "trajectory": get_joint_trajectory_settings(), **selected}


def get_joint_trajectory_settings():
    """Return the `trajectory` section if it applies to the joint embedding, else None."""
    trajectory = project.settings.get("trajectory")
    is_enabled = PAIRED and trajectory and "multiome" in (trajectory["assays"] or ["multiome"])
    return trajectory if is_enabled else None


def get_joint_results(wildcards):
    return {
        "multiome": MULTIOME,
        "multiome_markers": JOINT_MARKERS,
        "multiome_changes": ["<results>/multiome/trajectory/changes.h5ad"]
        * bool(get_joint_trajectory_settings()),
        "multiome_links": get_link_summaries("multiome"),
    }
