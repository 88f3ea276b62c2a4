# Accessibility, from its input to a normalised matrix; then peaks and gene activity.


include: "inputs/atac.smk"


rule import_fragments:
    input:
        reads=get_sample_path("atac"),
        sizes=project.get_optional_path("genome.sizes"),
        genes=GENES,
        stamp=check_stamp("import_fragments"),
    output:
        store="<imported>/atac/{sample}.fragments",
        barcodes="<imported>/atac/{sample}.barcodes.h5ad",
    log:
        "<logs>/atac/import/{sample}.log",
    conda:
        "../envs/environment.yaml"
    threads: scale_threads_by_input(4)
    resources:
        mem_mb=scale_by_input(1500, 300, maximum=6000),
        runtime=scale_by_input(10, 10),
    params:
        settings=get_atac_import_settings,
        context=get_context("atac/import_fragments.py"),
    script:
        "../scripts/atac/import_fragments.py"


rule import_atac_matrix:
    input:
        matrix=get_sample_path("atac"),
        stamp=check_stamp("import_atac_matrix"),
    output:
        counts="<imported>/atac/{sample}.counts.h5ad",
    log:
        "<logs>/atac/import_matrix/{sample}.log",
    conda:
        "../envs/environment.yaml"
    threads: 1
    resources:
        mem_mb=scale_by_input(2000, 6000, maximum=32000),
        runtime=scale_by_input(10, 10),
    params:
        settings=get_atac_import_settings,
        context=get_context("atac/import_atac_matrix.py"),
    script:
        "../scripts/atac/import_atac_matrix.py"


rule call_atac_cells:
    input:
        imported=ATAC_IMPORT,
        store=ATAC_STORE,
        listed=get_barcode_list("atac"),
        blacklist=BLACKLIST,
        stamp=check_stamp("call_atac_cells"),
    output:
        cells="<results>/atac/samples/{sample}.h5ad",
    log:
        "<logs>/atac/call_cells/{sample}.log",
    conda:
        "../envs/environment.yaml"
    threads: scale_threads_by_input(4)
    resources:
        mem_mb=scale_by_input(1500, 8500 if ATAC_IS_MATRIX else 1500),
        runtime=scale_by_input(10, 5),
    params:
        settings=get_atac_qc_settings,
        context=get_context("atac/call_atac_cells.py"),
    script:
        "../scripts/atac/call_atac_cells.py"


rule count_atac:
    input:
        cells="<results>/atac/qc.h5ad",
        data=ATAC_DATA,
        intervals=get_atac_intervals,
        stamp=check_stamp("count_atac"),
    output:
        counts="<results>/atac/{space}/counts.h5ad",
    log:
        "<logs>/atac/{space}/count.log",
    conda:
        "../envs/environment.yaml"
    threads: scale_threads_by_input(4)
    resources:
        mem_mb=scale_by_input(1500, 6000 if ATAC_IS_MATRIX else 500),
        runtime=scale_by_input(10, 2),
    params:
        settings=lambda wildcards: {
            "space": get_atac_space(wildcards),
            **project.select_settings("atac.counting"),
        },
        context=get_context("atac/count_atac.py"),
    script:
        "../scripts/atac/count_atac.py"


rule filter_atac:
    input:
        counts="<results>/atac/{space}/counts.h5ad",
        blacklist=BLACKLIST,
        stamp=check_stamp("filter_atac"),
    output:
        filtered="<results>/atac/{space}/filtered.h5ad",
    log:
        "<logs>/atac/{space}/filter.log",
    group:
        "matrix"
    conda:
        "../envs/environment.yaml"
    threads: scale_threads_by_input(4)
    resources:
        mem_mb=scale_by_input(1500, 4000),
        runtime=scale_by_input(10, 2),
    params:
        settings=project.select_settings("atac.filter", "atac.qc.filter_cells")
        | select_integration_settings("batch", "features"),
        context=get_context("atac/filter_atac.py"),
    script:
        "../scripts/atac/filter_atac.py"


rule normalise_atac:
    input:
        filtered="<results>/atac/{space}/filtered.h5ad",
        stamp=check_stamp("normalise_atac"),
    output:
        normalised="<results>/atac/{space}/normalised.h5ad",
    log:
        "<logs>/atac/{space}/normalise.log",
    group:
        "matrix"
    conda:
        "../envs/environment.yaml"
    threads: scale_threads_by_input(4)
    resources:
        mem_mb=scale_by_input(1500, 200),
        runtime=scale_by_input(10, 2),
    params:
        settings=lambda wildcards: project.settings["atac"]["normalisation"]
        | {"space": get_atac_space(wildcards)},
        context=get_context("atac/normalise_atac.py"),
    script:
        "../scripts/atac/normalise_atac.py"


rule call_cluster_peaks:
    input:
        cells=get_main_clusters_path("atac"),
        stores=ATAC_DATA,
        blacklist=BLACKLIST,
        stamp=check_stamp("call_cluster_peaks"),
    output:
        peaks="<results>/atac/peaks.bed",
        record="<results>/atac/cluster_peaks/calling.h5ad",
    log:
        "<logs>/atac/call_cluster_peaks.log",
    conda:
        "../envs/environment.yaml"
    threads: 4
    resources:
        mem_mb=scale_by_input(10000),
        runtime=scale_by_input(20, 10),
    params:
        settings={"peaks": PEAK_CALLING, **project.select_settings("seed")},
        context=get_context("atac/call_peaks.py"),
    script:
        "../scripts/atac/call_peaks.py"


use rule call_cluster_peaks as call_pooled_peaks with:
    input:
        cells="<results>/atac/qc.h5ad",
        stores=ATAC_DATA,
        blacklist=BLACKLIST,
        stamp=check_stamp("call_pooled_peaks"),
    output:
        peaks="<results>/atac/pooled_peaks.bed",
        record="<results>/atac/pooled_calling.h5ad",
    log:
        "<logs>/atac/call_pooled_peaks.log",
    threads: 1
