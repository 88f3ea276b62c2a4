from epiweave.runtime.checks.topics import select_topic_assays

TOPIC_ASSAYS = select_topic_assays(project.settings, project.assays)
PAIRED_TOPICS = [assay for assay in project.paired_assays if assay in TOPIC_ASSAYS]


def list_topic_files(assay, name):
    """Return the path of output `name` in a list, or `[]` if `assay` has no topics."""
    return [f"<results>/{assay}/topics/{name}"] * (assay in TOPIC_ASSAYS)


def get_topic_settings(wildcards):
    shared = project.select_settings("seed", "atac.peaks.min_peaks") | select_integration_settings(
        "batch"
    )
    return project.settings["topics"] | shared


def get_topic_results(wildcards):
    has_pair = len(PAIRED_TOPICS) > 1
    return {"topic_correlations": ["<results>/multiome/topic_correlations.tsv"] * has_pair}
