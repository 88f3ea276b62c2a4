# Cell type annotation, and mapping of features to genes and across assays.


include: "inputs/annotation.smk"


rule read_reference:
    input:
        reference=lambda wildcards: get_annotation_source(ANNOTATION["reference"]),
        genes=GENES,
        stamp=check_stamp("read_reference"),
    output:
        profiles="<results>/annotation/reference.h5ad",
    log:
        "<logs>/read_reference.log",
    priority: 1
    conda:
        "../envs/environment.yaml"
    threads: 1
    resources:
        mem_mb=scale_by_input(2000, 6000),
        runtime=scale_by_input(10, 5),
    params:
        settings=get_reference_settings,
        context=get_context("annotation/read_reference.py"),
    script:
        "../scripts/annotation/read_reference.py"


rule transfer_labels:
    input:
        unpack(get_gene_inputs),
        reference="<results>/annotation/reference.h5ad",
        stamp=check_stamp("transfer_labels"),
    output:
        labels="<results>/{assay}/annotation/transferred.h5ad",
    log:
        "<logs>/{assay}/transfer_labels.log",
    conda:
        "../envs/environment.yaml"
    threads: 4
    resources:
        mem_mb=scale_by_input(2000, 4000),
        runtime=scale_by_input(10, 10),
    params:
        settings=lambda wildcards: {
            "assay": wildcards.assay,
            **project.select_settings("annotation.reference", "annotation.min_confidence", "seed"),
        },
        context=get_context("annotation/transfer_labels.py"),
    script:
        "../scripts/annotation/transfer_labels.py"


rule match_markers:
    input:
        unpack(get_gene_inputs),
        table=MARKER_TABLE,
        stamp=check_stamp("match_markers"),
    output:
        labels="<results>/{assay}/annotation/matched.h5ad",
    log:
        "<logs>/{assay}/match_markers.log",
    conda:
        "../envs/environment.yaml"
    threads: 1
    resources:
        mem_mb=scale_by_input(2000, 4000),
        runtime=scale_by_input(10, 5),
    params:
        settings=lambda wildcards: {
            "assay": wildcards.assay,
            **project.select_settings("annotation.markers", "annotation.min_confidence"),
        },
        context=get_context("annotation/match_markers.py"),
    script:
        "../scripts/annotation/match_markers.py"


rule list_genes:
    input:
        final="<results>/{assay}.h5ad",
        genes=GENES,
        stamp=check_stamp("list_genes"),
    output:
        table="<results>/{assay}/feature_genes.tsv.gz",
    log:
        "<logs>/{assay}/list_genes.log",
    conda:
        "../envs/environment.yaml"
    threads: 1
    resources:
        mem_mb=scale_by_input(3000),
        runtime=scale_by_input(10),
    params:
        settings=lambda wildcards: project.select_settings("annotation.distance"),
        context=get_context("annotation/list_genes.py"),
    script:
        "../scripts/annotation/list_genes.py"


rule relate_assays:
    input:
        final=expand("<results>/{assay}.h5ad", assay=project.assays),
        markers=expand("<results>/{assay}/markers.tsv", assay=project.assays),
        genes=GENES,
        stamp=check_stamp("relate_assays"),
    output:
        markers="<results>/shared_markers.tsv",
        nearest="<results>/nearest_features.tsv.gz",
    log:
        "<logs>/relate_assays.log",
    conda:
        "../envs/environment.yaml"
    threads: 1
    resources:
        mem_mb=scale_by_input(3000),
        runtime=scale_by_input(10),
    params:
        settings=lambda wildcards: {
            "assays": project.assays,
            **project.select_settings("annotation.distance"),
        },
        context=get_context("annotation/relate_assays.py"),
    script:
        "../scripts/annotation/relate_assays.py"
