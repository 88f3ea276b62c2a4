"""Runtime of every rule script: logging, thread limits, output staging and error reports."""

import ctypes
import gc
import logging
import os
import resource
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from epiweave.errors import InputError
from epiweave.io.results.rule_files import Files
from epiweave.numerics.parallel import THREADS
from epiweave.runtime.fingerprints import compute_stamp, describe_input
from epiweave.runtime.outputs.records import RecordStore
from epiweave.runtime.staging import stage_outputs

ERROR_FILE_SUFFIX = ".epiweave-problem"
LOG_HEADER = "epiweave job started"

_KILLED_MESSAGE = (
    "{log}: this job was killed, probably for exceeding its memory or time limit. "
    "Rerun with fewer --cores or more --retries."
)
_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Job[Settings]:
    """`Settings` is the `TypedDict` of the rule's `params.settings`, or None if it has none."""

    input: Files
    output: Files
    settings: Settings


def run_job[Settings](main: Callable[[Job[Settings]], None], snakemake: Any) -> None:
    """Run `main`. Write any error beside the log, so that the main process can print it."""
    log = Path(snakemake.log[0])
    _start_log(log)
    error_file = log.with_suffix(ERROR_FILE_SUFFIX)
    try:
        # Write first: SIGKILL bypasses exception handlers.
        error_file.write_text(_KILLED_MESSAGE.format(log=log), "utf-8")
        _execute_job(main, snakemake)
    except InputError as error:
        logging.error(error)
        error_file.write_text(str(error), "utf-8")
        sys.exit(1)
    except BaseException:
        logging.exception("failed")
        error_file.unlink(missing_ok=True)
        raise
    error_file.unlink(missing_ok=True)


def collect_error_messages(logs: Path) -> list[str]:
    """Return the distinct error messages of failed jobs under `logs`, and delete their files."""
    messages = []
    for file in sorted(logs.rglob(f"*{ERROR_FILE_SUFFIX}")):
        messages.append(file.read_text(encoding="utf-8"))
        file.unlink()
    return list(dict.fromkeys(messages))


def _execute_job[Settings](main: Callable[[Job[Settings]], None], snakemake: Any) -> None:
    _limit_threads(snakemake.threads)
    os.register_at_fork(after_in_child=_set_parent_death_signal)
    gc.freeze()  # excludes imported objects from garbage collection: saves 0.3 s at exit
    start = time.monotonic()
    context, settings = snakemake.params.context, snakemake.params.settings
    store = RecordStore(list(map(Path, context["output_roots"])))
    stamp = compute_stamp(
        context["code_digest"], settings, snakemake.input, partial(describe_input, store)
    )
    with stage_outputs(list(map(Path, snakemake.output)), store, stamp) as staging_directory:
        inputs, outputs = Files(snakemake.input), Files(snakemake.output, staging_directory)
        main(Job(inputs, outputs, settings))
    logging.getLogger(__name__).info(
        "finished in %.1f s, peak memory %d MB", time.monotonic() - start, _get_peak_megabytes()
    )


def _start_log(log: Path) -> None:
    logging.basicConfig(
        filename=log, filemode="w", format="%(asctime)s %(message)s", encoding="utf-8", force=True
    )
    logging.getLogger("epiweave").setLevel(logging.INFO)
    logging.captureWarnings(True)
    logging.raiseExceptions = False  # on a full disk, each line would print a traceback
    logging.getLogger(__name__).info(LOG_HEADER)


def _set_parent_death_signal() -> None:
    """Request SIGKILL when the parent dies, so that orphaned workers release their memory."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))


def _get_peak_megabytes() -> int:
    peak = max(
        resource.getrusage(scope).ru_maxrss
        for scope in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    return peak >> (20 if sys.platform == "darwin" else 10)


def _limit_threads(threads: int) -> None:
    """Set `THREADS`. Limit BLAS to one thread, so summation order is independent of cores."""
    from threadpoolctl import threadpool_limits

    os.environ.update(
        dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
    )
    threadpool_limits(1)
    THREADS.set(threads)
