from epiweave.assays.protocol import Analysis
from epiweave.assays.registry import ASSAYS, select_assays
from epiweave.runtime.resources import scale_by_input, scale_threads_by_input

GENES = "<imported>/genes.parquet" if project.get_optional_path("genome.genes") else []
GENE_SETS = [str(Path(path).expanduser()) for path in project.settings["gene_sets"]]


wildcard_constraints:
    assay="|".join(ASSAYS),
    sample=r"[\w-]+",
    space=r"[\w-]+",


def select_integration_settings(*keys):
    """Return `keys` of the `integration` section, or `{}` if it is absent."""
    if "integration" not in project.settings:
        return {}
    return {"integration": {key: project.settings["integration"][key] for key in keys}}


def add_assay_name(settings):
    """Return a params function that adds the wildcard `assay` to `settings`."""
    return lambda wildcards: {"assay": wildcards.assay, **settings}


def get_job_sample(wildcards, assay):
    return project.get_sample(assay, wildcards.sample)


def get_barcode_list(assay):
    return lambda wildcards: str(get_job_sample(wildcards, assay).barcodes or "") or []


def get_sample_path(assay):
    return lambda wildcards: str(get_job_sample(wildcards, assay).path)


def get_intervals_path(space):
    """Return the file that defines the intervals of `space`, or `[]`."""
    if space["kind"] == "bed":
        return str(Path(space["path"]).expanduser())
    return GENES if space["kind"] in ("genes", "promoters") else []


def get_main_clusters_path(assay):
    return f"<results>/{assay}/{project.get_main_space(assay)}/clustered.h5ad"
