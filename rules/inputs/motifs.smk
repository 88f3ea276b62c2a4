from epiweave.runtime.checks.motifs import has_motifs, resolve_motif_settings

MOTIFS = resolve_motif_settings(project.settings)
MOTIF_TOPIC_TABLES = {
    name: f"<results>/atac/motifs/{name}.tsv"
    for name in ("topic_enrichment", "topic_comparison")
    if "topics" in project.settings
}


def list_motif_files(name):
    """Return the path of output `name` in a list, or `[]` if motifs are disabled."""
    return [f"<results>/atac/motifs/{name}"] * has_motifs(project.settings, project.assays)


def get_motif_inputs(wildcards):
    return {
        "matrices": [str(Path(path).expanduser()) for path in MOTIFS["files"]],
        "chip": [str(Path(path).expanduser()) for path in MOTIFS["chip"].values()],
        "rna": ["<results>/rna.h5ad"] * MOTIFS["only_expressed"],
    }


def get_motif_scan_settings(wildcards):
    section = {key: value for key, value in MOTIFS.items() if key != "compare_topics"}
    return section | {"chip": list(section["chip"]), "is_configured": "motifs" in project.settings}
