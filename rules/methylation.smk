# Methylation, from per-cell tables to a normalised matrix; then differential regions.


include: "inputs/methylation.smk"


rule read_bases:
    input:
        fasta=project.get_optional_path("genome.fasta"),
        stamp=check_stamp("read_bases"),
    output:
        bases="<imported>/genome.bases",
        sizes="<imported>/genome.bases.sizes",
    log:
        "<logs>/read_bases.log",
    conda:
        "../envs/environment.yaml"
    threads: 1
    resources:
        mem_mb=scale_by_input(1000),
        runtime=scale_by_input(10, 5),
    params:
        settings={},
        context=get_context("methylation/read_bases.py"),
    script:
        "../scripts/methylation/read_bases.py"


rule import_methylation:
    input:
        directory=get_sample_path("methylation"),
        sizes=BASES_SIZES or project.get_optional_path("genome.sizes"),
        bases=BASES,
        genes=GENES,
        stamp=check_stamp("import_methylation"),
    output:
        calls="<imported>/methylation/{sample}/{chunk,[0-9]+}.calls",
        cells="<imported>/methylation/{sample}/{chunk,[0-9]+}.h5ad",
    log:
        "<logs>/methylation/import/{sample}/{chunk}.log",
    conda:
        "../envs/environment.yaml"
    threads: count_methylation_import_threads
    resources:
        mem_mb=scale_by_input(4000, 1000, maximum=6000),
        runtime=scale_by_input(120),
    params:
        settings=get_methylation_import_settings,
        context=get_context("methylation/import_methylation.py"),
    script:
        "../scripts/methylation/import_methylation.py"


rule call_methylation_cells:
    input:
        chunks=lambda wildcards: list_methylation_chunks("h5ad", [wildcards.sample]),
        listed=get_barcode_list("methylation"),
        metadata=project.get_optional_path("cells"),
        sizes=BASES_SIZES or project.get_optional_path("genome.sizes"),
        genes=GENES,
        stamp=check_stamp("call_methylation_cells"),
    output:
        cells="<results>/methylation/samples/{sample}.h5ad",
    log:
        "<logs>/methylation/call_cells/{sample}.log",
    conda:
        "../envs/environment.yaml"
    threads: 1
    resources:
        mem_mb=scale_by_input(1000, 2000),
        runtime=scale_by_input(10),
    params:
        settings=get_methylation_qc_settings,
        context=get_context("methylation/call_methylation_cells.py"),
    script:
        "../scripts/methylation/call_methylation_cells.py"


rule count_methylation:
    input:
        unpack(get_methylation_stores),
        cells="<results>/methylation/qc.h5ad",
        intervals=lambda wildcards: get_intervals_path(get_methylation_space(wildcards.space)),
        stamp=check_stamp("count_methylation"),
    output:
        counts="<results>/methylation/{space}/counts.h5ad",
    log:
        "<logs>/methylation/{space}/count.log",
    conda:
        "../envs/environment.yaml"
    threads: 8
    resources:
        mem_mb=scale_by_input(3000, 200),
        runtime=scale_by_input(10, 1),
    params:
        settings=get_methylation_count_settings,
        context=get_context("methylation/count_methylation.py"),
    script:
        "../scripts/methylation/count_methylation.py"


rule filter_methylation:
    input:
        counts="<results>/methylation/{space}/counts.h5ad",
        blacklist=project.get_optional_path("genome.blacklist"),
        stamp=check_stamp("filter_methylation"),
    output:
        filtered="<results>/methylation/{space}/filtered.h5ad",
    log:
        "<logs>/methylation/{space}/filter.log",
    group:
        "matrix"
    conda:
        "../envs/environment.yaml"
    threads: 1
    resources:
        mem_mb=scale_by_input(1500, 9500),
        runtime=scale_by_input(10, 2),
    params:
        settings=project.select_settings("methylation.filter", "methylation.qc.filter_cells")
        | select_integration_settings("batch", "features"),
        context=get_context("methylation/filter_methylation.py"),
    script:
        "../scripts/methylation/filter_methylation.py"


rule normalise_methylation:
    input:
        filtered="<results>/methylation/{space}/filtered.h5ad",
        stamp=check_stamp("normalise_methylation"),
    output:
        normalised="<results>/methylation/{space}/normalised.h5ad",
    log:
        "<logs>/methylation/{space}/normalise.log",
    group:
        "matrix"
    conda:
        "../envs/environment.yaml"
    threads: 1
    resources:
        mem_mb=scale_by_input(1500, 9500),
        runtime=scale_by_input(10, 2),
    params:
        settings=get_methylation_normalisation_settings,
        context=get_context("methylation/normalise_methylation.py"),
    script:
        "../scripts/methylation/normalise_methylation.py"


rule find_differential_regions:
    input:
        unpack(get_methylation_stores),
        cells=get_main_clusters_path("methylation"),
        genes=GENES,
        stamp=check_stamp("find_differential_regions"),
    output:
        candidates="<results>/methylation/differential_regions/{name}.h5ad",
        table="<results>/methylation/differential_regions/{name}.tsv",
    log:
        "<logs>/methylation/differential_regions/{name}.log",
    conda:
        "../envs/environment.yaml"
    threads: 8
    resources:
        mem_mb=scale_by_input(3000, 50),
        runtime=scale_by_input(10, 1),
    params:
        settings=get_methylation_contrast_settings,
        context=get_context("methylation/find_differential_regions.py"),
    script:
        "../scripts/methylation/find_differential_regions.py"
