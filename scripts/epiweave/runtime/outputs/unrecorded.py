"""Identifies the outputs and logs of release 0.3.0, which wrote no output records."""

import json
import re
import shutil
import sys
from base64 import urlsafe_b64decode
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from epiweave.runtime.job import LOG_HEADER
from epiweave.runtime.outputs.records import TRIGGER_FILE, RecordStore, list_files

BACKUP_DIRECTORY = "backup_0.3.0"

_METADATA_DIRECTORY = Path(".snakemake/metadata")
_MTIME_TOLERANCE_SECONDS = 1  # tar and some file systems store whole seconds
_MEMBER_NAME = re.compile(r"cluster_\d+\.(bw|fragments\.tsv\.gz(\.tbi)?)|.*\.cov\.gz")
_TIMESTAMP = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d{3} "
_SUCCESS = re.compile(rf"(?m)^{_TIMESTAMP}finished in [\d.]+ s, holding at most \d+ MB$")
_FAILURE = re.compile(rf"(?m)^{_TIMESTAMP}(failed\nTraceback|.+: .+\. .+\.$)")


def is_legacy_log(log: Path) -> bool:
    """A job that was killed left a `.problem` file; any other logged its success or failure."""
    text = log.read_text("utf-8", errors="replace")
    is_killed = log.with_suffix(".problem").exists()
    return is_killed or bool(_SUCCESS.search(text) or _FAILURE.search(text))


def list_verified_files(output: Path) -> list[Path]:
    """List the files of `output` that are unmodified, according to Snakemake's metadata."""
    if not _has_recorded_mtime(output):
        return []
    max_mtime = read_recorded_mtimes()[output] + _MTIME_TOLERANCE_SECONDS
    return [file for file in _list_candidate_files(output) if file.stat().st_mtime <= max_mtime]


def list_unverifiable_files(output: Path, log: Path, store: RecordStore) -> list[Path]:
    """List the files that 0.3.0 wrote at `output`, where a later replacement is undetectable.

    That is so without Snakemake's metadata, and in a copy that did not preserve mtimes.
    """
    if output in read_recorded_mtimes():
        root, _ = store.split_path(output)
        is_verifiable = any(
            store.split_path(path)[0] == root for path in _list_outputs_with_recorded_mtime()
        )
        return [] if is_verifiable else _list_candidate_files(output)
    if not log.is_file() or log in _list_recorded_logs():  # that job wrote to another path
        return []
    text = log.read_text("utf-8", errors="replace")
    has_succeeded = LOG_HEADER not in text and _SUCCESS.search(text)
    return _list_candidate_files(output) if has_succeeded else []


def copy_to_backup(file: Path, store: RecordStore) -> None:
    root, relative_path = store.split_path(file)
    _report_backup(root / BACKUP_DIRECTORY)
    backup = root / BACKUP_DIRECTORY / relative_path
    # An existing backup is never replaced. Its mtime is copied last, and marks it as complete.
    while backup.exists() and backup.stat().st_mtime_ns != file.stat().st_mtime_ns:
        backup = backup.with_name(f"_{backup.name}")
    if not backup.exists():
        backup.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file, backup)


@cache
def read_recorded_mtimes() -> dict[Path, float]:
    return {output: record["endtime"] for output, record in _read_metadata().items()}


@cache
def _list_recorded_logs() -> set[Path]:
    return {Path(log) for record in _read_metadata().values() for log in record.get("log") or []}


@cache
def _read_metadata() -> dict[Path, dict[str, Any]]:
    """Read Snakemake's record of each output whose job had no `stamp` input."""
    records = {}
    for file in list_files(_METADATA_DIRECTORY):
        with suppress(ValueError):  # truncated by a kill
            record = json.loads(file.read_bytes())
            if record.get("endtime") and str(TRIGGER_FILE) not in (record.get("input") or []):
                key = "".join(file.relative_to(_METADATA_DIRECTORY).parts).replace("@", "")
                records[Path(urlsafe_b64decode(key).decode())] = record
    return records


@cache
def _list_outputs_with_recorded_mtime() -> list[Path]:
    return list(filter(_has_recorded_mtime, read_recorded_mtimes()))


def _has_recorded_mtime(output: Path) -> bool:
    file = output / ".snakemake_timestamp" if output.is_dir() else output
    if output not in read_recorded_mtimes() or not file.exists():
        return False
    return abs(file.stat().st_mtime - read_recorded_mtimes()[output]) < _MTIME_TOLERANCE_SECONDS


def _list_candidate_files(output: Path) -> list[Path]:
    return [
        file
        for file in filter(Path.is_file, list_files(output))
        if file == output or (file.parent == output and _MEMBER_NAME.fullmatch(file.name))
    ]


@cache
def _report_backup(directory: Path) -> None:
    print(
        f"Files that cannot be verified as outputs of epiweave 0.3.0 are copied to {directory} "
        "before they are replaced. Delete that directory if it holds nothing of yours.",
        file=sys.stderr,
    )
