# Each gene's expression as a model of its chromatin, and the factors that drive it.


include: "inputs/regulation.smk"


rule model_regulation:
    input:
        multiome="<results>/multiome.h5mu",
        genes=GENES,
        stamp=check_stamp("model_regulation"),
    output:
        models="<results>/multiome/regulation/models.h5ad",
        genes="<results>/multiome/regulation/genes.tsv",
        cells="<results>/multiome/regulation/cells.tsv.gz",
    log:
        "<logs>/multiome/model_regulation.log",
    conda:
        "../envs/environment.yaml"
    threads: 8
    resources:
        mem_mb=scale_by_input(3000, 2000, REGULATION_MEMORY),
        runtime=scale_by_input(30, 10),
    params:
        settings=get_regulation_model_settings,
        context=get_context("regulation/model_regulation.py"),
    script:
        "../scripts/regulation/model_regulation.py"


rule interpret_regulation:
    input:
        multiome="<results>/multiome.h5mu",
        models="<results>/multiome/regulation/models.h5ad",
        hits=REGULATION_HITS,
        gene_sets=GENE_SETS,
        stamp=check_stamp("interpret_regulation"),
    output:
        **REGULATION_TABLES,
        differential="<results>/multiome/regulation/chromatin_differential.tsv",
        findings="<results>/multiome/regulation/findings.h5ad",
    log:
        "<logs>/multiome/interpret_regulation.log",
    conda:
        "../envs/environment.yaml"
    threads: 8
    resources:
        mem_mb=scale_by_input(3000, 1000, REGULATION_MEMORY),
        runtime=scale_by_input(20, 5),
    params:
        settings=get_regulation_test_settings,
        context=get_context("regulation/interpret_regulation.py"),
    script:
        "../scripts/regulation/interpret_regulation.py"
