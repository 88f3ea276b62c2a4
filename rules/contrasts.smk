# Differential tests between user-defined groups.


rule compare_contrast:
    input:
        final="<results>/{assay}.h5ad",
        stamp=check_stamp("compare_contrast"),
    output:
        table="<results>/{assay}/contrasts/{contrast}.tsv.gz",
    log:
        "<logs>/{assay}/contrasts/{contrast}.log",
    wildcard_constraints:
        assay="|".join(select_assays(ASSAYS, Analysis.CONTRASTS)),
    conda:
        "../envs/environment.yaml"
    threads: 8
    resources:
        mem_mb=scale_by_input(4000, 6000),
        runtime=scale_by_input(60, 60),
    params:
        settings=lambda wildcards: {
            "assay": wildcards.assay,
            "name": wildcards.contrast,
            "contrast": project.settings["contrasts"][wildcards.contrast],
            **project.select_settings("markers.test"),
        },
        context=get_context("contrasts/compare_contrast.py"),
    script:
        "../scripts/contrasts/compare_contrast.py"
