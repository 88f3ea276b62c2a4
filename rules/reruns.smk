# Rerun triggers and output protection. See "Conventions" in docs/architecture.md.

import os
from functools import cache, partial
from uuid import uuid4

from snakemake.settings.types import DeploymentMethod

from epiweave.runtime.code_digests import compute_code_digest
from epiweave.runtime.fingerprints import compute_stamp, describe_input
from epiweave.runtime.input_paths import resolve_input_paths
from epiweave.runtime.job import collect_error_messages
from epiweave.runtime.outputs.guard import OutputGuard, require_older_outputs
from epiweave.runtime.outputs.records import TRIGGER_FILE, RecordStore
from epiweave.runtime.sample_sheet import DEMO_DIRECTORY

LOGS, RESULTS, IMPORTED = (
    Path(workflow.pathvars.apply(name)) for name in ("<logs>", "<results>", "<imported>")
)
RECORDS = RecordStore([RESULTS, IMPORTED] + [DEMO_DIRECTORY] * project.settings["demo"])
USES_CONDA = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
describe_input_once = cache(partial(describe_input, RECORDS))

# Jobs import the library that their digests describe, even if another version is installed.
os.environ.update(PYTHONPATH=os.pathsep.join(filter(None, [str(SCRIPTS), os.getenv("PYTHONPATH")])))


def get_context(script):
    """Return the `context` param. It takes `input`, so Snakemake does not compare its values."""
    return lambda wildcards, input: {
        "code_digest": compute_code_digest(SCRIPTS / script, SCRIPTS.parent, uses_conda=USES_CONDA),
        "output_roots": list(map(str, RECORDS.roots)),
    }


def check_stamp(rule_name):
    """Return the input function that guards a job's outputs and reruns it if they are stale."""

    def get_trigger(wildcards):
        if wildcards.get("without_stamp"):
            return []
        if not workflow.is_main_process:
            return ancient(str(TRIGGER_FILE))
        write_trigger()
        with exit_on_input_error():
            is_current = check_job(getattr(rules, rule_name).rule, wildcards)
        return ancient(str(TRIGGER_FILE)) if is_current else str(TRIGGER_FILE)

    return get_trigger


def check_job(job_rule, wildcards):
    outputs = list(map(Path, job_rule.expand_output(dict(wildcards))[0]))
    (log,) = job_rule.expand_log(dict(wildcards))
    get_guard().register_job(outputs, Path(log))
    inputs, *_ = job_rule.expand_input(dict(wildcards) | {"without_stamp": "true"})
    settings = job_rule.params.settings
    stamp = compute_stamp(
        job_rule.params.context(wildcards, inputs)["code_digest"],
        settings(wildcards) if callable(settings) else settings,
        inputs,
        describe_input_once,
    )
    if get_guard().is_current(outputs, stamp):
        return True
    require_older_outputs(outputs, TRIGGER_FILE)
    return False


@cache
def get_guard():
    return OutputGuard(RECORDS, resolve_input_paths(project), workflow.output_settings.dryrun)


@cache
def write_trigger():
    """Snakemake reruns a job whose input has a newer mtime and another checksum."""
    TRIGGER_FILE.parent.mkdir(parents=True, exist_ok=True)
    TRIGGER_FILE.write_text(uuid4().hex)


def list_obsolete_files(wildcards, input):
    """Params are evaluated after the DAG is built, when every planned job is registered."""
    epiweave_rules = [
        job_rule for job_rule in workflow.rules if "context" in job_rule.params.keys()
    ]
    checksums = get_guard().find_obsolete_files(
        RESULTS, lambda path: any(job_rule.is_producer(str(path)) for job_rule in epiweave_rules)
    )
    return {"checksums": checksums, "root": RESULTS}


onstart:
    collect_error_messages(LOGS)  # discard those of a killed run


onerror:
    for message in collect_error_messages(LOGS):
        print(f"\nError: {message}\n", file=sys.stderr)
