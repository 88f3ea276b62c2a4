# epiweave: single-cell epigenomics, from raw files to a report. Settings: config/README.md.

import sys
from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")
SCRIPTS = Path(workflow.snakefile).parent / "scripts"
sys.path.insert(0, str(SCRIPTS))

from epiweave.errors import exit_on_input_error
from epiweave.runtime.project import CONFIG_FILE, Project, should_load_config_file

with exit_on_input_error():
    has_settings = should_load_config_file(config)

if has_settings:

    configfile: CONFIG_FILE


with exit_on_input_error():
    config_files = [*workflow.configfiles, *workflow.config_settings.configfiles]
    project = Project.load(config, workflow.config_settings.overwrite_config, config_files)


pathvars:
    imported="imported",


include: "rules/inputs/shared.smk"
include: "rules/inputs/subset.smk"
include: "rules/reruns.smk"  # after subset.smk, which sets the pathvars
include: "rules/demo.smk"
include: "rules/atac.smk"
include: "rules/rna.smk"
include: "rules/methylation.smk"
include: "rules/analysis.smk"
include: "rules/contrasts.smk"
include: "rules/covariation.smk"
include: "rules/trajectory.smk"
include: "rules/topics.smk"
include: "rules/tracks.smk"
include: "rules/annotation.smk"
include: "rules/motifs.smk"
include: "rules/multiome.smk"
include: "rules/links.smk"
include: "rules/regulation.smk"
include: "rules/report.smk"


rule all:
    default_target: True
    input:
        "<results>/report.html",
        COLUMNS_CHECKED,
        MULTIOME,
