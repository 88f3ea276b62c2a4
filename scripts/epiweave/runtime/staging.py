"""A job writes into hidden directories, and its outputs are renamed once all are complete."""

import errno
import hashlib
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from epiweave.errors import InputError
from epiweave.runtime.outputs.records import (
    OutputRecord,
    RecordStore,
    compute_uncached_checksums,
    list_files,
    sync_path,
)

_DISK_FULL_MESSAGES = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT)]


@contextmanager
def stage_outputs(outputs: Collection[Path], store: RecordStore, stamp: str) -> Iterator[str]:
    """Yield the name of a staging directory beside each output. On success, publish `outputs`.

    The name is unique to the attempt, since a job can outlive a killed run and overlap its rerun.
    """
    job_id = hashlib.sha256(repr(sorted(map(str, outputs))).encode()).hexdigest()[:12]
    name = f".{job_id}.{uuid4().hex[:8]}.partial"
    parents = {output.parent for output in outputs}
    try:
        for parent in parents:
            for stale_directory in parent.glob(f".{job_id}*.partial"):
                shutil.rmtree(stale_directory, ignore_errors=True)
            (parent / name).mkdir(parents=True)
        yield name
        for parent in parents:
            _require_free_space(parent)  # some libraries ignore a failed write
        _publish_outputs({path: path.parent / name / path.name for path in outputs}, store, stamp)
    except Exception as error:
        for parent in parents:
            _require_free_space(parent, str(error))
        raise
    finally:
        for parent in parents:
            shutil.rmtree(parent / name, ignore_errors=True)


def _publish_outputs(staged_paths: dict[Path, Path], store: RecordStore, stamp: str) -> None:
    """Sync, record, then rename: a crash leaves no output that is truncated or unrecorded."""
    for output, staged_path in staged_paths.items():
        for path in {staged_path, *list_files(staged_path)}:
            sync_path(path)
        sync_path(output.parent)  # makes Snakemake's removal of the previous output durable
        store.write_record(output, OutputRecord(stamp, compute_uncached_checksums(staged_path)))
    for output, staged_path in staged_paths.items():
        staged_path.replace(output)
        sync_path(output.parent)


def _require_free_space(directory: Path, error_text: str = "") -> None:
    """Raise InputError on a full disk or quota, which libraries report inconsistently."""
    try:
        with tempfile.TemporaryFile(dir=directory) as probe:
            probe.write(os.urandom(1 << 16))
    except OSError as error:
        error_text += str(error)
    if cause := next((message for message in _DISK_FULL_MESSAGES if message in error_text), None):
        hint = "Free disk space, then rerun the same command"
        raise InputError(directory.absolute(), f"the disk is full ({cause})", hint)
