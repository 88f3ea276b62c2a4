"""Memory, runtime and thread requests of rules, as functions of input size."""

import math
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

_BYTES_PER_THREAD = 1 << 25


def scale_by_input(
    base: float, per_gigabyte: float = 0, maximum: float = math.inf
) -> Callable[..., int]:
    """Return a resource function: `attempt * min(base + per_gigabyte * input GB, maximum)`."""

    def compute_request(wildcards: Any, input: Any, attempt: int) -> int:
        # A group job is submitted before its later steps' inputs exist. If that raised, Snakemake
        # would omit those steps from the group's runtime.
        size = sum(_get_size(path) for path in map(Path, input) if path.exists())
        return round(attempt * min(base + per_gigabyte * size / 2**30, maximum))

    return compute_request


def scale_threads_by_input(maximum: int) -> Callable[..., int]:
    """Return a threads function. Small jobs, dominated by start-up, get one thread."""

    def count_threads(wildcards: Any, input: Any) -> int:
        sizes = (_get_size(path) if path.exists() else math.inf for path in map(Path, input))
        return int(min(1 + sum(sizes) / _BYTES_PER_THREAD, maximum))

    return count_threads


def _get_size(path: Path) -> int:
    return _get_directory_size(path.absolute()) if path.is_dir() else path.stat().st_size


@cache
def _get_directory_size(directory: Path) -> int:
    """Sum the file sizes. Cached, since every chunk of a per-cell directory requests it."""
    return sum(file.stat().st_size for file in directory.iterdir() if file.is_file())
