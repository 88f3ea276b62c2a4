# Each cluster's coverage and fragments, for genome browsers and other tools.

TRACKS = project.settings["tracks"]


rule write_tracks:
    input:
        cells=get_main_clusters_path("atac"),
        stores=ATAC_DATA,
        stamp=check_stamp("write_tracks"),
    output:
        directory=directory("<results>/atac/tracks"),
    log:
        "<logs>/atac/write_tracks.log",
    conda:
        "../envs/environment.yaml"
    threads: scale_threads_by_input(4)
    resources:
        mem_mb=scale_by_input(2000 + 100_000 // TRACKS["bin_size"]),
        runtime=scale_by_input(10, 2),
    params:
        settings=project.select_settings("tracks.bin_size", "tracks.max_exact_bins"),
        context=get_context("tracks/write_tracks.py"),
    script:
        "../scripts/tracks/write_tracks.py"


rule export_fragments:
    input:
        cells=get_main_clusters_path("atac"),
        stores=ATAC_DATA,
        stamp=check_stamp("export_fragments"),
    output:
        directory=directory("<results>/atac/fragments"),
    log:
        "<logs>/atac/export_fragments.log",
    conda:
        "../envs/environment.yaml"
    threads: scale_threads_by_input(4)
    resources:
        mem_mb=scale_by_input(1500, 4000),
        runtime=scale_by_input(10, 15),
    params:
        settings={},
        context=get_context("tracks/export_fragments.py"),
    script:
        "../scripts/tracks/export_fragments.py"
