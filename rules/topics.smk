# A topic model of each assay's counts, and its tables.


include: "inputs/topics.smk"


rule fit_topics:
    input:
        counts=lambda wildcards: get_finish_inputs(wildcards)["counts"],
        clustered=lambda wildcards: get_main_clusters_path(wildcards.assay),
        stamp=check_stamp("fit_topics"),
    output:
        topics="<results>/{assay}/topics/topics.h5ad",
    log:
        "<logs>/{assay}/topics/fit_topics.log",
    conda:
        "../envs/environment.yaml"
    threads: 8
    resources:
        mem_mb=scale_by_input(2500, 500),
        runtime=scale_by_input(20, 20),
    params:
        settings=get_topic_settings,
        context=get_context("topics/fit_topics.py"),
    script:
        "../scripts/topics/fit_topics.py"


rule list_topics:
    input:
        topics="<results>/{assay}/topics/topics.h5ad",
        genes=GENES,
        stamp=check_stamp("list_topics"),
    output:
        compositions="<results>/{assay}/topics/compositions.tsv.gz",
        features="<results>/{assay}/topics/top_features.tsv",
    log:
        "<logs>/{assay}/topics/list_topics.log",
    conda:
        "../envs/environment.yaml"
    threads: 1
    resources:
        mem_mb=scale_by_input(1000, 5000),
        runtime=scale_by_input(10, 10),
    params:
        settings={},
        context=get_context("topics/list_topics.py"),
    script:
        "../scripts/topics/list_topics.py"


rule enrich_topics:
    input:
        topics="<results>/rna/topics/topics.h5ad",
        gene_sets=GENE_SETS,
        stamp=check_stamp("enrich_topics"),
    output:
        table="<results>/rna/topics/gene_sets.tsv",
    log:
        "<logs>/rna/topics/enrich_topics.log",
    conda:
        "../envs/environment.yaml"
    threads: 1
    resources:
        mem_mb=scale_by_input(1500, 5000),
        runtime=scale_by_input(10),
    params:
        settings={},
        context=get_context("topics/enrich_topics.py"),
    script:
        "../scripts/topics/enrich_topics.py"


rule correlate_topics:
    input:
        multiome="<results>/multiome.h5mu",
        stamp=check_stamp("correlate_topics"),
    output:
        table="<results>/multiome/topic_correlations.tsv",
    log:
        "<logs>/multiome/correlate_topics.log",
    conda:
        "../envs/environment.yaml"
    threads: 1
    resources:
        mem_mb=scale_by_input(1500, 500),
        runtime=scale_by_input(10),
    params:
        settings={"assays": PAIRED_TOPICS},
        context=get_context("topics/correlate_topics.py"),
    script:
        "../scripts/topics/correlate_topics.py"
