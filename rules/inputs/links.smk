def get_link_summaries(assay):
    """Return the summary path in a list, or `[]` if links are disabled or lack inputs."""
    is_possible = {"atac": True, "multiome": {"rna", "atac"} <= set(PAIRED) and bool(GENES)}
    is_enabled = "links" in project.settings and is_possible.get(assay, False)
    return [f"<results>/{assay}/links.h5ad"] * is_enabled


def get_link_inputs(wildcards):
    if wildcards.link_source == "atac":
        return {"final": "<results>/atac.h5ad", "genes": []}
    return {"final": "<results>/multiome.h5mu", "genes": GENES}


def get_link_settings(wildcards):
    return (
        project.settings["links"]
        | project.select_settings("seed")
        | select_integration_settings("batch")
    )
