# Binding motifs in the peaks: their hits, their enrichment, and their scores in each cell.


include: "inputs/motifs.smk"


rule scan_motifs:
    input:
        unpack(get_motif_inputs),
        final="<results>/atac.h5ad",
        bases=BASES,
        contigs=BASES_SIZES,
        sizes=project.get_optional_path("genome.sizes"),
        stamp=check_stamp("scan_motifs"),
    output:
        hits="<results>/atac/motifs/hits.h5ad",
    log:
        "<logs>/atac/motifs/scan_motifs.log",
    conda:
        "../envs/environment.yaml"
    threads: 8
    resources:
        mem_mb=scale_by_input(3000, 500),
        runtime=scale_by_input(20, 2),
    params:
        settings=get_motif_scan_settings,
        context=get_context("motifs/scan_motifs.py"),
    script:
        "../scripts/motifs/scan_motifs.py"


rule score_motifs:
    input:
        final="<results>/atac.h5ad",
        markers="<results>/atac/markers.tsv",
        hits="<results>/atac/motifs/hits.h5ad",
        stamp=check_stamp("score_motifs"),
    output:
        **MOTIF_TOPIC_TABLES,
        cluster_enrichment="<results>/atac/motifs/cluster_enrichment.tsv",
        variability="<results>/atac/motifs/variability.tsv",
        scores="<results>/atac/motifs/scores.h5ad",
        summary="<results>/atac/motifs/summary.h5ad",
    log:
        "<logs>/atac/motifs/score_motifs.log",
    conda:
        "../envs/environment.yaml"
    threads: 8
    resources:
        mem_mb=scale_by_input(2500, 1500),
        runtime=scale_by_input(10, 3),
    params:
        settings={"compare_topics": MOTIFS["compare_topics"]},
        context=get_context("motifs/score_motifs.py"),
    script:
        "../scripts/motifs/score_motifs.py"
