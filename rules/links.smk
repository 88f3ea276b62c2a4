# Co-accessible peaks under atac/, and links from peaks to genes under multiome/.


include: "inputs/links.smk"


rule find_links:
    input:
        unpack(get_link_inputs),
        stamp=check_stamp("find_links"),
    output:
        table="<results>/{link_source}/links.tsv.gz",
        summary="<results>/{link_source}/links.h5ad",
    log:
        "<logs>/{link_source}/find_links.log",
    wildcard_constraints:
        link_source="atac|multiome",
    conda:
        "../envs/environment.yaml"
    threads: 4
    resources:
        mem_mb=scale_by_input(5000, 200),
        runtime=scale_by_input(15, 2),
    params:
        settings=get_link_settings,
        context=get_context("links/find_links.py"),
    script:
        "../scripts/links/find_links.py"
