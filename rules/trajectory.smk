# Pseudotime, fates and their tree, and the features that change along it.


include: "inputs/trajectory.smk"


rule find_root:
    input:
        qc=expand("<results>/{assay}/qc.h5ad", assay=list_trajectory_assays()),
        stamp=check_stamp("find_root"),
    output:
        assays="<results>/assays_with_root.txt",
    log:
        "<logs>/find_root.log",
    priority: 1  # a missing root should stop the run before the long steps
    conda:
        "../envs/environment.yaml"
    threads: 1
    resources:
        mem_mb=scale_by_input(1000, 10000),
        runtime=scale_by_input(10),
    params:
        settings=lambda wildcards: {
            "assays": list_trajectory_assays(),
            **project.select_settings("trajectory.root"),
        },
        context=get_context("trajectory/find_root.py"),
    script:
        "../scripts/trajectory/find_root.py"


rule trace_trajectory:
    input:
        clustered=lambda wildcards: get_main_clusters_path(wildcards.assay),
        rooted="<results>/assays_with_root.txt",
        stamp=check_stamp("trace_trajectory"),
    output:
        trajectory="<results>/{assay}/trajectory/trajectory.h5ad",
    log:
        "<logs>/{assay}/trajectory/trace_trajectory.log",
    conda:
        "../envs/environment.yaml"
    threads: 4
    resources:
        mem_mb=scale_by_input(1500, 10000),
        runtime=scale_by_input(20, 60),
    params:
        settings=get_trajectory_settings,
        context=get_context("trajectory/trace_trajectory.py"),
    script:
        "../scripts/trajectory/trace_trajectory.py"


rule find_changes:
    input:
        final="<results>/{assay}.h5ad",
        stamp=check_stamp("find_changes"),
    output:
        table="<results>/{assay}/trajectory/changes.tsv",
        leading="<results>/{assay}/trajectory/changes.h5ad",
    log:
        "<logs>/{assay}/trajectory/find_changes.log",
    conda:
        "../envs/environment.yaml"
    threads: 1
    resources:
        mem_mb=scale_by_input(1500, 6000),
        runtime=scale_by_input(10, 10),
    params:
        settings=add_assay_name({"is_joint": False, **CHANGE_THRESHOLDS}),
        context=get_context("trajectory/find_changes.py"),
    script:
        "../scripts/trajectory/find_changes.py"
