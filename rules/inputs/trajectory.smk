CHANGE_THRESHOLDS = project.select_settings("markers.max_adjusted_p", "markers.min_effect")


def list_trajectory_assays():
    if "trajectory" not in project.settings:
        return []
    assays = project.settings["trajectory"]["assays"] or project.assays
    return [assay for assay in assays if assay != "multiome"]


def list_trajectory_files(assay, name):
    """Return the path of output `name` in a list, or `[]` if `assay` has no trajectory."""
    return [f"<results>/{assay}/trajectory/{name}.h5ad"] * (assay in list_trajectory_assays())


def get_trajectory_settings(wildcards):
    return {"assay": wildcards.assay, **project.select_settings("trajectory", "labels", "seed")}
