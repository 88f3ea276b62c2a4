# The steps that every assay shares.


include: "inputs/analysis.smk"


rule read_genes:
    input:
        genes=project.get_optional_path("genome.genes"),
        stamp=check_stamp("read_genes"),
    output:
        table="<imported>/genes.parquet",
    log:
        "<logs>/read_genes.log",
    conda:
        "../envs/environment.yaml"
    threads: 1
    resources:
        mem_mb=scale_by_input(2000),
        runtime=scale_by_input(10),
    params:
        settings={},
        context=get_context("analysis/read_genes.py"),
    script:
        "../scripts/analysis/read_genes.py"


rule gather_cells:
    input:
        samples=lambda wildcards: expand(
            "<results>/{{assay}}/samples/{sample}.h5ad",
            sample=project.get_sample_keys(wildcards.assay),
        ),
        metadata=project.get_optional_path("cells"),
        translations=get_translation_tables,
        parent=PARENT,
        stamp=check_stamp("gather_cells"),
    output:
        cells="<results>/{assay}/qc.h5ad",
    log:
        "<logs>/{assay}/gather_cells.log",
    group:
        "cells"
    conda:
        "../envs/environment.yaml"
    threads: 1
    resources:
        mem_mb=scale_by_input(1000, 10000),
        runtime=scale_by_input(10, 10),
    params:
        settings=get_gather_settings,
        context=get_context("analysis/gather_cells.py"),
    script:
        "../scripts/analysis/gather_cells.py"


# Separate from gather_cells, so that changing `labels` or `contrasts` does not rerun counting.
rule check_columns:
    input:
        cells="<results>/{assay}/qc.h5ad",
        stamp=check_stamp("check_columns"),
    output:
        marker="<results>/{assay}/.columns_checked",
    log:
        "<logs>/{assay}/check_columns.log",
    priority: 1
    group:
        "cells"
    conda:
        "../envs/environment.yaml"
    threads: 1
    resources:
        mem_mb=scale_by_input(1000, 10000),
        runtime=scale_by_input(10),
    params:
        settings=get_column_check_settings,
        context=get_context("analysis/check_columns.py"),
    script:
        "../scripts/analysis/check_columns.py"


rule embed:
    input:
        normalised="<results>/{assay}/{space}/normalised.h5ad",
        stamp=check_stamp("embed"),
    output:
        embedded="<results>/{assay}/{space}/embedded.h5ad",
    log:
        "<logs>/{assay}/{space}/embed.log",
    conda:
        "../envs/environment.yaml"
    threads: 8
    resources:
        mem_mb=scale_by_input(1500, 4000, maximum=8000),
        runtime=scale_by_input(10, 10),
    params:
        settings=get_embedding_settings,
        context=get_context("analysis/embed.py"),
    script:
        "../scripts/analysis/embed.py"


rule tsne:
    input:
        embedded="<results>/{assay}/{space}/embedded.h5ad",
        stamp=check_stamp("tsne"),
    output:
        layout="<results>/{assay}/{space}/tsne.h5ad",
    log:
        "<logs>/{assay}/{space}/tsne.log",
    conda:
        "../envs/environment.yaml"
    threads: 8
    resources:
        mem_mb=scale_by_input(2000, 15000),
        runtime=scale_by_input(120),
    params:
        settings=project.select_settings("seed"),
        context=get_context("analysis/tsne.py"),
    script:
        "../scripts/analysis/tsne.py"


rule cluster:
    input:
        embedded="<results>/{assay}/{space}/embedded.h5ad",
        normalised="<results>/{assay}/{space}/normalised.h5ad",
        stamp=check_stamp("cluster"),
    output:
        clustered="<results>/{assay}/{space}/clustered.h5ad",
        pairs="<results>/{assay}/{space}/pair_markers.tsv",
    log:
        "<logs>/{assay}/{space}/cluster.log",
    conda:
        "../envs/environment.yaml"
    threads: 8
    resources:
        mem_mb=scale_by_input(1500, 5000, maximum=9000),
        runtime=scale_by_input(20, 30),
    params:
        settings=get_clustering_settings,
        context=get_context("analysis/cluster.py"),
    script:
        "../scripts/analysis/cluster.py"


rule find_markers:
    input:
        unpack(get_marker_inputs),
        genes=GENES,
        stamp=check_stamp("find_markers"),
    output:
        markers="<results>/{assay}/{space}/markers.h5ad",
        table="<results>/{assay}/{space}/markers.tsv",
    log:
        "<logs>/{assay}/{space}/find_markers.log",
    conda:
        "../envs/environment.yaml"
    threads: scale_threads_by_input(4)
    resources:
        mem_mb=scale_by_input(
            4500 if project.settings["markers"]["test"] == "permuted_hurdle" else 1500, 5000
        ),
        runtime=scale_by_input(10, 5),
    params:
        settings=add_assay_name(
            project.select_settings("markers", "keep_matrices", "report.genes")
            | select_integration_settings("batch")
        ),
        context=get_context("analysis/find_markers.py"),
    script:
        "../scripts/analysis/find_markers.py"
