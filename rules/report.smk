# The final AnnData objects and the report.


include: "inputs/report.smk"


rule finish:
    input:
        unpack(get_finish_inputs),
        unpack(get_annotation_inputs),
        genes=GENES,
        stamp=check_stamp("finish"),
    output:
        final="<results>/{assay}.h5ad",
        cells="<results>/{assay}/cells.tsv.gz",
        markers="<results>/{assay}/markers.tsv",
    log:
        "<logs>/{assay}/finish.log",
    conda:
        "../envs/environment.yaml"
    threads: scale_threads_by_input(4)
    resources:
        mem_mb=scale_by_input(1500, 5000),
        runtime=scale_by_input(10, 2),
    params:
        settings=get_finish_settings,
        context=get_context("report/finish.py"),
    script:
        "../scripts/report/finish.py"


# Runs once all that the report needs exists, so a failed run or an earlier target removes nothing.
rule remove_obsolete_outputs:
    input:
        unpack(get_report_sources),
        checks=COLUMNS_CHECKED,
        stamp=check_stamp("remove_obsolete_outputs"),
    output:
        marker="<results>/.obsolete_outputs_removed",
    log:
        "<logs>/remove_obsolete_outputs.log",
    localrule: True  # only the main process knows the whole DAG
    conda:
        "../envs/environment.yaml"
    params:
        settings={},
        obsolete_files=list_obsolete_files,
        context=get_context("report/remove_obsolete_outputs.py"),
    script:
        "../scripts/report/remove_obsolete_outputs.py"


rule report:
    input:
        unpack(get_report_sources),
        cleanup="<results>/.obsolete_outputs_removed",
        stamp=check_stamp("report"),
    output:
        report=report("<results>/report.html", category="Results", labels={"Result": "Report"}),
    log:
        "<logs>/report.log",
    conda:
        "../envs/environment.yaml"
    threads: 4
    resources:
        mem_mb=scale_by_input(2000, 500),
        runtime=scale_by_input(15),
    params:
        settings={
            "assays": project.assays,
            "sections": SECTIONS,
            "sample_names": SAMPLE_NAMES,
            **project.select_settings(*REPORT_SETTINGS),
        },
        context=get_context("report/write_report.py"),
    script:
        "../scripts/report/write_report.py"
