FINISH_SETTINGS = ["atac.peaks.min_peaks", "embedding.mds", "labels"]
REPORT_SETTINGS = ["genome", "contrasts", "markers", "report.genes", "tracks.loci"]
REPORT_SETTINGS += ["atac.gene_activity", "gene_sets"]
# An optional analysis has a section only if it is enabled. Contrasts always have one.
SECTIONS = sorted(
    name for name, section in project.settings.items() if section or name != "contrasts"
)
SAMPLE_NAMES = list(dict.fromkeys(sample.name for sample in project.samples))


def list_final_spaces(assay):
    """Return the candidate spaces of the final AnnData, in order of preference."""
    return [
        *ASSAYS[assay].list_cluster_spaces(project.is_matrix(assay)),
        project.get_main_space(assay),
    ]


def get_finish_settings(wildcards):
    return {
        "assay": wildcards.assay,
        "spaces": list_final_spaces(wildcards.assay),
        **get_annotation_settings(wildcards),
        **project.select_settings(*FINISH_SETTINGS),
    }


def get_finish_inputs(wildcards):
    assay, spaces = wildcards.assay, list_final_spaces(wildcards.assay)
    *cluster_spaces, main = spaces
    return {
        "counts": [f"<results>/{assay}/{space}/counts.h5ad" for space in spaces],
        "markers": [f"<results>/{assay}/{space}/markers.h5ad" for space in spaces],
        "tables": [f"<results>/{assay}/{space}/markers.tsv" for space in spaces],
        "calling": [f"<results>/{assay}/{space}/calling.h5ad" for space in cluster_spaces],
        "qc": f"<results>/{assay}/qc.h5ad",
        "trajectory": list_trajectory_files(assay, "trajectory"),
        "topics": list_topic_files(assay, "topics.h5ad"),
        "tsne": [f"<results>/{assay}/{main}/tsne.h5ad"] * project.settings["embedding"]["tsne"],
    }


def get_analysis_results(assay):
    """Return the paths of each `Analysis` by kind, as if it applied to `assay`."""
    prefix, contrasts = f"<results>/{assay}", project.settings["contrasts"]
    has_reads, has_genes = not project.is_matrix(assay), bool(GENES)
    covariation_steps = ["programme", "metacells", "shuffled"] * ("covariation" in project.settings)
    return {
        Analysis.CONTRASTS: {
            "contrasts": [f"{prefix}/contrasts/{name}.tsv.gz" for name in contrasts]
        },
        Analysis.COVARIATION: {
            "covariation": [f"{prefix}/covariation/{step}.h5ad" for step in covariation_steps]
        },
        Analysis.DIFFERENTIAL_REGIONS: {
            "regions": [f"{prefix}/differential_regions/{name}.h5ad" for name in contrasts]
        },
        Analysis.EXPRESSION_SUMMARY: {"summary": [f"{prefix}/summary.h5ad"]},
        Analysis.GENE_ACTIVITY: {
            "gene_markers": [f"{prefix}/gene_activity/markers.tsv"] * has_genes,
            "gene_counts": [f"{prefix}/gene_activity/counts.h5ad"] * has_genes,
            "gene_activity": [f"{prefix}/gene_activity/markers.h5ad"] * has_genes,
        },
        Analysis.LINKS: {"links": get_link_summaries(assay)},
        Analysis.MOTIFS: {"motifs": list_motif_files("summary.h5ad")},
        Analysis.TOPIC_GENE_SETS: {
            "topic_gene_sets": list_topic_files(assay, "gene_sets.tsv") * bool(GENE_SETS)
        },
        Analysis.TRACKS: {
            "tracks": [f"{prefix}/tracks"] * (has_reads and TRACKS["write"]),
            "fragments": [f"{prefix}/fragments"] * (has_reads and TRACKS["fragments"]),
        },
    }


def get_assay_results(assay):
    """Return the report's inputs `{assay}_{kind}`. Those that do not apply are `[]`."""
    prefix = f"<results>/{assay}"
    inputs = {
        "final": f"{prefix}.h5ad",
        "qc": f"{prefix}/qc.h5ad",
        "markers": f"{prefix}/markers.tsv",
        "changes": list_trajectory_files(assay, "changes"),
        "topics": list_topic_files(assay, "top_features.tsv"),
        "spaces": [f"{prefix}/{space}/markers.h5ad" for space in project.get_spaces(assay)],
    }
    for analysis, paths_by_kind in get_analysis_results(assay).items():
        applies = analysis in ASSAYS[assay].analyses
        inputs |= {kind: paths * applies for kind, paths in paths_by_kind.items()}
    return {f"{assay}_{kind}": paths for kind, paths in inputs.items()}


def get_report_sources(wildcards):
    return {
        **{
            name: paths
            for assay in project.assays
            for name, paths in get_assay_results(assay).items()
        },
        **get_annotation_results(wildcards),
        **get_joint_results(wildcards),
        **get_topic_results(wildcards),
        **get_regulation_results(wildcards),
    }
