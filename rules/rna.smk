# Expression, from its matrices to the log values of the variable genes.


include: "inputs/rna.smk"


rule import_rna:
    input:
        matrix=get_sample_path("rna"),
        stamp=check_stamp("import_rna"),
    output:
        counts="<imported>/rna/{sample}.counts.h5ad",
    log:
        "<logs>/rna/import/{sample}.log",
    conda:
        "../envs/environment.yaml"
    threads: 1
    resources:
        mem_mb=scale_by_input(2000, 6000, maximum=32000),
        runtime=scale_by_input(10, 10),
    params:
        settings=get_rna_import_settings,
        context=get_context("rna/import_rna.py"),
    script:
        "../scripts/rna/import_rna.py"


rule call_rna_cells:
    input:
        imported="<imported>/rna/{sample}.counts.h5ad",
        listed=get_barcode_list("rna"),
        stamp=check_stamp("call_rna_cells"),
    output:
        cells="<results>/rna/samples/{sample}.h5ad",
    log:
        "<logs>/rna/call_cells/{sample}.log",
    conda:
        "../envs/environment.yaml"
    threads: 4
    resources:
        mem_mb=scale_by_input(1500, 8500),
        runtime=scale_by_input(10, 10),
    params:
        settings=get_rna_qc_settings,
        context=get_context("rna/call_rna_cells.py"),
    script:
        "../scripts/rna/call_rna_cells.py"


rule count_rna:
    input:
        cells="<results>/rna/qc.h5ad",
        data=expand("<imported>/rna/{sample}.counts.h5ad", sample=project.get_sample_keys("rna")),
        stamp=check_stamp("count_rna"),
    output:
        counts="<results>/rna/matrix/counts.h5ad",
    log:
        "<logs>/rna/matrix/count.log",
    conda:
        "../envs/environment.yaml"
    threads: 1
    resources:
        mem_mb=scale_by_input(1500, 6000),
        runtime=scale_by_input(10, 2),
    params:
        settings=project.select_settings("rna.values"),
        context=get_context("rna/count_rna.py"),
    script:
        "../scripts/rna/count_rna.py"


rule filter_rna:
    input:
        counts="<results>/rna/matrix/counts.h5ad",
        qc="<results>/rna/qc.h5ad",
        stamp=check_stamp("filter_rna"),
    output:
        filtered="<results>/rna/matrix/filtered.h5ad",
    log:
        "<logs>/rna/matrix/filter.log",
    group:
        "matrix"
    conda:
        "../envs/environment.yaml"
    threads: 4
    resources:
        mem_mb=scale_by_input(1500, 8500),
        runtime=scale_by_input(10, 20),
    params:
        settings=project.select_settings("rna.filter", "rna.controls", "rna.normalisation", "seed"),
        context=get_context("rna/filter_rna.py"),
    script:
        "../scripts/rna/filter_rna.py"


rule normalise_rna:
    input:
        filtered="<results>/rna/matrix/filtered.h5ad",
        stamp=check_stamp("normalise_rna"),
    output:
        normalised="<results>/rna/matrix/normalised.h5ad",
    log:
        "<logs>/rna/matrix/normalise.log",
    group:
        "matrix"
    conda:
        "../envs/environment.yaml"
    threads: 1
    resources:
        mem_mb=scale_by_input(1500, 8500),
        runtime=scale_by_input(10, 2),
    params:
        settings=project.select_settings("rna.n_variable")
        | select_integration_settings("batch", "features"),
        context=get_context("rna/normalise_rna.py"),
    script:
        "../scripts/rna/normalise_rna.py"


rule summarise_rna:
    input:
        final="<results>/rna.h5ad",
        stamp=check_stamp("summarise_rna"),
    output:
        summary="<results>/rna/summary.h5ad",
    log:
        "<logs>/rna/summarise.log",
    conda:
        "../envs/environment.yaml"
    threads: 1
    resources:
        mem_mb=scale_by_input(1500, 5000),
        runtime=scale_by_input(10, 2),
    params:
        settings=project.select_settings("report.genes"),
        context=get_context("rna/summarise_rna.py"),
    script:
        "../scripts/rna/summarise_rna.py"
