from snakemake.common.configfile import load_configfile
from snakemake.pathvars import Pathvars

from epiweave.runtime.subset import require_parent_path, build_subset_pathvars

PARENT, SUBSET = [], {}

if "subset" in project.settings:
    PARENT = str(require_parent_path(project.settings, project.samples))
    SUBSET = {"subset": project.settings["subset"]["keep"]}
    has_config_file = should_load_config_file(workflow.config_settings.overwrite_config)
    directories = build_subset_pathvars(
        project.settings, load_configfile(CONFIG_FILE) if has_config_file else config
    )
    # The parent's `pathvars` setting would take precedence over a `pathvars` directive.
    workflow.pathvars.update(Pathvars.from_config({"pathvars": directories}))
