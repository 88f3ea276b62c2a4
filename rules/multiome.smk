# Joint analysis of paired assays.

import os

# mudata has no argument for this, and many network file systems do not support locks.
os.environ.update(HDF5_USE_FILE_LOCKING="FALSE")


include: "inputs/multiome.smk"


rule pair_cells:
    input:
        qc=expand("<results>/{assay}/qc.h5ad", assay=PAIRED),
        stamp=check_stamp("pair_cells"),
    output:
        pairs="<results>/multiome/pairs.h5ad",
    log:
        "<logs>/multiome/pair_cells.log",
    priority: 1  # barcodes that do not match should stop the run before the long steps
    conda:
        "../envs/environment.yaml"
    threads: 1
    resources:
        mem_mb=scale_by_input(1000, 10000),
        runtime=scale_by_input(10),
    params:
        settings=get_pairing_settings,
        context=get_context("multiome/pair_cells.py"),
    script:
        "../scripts/multiome/pair_cells.py"


rule cluster_jointly:
    input:
        pairs="<results>/multiome/pairs.h5ad",
        normalised=list_main_space_files("normalised"),
        clustered=list_main_space_files("clustered"),
        stamp=check_stamp("cluster_jointly"),
    output:
        clustered="<results>/multiome/clustered.h5ad",
    log:
        "<logs>/multiome/cluster_jointly.log",
    conda:
        "../envs/environment.yaml"
    threads: 8
    resources:
        mem_mb=scale_by_input(1500, 5000, maximum=18000),
        runtime=scale_by_input(20, 30),
    params:
        settings=get_joint_clustering_settings,
        context=get_context("multiome/cluster_jointly.py"),
    script:
        "../scripts/multiome/cluster_jointly.py"


rule finish_multiome:
    input:
        clustered="<results>/multiome/clustered.h5ad",
        final=expand("<results>/{assay}.h5ad", assay=PAIRED),
        stamp=check_stamp("finish_multiome"),
        genes=GENES,
    output:
        multiome="<results>/multiome.h5mu",
        markers=JOINT_MARKERS,
        cells="<results>/multiome/cells.tsv.gz",
    log:
        "<logs>/multiome/finish_multiome.log",
    conda:
        "../envs/environment.yaml"
    threads: 4
    resources:
        mem_mb=scale_by_input(1500, 5000),
        runtime=scale_by_input(20, 10),
    params:
        settings=get_joint_finish_settings,
        context=get_context("multiome/finish_multiome.py"),
    script:
        "../scripts/multiome/finish_multiome.py"


use rule find_changes as find_joint_changes with:
    input:
        final="<results>/multiome.h5mu",
        stamp=check_stamp("find_joint_changes"),
    output:
        table="<results>/multiome/trajectory/changes.tsv",
        leading="<results>/multiome/trajectory/changes.h5ad",
    log:
        "<logs>/multiome/find_changes.log",
    params:
        # The features are those of the first modality.
        settings=lambda wildcards: {"assay": PAIRED[0], "is_joint": True, **CHANGE_THRESHOLDS},
        context=get_context("trajectory/find_changes.py"),
