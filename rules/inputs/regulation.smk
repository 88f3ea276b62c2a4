HAS_REGULATION = "regulation" in project.settings and bool(GENES)
# Only the sampled cells' counts are in memory, in two layouts: by cell and by feature.
REGULATION_MEMORY = 3000 + 0.3 * project.settings.get("regulation", {}).get("max_cells", 0)
REGULATION_HITS = list_motif_files("hits.h5ad")
REGULATION_TABLES = {
    name: [f"<results>/multiome/regulation/{name}.tsv"] * bool(source)
    for name, source in {
        "branch_genes": "trajectory" in project.settings,
        "nite_gene_sets": project.settings["gene_sets"],
        "drivers": REGULATION_HITS,
    }.items()
}


def get_regulation_model_settings(wildcards):
    section = {
        key: value for key, value in project.settings["regulation"].items() if key != "queries"
    }
    return {
        "regulation": section,
        **project.select_settings("seed"),
        **select_integration_settings("batch"),
    }


def get_regulation_test_settings(wildcards):
    return project.select_settings("regulation.max_adjusted_p", "regulation.queries", "seed")


def get_regulation_results(wildcards):
    return {
        f"regulation_{name}": [f"<results>/multiome/regulation/{name}.h5ad"] * HAS_REGULATION
        for name in ("models", "findings")
    }
