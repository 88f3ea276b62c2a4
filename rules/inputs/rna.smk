def get_rna_import_settings(wildcards):
    return {
        "format": get_job_sample(wildcards, "rna").format,
        **project.select_settings("rna.values"),
    }


def get_rna_qc_settings(wildcards):
    return {
        "sample": get_job_sample(wildcards, "rna").name,
        "qc": project.get_sample_settings("rna", wildcards.sample, "qc"),
        **project.select_settings("rna.controls", "seed"),
    }
