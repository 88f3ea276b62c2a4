# A gene programme, its cell graph and metacells, and residual gene covariation.


include: "inputs/covariation.smk"


rule find_programme:
    input:
        filtered="<results>/rna/matrix/filtered.h5ad",
        listed=lambda wildcards: project.get_optional_path("covariation.genes"),
        stamp=check_stamp("find_programme"),
    output:
        programme="<results>/rna/covariation/programme.h5ad",
        table="<results>/rna/covariation/programme.tsv",
        genes="<results>/rna/covariation/programme_genes.txt",
    log:
        "<logs>/rna/covariation/find_programme.log",
    conda:
        "../envs/environment.yaml"
    threads: 4
    resources:
        mem_mb=scale_by_input(1500, 8500),
        runtime=scale_by_input(10, 5),
    params:
        settings=select_covariation_settings(*PROGRAMME_SETTINGS),
        context=get_context("covariation/find_programme.py"),
    script:
        "../scripts/covariation/find_programme.py"


rule link_cells:
    input:
        programme="<results>/rna/covariation/programme.h5ad",
        stamp=check_stamp("link_cells"),
    output:
        graph="<results>/rna/covariation/graph.h5ad",
    log:
        "<logs>/rna/covariation/link_cells.log",
    conda:
        "../envs/environment.yaml"
    threads: 8
    resources:
        mem_mb=scale_by_input(2000, 30000),
        runtime=scale_by_input(20, 600),
    params:
        settings=select_covariation_settings("n_neighbours"),
        context=get_context("covariation/link_cells.py"),
    script:
        "../scripts/covariation/link_cells.py"


rule find_metacells:
    input:
        filtered="<results>/rna/matrix/filtered.h5ad",
        graph="<results>/rna/covariation/graph.h5ad",
        stamp=check_stamp("find_metacells"),
    output:
        metacells="<results>/rna/covariation/metacells.h5ad",
        cells="<results>/rna/covariation/cells.tsv.gz",
    log:
        "<logs>/rna/covariation/find_metacells.log",
    conda:
        "../envs/environment.yaml"
    threads: 8
    resources:
        mem_mb=scale_by_input(1500, 8500),
        runtime=scale_by_input(20, 20),
    params:
        settings=select_covariation_settings("metacell_size", "n_resamples"),
        context=get_context("covariation/find_metacells.py"),
    script:
        "../scripts/covariation/find_metacells.py"


rule shuffle_genes:
    input:
        filtered="<results>/rna/matrix/filtered.h5ad",
        graph="<results>/rna/covariation/graph.h5ad",
        stamp=check_stamp("shuffle_genes"),
    output:
        shuffled="<results>/rna/covariation/shuffled.h5ad",
        pairs="<results>/rna/covariation/pairs.tsv",
        modules="<results>/rna/covariation/modules.tsv",
    log:
        "<logs>/rna/covariation/shuffle_genes.log",
    conda:
        "../envs/environment.yaml"
    threads: 4
    resources:
        mem_mb=scale_by_input(2000, 8500),
        runtime=scale_by_input(10, 10),
    params:
        settings=select_covariation_settings("n_shuffle_neighbours", "min_molecules", "max_genes"),
        context=get_context("covariation/shuffle_genes.py"),
    script:
        "../scripts/covariation/shuffle_genes.py"
