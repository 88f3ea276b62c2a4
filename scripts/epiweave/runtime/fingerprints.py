"""Digests of a job's inputs, and the stamp that combines them with its code and settings."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from epiweave.io.input_formats import find_mtx_companions, list_visible_files
from epiweave.runtime.outputs.records import RecordStore, compute_checksums

_MAX_HASHED_BYTES = 1_000_000


def compute_stamp(
    code_digest: str,
    settings: object,
    inputs: Mapping[str, str | Iterable[str]],
    describe_input: Callable[[Path], object],
) -> str:
    """Digest all that determines a job's outputs. `inputs` are the rule's named inputs."""
    descriptions = {
        name: [
            describe_input(Path(path)) for path in ([paths] if isinstance(paths, str) else paths)
        ]
        for name, paths in inputs.items()
        if name != "stamp"
    }
    return _hash_bytes(json.dumps([code_digest, settings, descriptions], default=str).encode())


def describe_input(store: RecordStore, path: Path) -> object:
    """Identify an input by path and content. A deleted intermediate keeps its recorded content."""
    if record := store.read_record(path):
        _, relative_path = store.split_path(path)
        return relative_path, compute_checksums(path) if path.exists() else record.checksums
    return path, compute_input_digest(path)


def compute_input_digest(path: Path) -> str:
    """Digest a file with its Matrix Market companions, or the files in a directory.

    Snakemake only detects an input that is newer than the output, and no change inside a directory.
    """
    if path.is_dir():
        file_stats = [
            (file.name, _format_size_and_mtime(file))
            for file in list_visible_files(path)
            if file.is_file()
        ]
        return _hash_bytes(repr(file_stats).encode())
    if not path.exists():
        return ""
    files = [path, *(find_mtx_companions(path) if ".mtx" in path.suffixes else [])]
    return _hash_bytes(b"".join(map(_read_content_or_stat, files)))


def _read_content_or_stat(file: Path) -> bytes:
    is_small = file.is_file() and file.stat().st_size <= _MAX_HASHED_BYTES
    return file.read_bytes() if is_small else _format_size_and_mtime(file).encode()


def _format_size_and_mtime(file: Path) -> str:
    status = file.stat()
    return f"{status.st_size} {status.st_mtime_ns}"


def _hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
