ATAC_SPACES = project.get_spaces("atac")
ATAC_IS_MATRIX = project.is_matrix("atac")
ATAC_IMPORT = "<imported>/atac/{sample}." + ("counts.h5ad" if ATAC_IS_MATRIX else "barcodes.h5ad")
ATAC_STORE = [] if ATAC_IS_MATRIX else "<imported>/atac/{sample}.fragments"
ATAC_DATA = expand(ATAC_STORE or ATAC_IMPORT, sample=project.get_sample_keys("atac"))
BLACKLIST = project.get_optional_path("genome.blacklist")
GENE_ACTIVITY = {"kind": "genes", **project.settings["atac"]["gene_activity"]}
PEAK_CALLING = {k: v for k, v in project.settings["atac"]["peaks"].items() if k != "min_peaks"}


def get_atac_space(wildcards):
    derived = {"gene_activity": GENE_ACTIVITY, "cluster_peaks": {"kind": "peaks"}}
    return (ATAC_SPACES | derived)[wildcards.space]


def get_atac_intervals(wildcards):
    if wildcards.space == "cluster_peaks":
        return "<results>/atac/peaks.bed"
    if get_atac_space(wildcards)["kind"] == "peaks":
        return "<results>/atac/pooled_peaks.bed"
    return get_intervals_path(get_atac_space(wildcards))


def get_atac_import_settings(wildcards):
    layout = get_job_sample(wildcards, "atac").format
    bam_settings = project.get_sample_settings("atac", wildcards.sample, "bam")
    return {"format": layout} | ({"bam": bam_settings} if layout == "bam" else {})


def get_atac_qc_settings(wildcards):
    return {
        "sample": get_job_sample(wildcards, "atac").name,
        "qc": project.get_sample_settings("atac", wildcards.sample, "qc"),
        **project.select_settings("seed"),
    }
