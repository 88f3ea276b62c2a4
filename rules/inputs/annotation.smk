from epiweave.runtime.checks.annotation import select_carry_settings, uses_label_transfer

ANNOTATION = project.settings.get("annotation", {})
REGION_ASSAYS = [assay for assay in project.assays if not ASSAYS[assay].has_gene_features]
MARKER_TABLE = (
    project.get_optional_path("annotation.markers")
    if isinstance(ANNOTATION.get("markers"), str)
    else []
)


def get_annotation_source(section):
    source = section["from"]
    return f"<results>/{source}.h5ad" if source in ASSAYS else str(Path(source).expanduser())


def get_gene_space(assay):
    kinds = {name: space["kind"] for name, space in project.get_spaces(assay).items()}
    return ASSAYS[assay].select_gene_space(kinds)


def get_gene_inputs(wildcards):
    assay = wildcards.assay
    counts = f"<results>/{assay}/{get_gene_space(assay)}/counts.h5ad"
    return {"counts": counts, "cells": get_main_clusters_path(assay)}


def get_reference_settings(wildcards):
    return {
        "labels_regions": any(uses_label_transfer(assay, ANNOTATION) for assay in REGION_ASSAYS),
        "upstream": {
            name: assay.get_gene_upstream(project.settings) for name, assay in ASSAYS.items()
        },
        **project.select_settings("annotation.reference"),
    }


def get_annotation_inputs(wildcards):
    """Return the sources of the final AnnData's cell type names and copied columns."""
    assay = wildcards.assay
    steps = {
        "matched": ANNOTATION.get("markers"),
        "transferred": uses_label_transfer(assay, ANNOTATION),
    }
    return {
        "labels": [f"<results>/{assay}/annotation/{step}.h5ad" for step in steps if steps[step]],
        "names": project.get_optional_path("annotation.names") if ANNOTATION else [],
        "carried": [
            get_annotation_source(section)
            for section in select_carry_settings(assay, ANNOTATION).values()
        ],
    }


def get_annotation_settings(wildcards):
    carry = [list(pair) for pair in select_carry_settings(wildcards.assay, ANNOTATION).items()]
    return {"assays": project.assays if ANNOTATION else [], "carry": carry}


def get_annotation_results(wildcards):
    """Return the annotation outputs that the report reads or depends on."""
    maps_features = bool(ANNOTATION and GENES)
    return {
        "feature_genes": expand("<results>/{assay}/feature_genes.tsv.gz", assay=REGION_ASSAYS)
        * maps_features,
        "shared_markers": ["<results>/shared_markers.tsv"]
        * (maps_features and len(project.assays) > 1),
        "genes": GENES,
    }
