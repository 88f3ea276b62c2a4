from functools import cache

from epiweave.io.input_formats import CYTOSINE_SUFFIXES, find_cell_files

METHYLATION = project.settings["methylation"]
HAS_FASTA = bool(project.get_optional_path("genome.fasta"))
BASES = "<imported>/genome.bases" if HAS_FASTA else []
BASES_SIZES = "<imported>/genome.bases.sizes" if HAS_FASTA else []


@cache
def count_chunks(key):
    """Count the import jobs of sample `key`. The demo has one: its input may not exist yet."""
    if project.settings["demo"]:
        return 1
    input_path = project.get_sample("methylation", key).path
    return -(-len(find_cell_files(input_path, CYTOSINE_SUFFIXES)) // METHYLATION["cells_per_job"])


def list_methylation_chunks(suffix, keys):
    return [
        f"<imported>/methylation/{key}/{chunk}.{suffix}"
        for key in keys
        for chunk in range(count_chunks(key))
    ]


def get_methylation_stores(wildcards):
    keys = project.get_sample_keys("methylation")
    return {
        "chunks": list_methylation_chunks("h5ad", keys),
        "calls": list_methylation_chunks("calls", keys),
    }


def get_methylation_space(name):
    space = (METHYLATION["spaces"] | {"gene_bodies": {"kind": "genes"}})[name]
    upstream = 2_000 if space["kind"] == "promoters" else 0
    return {"context": METHYLATION["context"], "upstream": upstream} | space


def get_methylation_import_settings(wildcards):
    layout = get_job_sample(wildcards, "methylation").format
    contexts = {get_methylation_space(name)["context"] for name in METHYLATION["spaces"]}
    return {
        "format": layout,
        **(project.select_settings("methylation.custom") if layout == "custom" else {}),
        "contexts": [METHYLATION["context"], *sorted(contexts - {METHYLATION["context"]})],
        "chunk": int(wildcards.chunk),
        "n_chunks": count_chunks(wildcards.sample),
    }


def count_methylation_import_threads(wildcards):
    """Divide the cores among chunks: concurrent jobs scale better than threads."""
    n_chunks = len(list_methylation_chunks("calls", project.get_sample_keys("methylation")))
    return max(1, min(4, (workflow.resource_settings.cores or 4) // n_chunks))


def get_methylation_qc_settings(wildcards):
    return {
        "sample": get_job_sample(wildcards, "methylation").name,
        "qc": project.get_sample_settings("methylation", wildcards.sample, "qc"),
        **project.select_settings("methylation.context"),
    }


def get_methylation_count_settings(wildcards):
    space = get_methylation_space(wildcards.space)
    selected = ["methylation.variable_regions"] * (space["kind"] == "variable_regions")
    return {"space": space, **project.select_settings("methylation.counting", *selected)}


def get_methylation_normalisation_settings(wildcards):
    return METHYLATION["normalisation"] | {
        "context": get_methylation_space(wildcards.space)["context"]
    }


def get_methylation_contrast_settings(wildcards):
    name = wildcards.name
    selected = project.select_settings(
        "methylation.context", "methylation.differential_regions", "seed"
    )
    return {"name": name, "contrast": project.settings["contrasts"][name], **selected}
