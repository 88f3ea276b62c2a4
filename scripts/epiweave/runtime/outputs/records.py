"""The record of each output: the stamp of the job that wrote it, and its files' checksums."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from uuid import uuid4

RECORD_DIRECTORY = ".epiweave"
TRIGGER_FILE = Path(".snakemake/epiweave/trigger")

_CHECKSUM_CACHE = Path(".snakemake/epiweave/checksums")
_IGNORED_NAMES = {".snakemake_timestamp", ".DS_Store"}
_MIN_CACHED_BYTES = 1 << 20


@dataclass(frozen=True)
class OutputRecord:
    """`checksums` is keyed by path relative to the output: "." for a regular file."""

    stamp: str
    checksums: dict[str, str]


@dataclass(frozen=True)
class RecordStore:
    """Stores the record of `ROOT/PATH` in `ROOT/.epiweave/PATH.json`, for each of `roots`."""

    roots: Sequence[Path]

    def split_path(self, output: Path) -> tuple[Path, Path]:
        """Return the innermost root that contains `output`, and the path relative to it."""
        containing = [root for root in self.roots if output.is_relative_to(root)]
        root = max(containing, key=lambda root: len(root.parts), default=output.parent)
        return root, output.relative_to(root)

    def get_record_path(self, output: Path) -> Path:
        root, relative_path = self.split_path(output)
        return root / RECORD_DIRECTORY / f"{relative_path}.json"

    def read_record(self, output: Path) -> OutputRecord | None:
        path = self.get_record_path(output)
        return OutputRecord(**json.loads(path.read_bytes())) if path.is_file() else None

    def write_record(self, output: Path, record: OutputRecord) -> None:
        _write_atomically(self.get_record_path(output), json.dumps(asdict(record)))


def list_recorded_outputs(root: Path) -> list[Path]:
    directory = root / RECORD_DIRECTORY
    records = sorted(directory.rglob("*.json"))
    return [root / record.relative_to(directory).with_suffix("") for record in records]


def list_files(output: Path) -> list[Path]:
    """List what removing `output` would remove: itself, or the files in a directory."""
    if not output.is_dir():
        return [output] if os.path.lexists(output) else []
    paths = (directory / name for directory, _, names in output.walk() for name in names)
    return sorted(path for path in paths if path.name not in _IGNORED_NAMES)


def compute_checksums(output: Path) -> dict[str, str]:
    return {str(file.relative_to(output)): compute_checksum(file) for file in list_files(output)}


def compute_uncached_checksums(output: Path) -> dict[str, str]:
    return {str(file.relative_to(output)): _hash_file(file) for file in list_files(output)}


def compute_checksum(file: Path) -> str:
    """Return the SHA-256 of a regular file, else "". A large file is read once per version."""
    if not file.is_file():
        return ""
    status = file.stat()
    if status.st_size < _MIN_CACHED_BYTES:
        return _hash_file(file)
    version = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} "
    entry = _CHECKSUM_CACHE / _hash_path(file)
    if entry.is_file() and (cached := entry.read_text()).startswith(version):
        return cached.removeprefix(version)
    checksum = _hash_file(file)
    _write_atomically(entry, version + checksum)
    return checksum


def sync_path(path: Path) -> None:
    """Flush a file's content, or a directory's entries, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _hash_path(path: Path) -> str:
    return hashlib.sha256(os.fsencode(path.absolute())).hexdigest()


def _hash_file(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _write_atomically(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid4().hex}.tmp")
    try:
        temporary_path.write_text(text, "utf-8")
        sync_path(temporary_path)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
    sync_path(path.parent)
