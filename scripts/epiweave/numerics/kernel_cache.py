"""Keeps Numba's disk cache consistent when jobs are killed or compile concurrently.

Numba numbers a kernel's machine code files and updates its index before writing one. The index can
therefore name a file of an earlier source, or one that another process wrote for another signature.
"""

import fcntl
import inspect
import threading
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event

_cache_directories: dict[Any, Path] = {}


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.held_locks = ExitStack()


_thread_state = _ThreadState()


def protect_cache(dispatcher: Any) -> None:
    directory = _cache_directories[dispatcher] = Path(dispatcher.stats.cache_path)
    _remove_outdated_code(directory, Path(inspect.getfile(dispatcher.py_func)))


@cache
def _remove_outdated_code(directory: Path, source: Path) -> None:
    min_mtime = max(source.stat().st_ctime, Path(numba.__file__).stat().st_ctime)
    for file in directory.glob(f"{source.stem}.*.nbc"):
        with suppress(FileNotFoundError):  # removed by a concurrent job
            if file.stat().st_ctime < min_mtime:
                file.unlink()


class _SaveLocker(event.Listener):
    """Locks the cache directory when a kernel has compiled, which is just before Numba saves it."""

    def on_start(self, compilation: Any) -> None:
        pass

    def on_end(self, compilation: Any) -> None:
        if directory := _cache_directories.get(compilation.data["dispatcher"]):
            with suppress(OSError):  # some network file systems have no locks
                lock_file = _thread_state.held_locks.enter_context(
                    (directory / "kernels.lock").open("a")
                )
                fcntl.flock(lock_file, fcntl.LOCK_EX)


class _SaveUnlocker(event.Listener):
    """Unlocks when Numba releases its compiler lock, which it holds until the save has ended."""

    def on_start(self, acquisition: Any) -> None:
        pass

    def on_end(self, acquisition: Any) -> None:
        _thread_state.held_locks.close()


event.register("numba:compile", _SaveLocker())
event.register("numba:compiler_lock", _SaveUnlocker())
