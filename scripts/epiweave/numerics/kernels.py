"""Numba kernel decorators, and the thread limit of libraries that use Numba.

Kernels do no bounds checking. They may call only kernels of the same module, because Numba's cache
is not invalidated by a change in another module.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, cast

from numba import get_num_threads, njit, set_num_threads

from epiweave.numerics.kernel_cache import protect_cache


def compile_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    return _compile_lazily(function)


def compile_float_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a kernel with floating-point reassociation, so that its sums vectorise."""
    return _compile_lazily(function, fastmath={"reassoc", "contract"})


@contextmanager
def limit_numba_threads() -> Iterator[None]:
    """Run a library's parallel kernels on one thread; Numba's default is every core.

    On a busy machine, two spin-waiting threads cost UMAP seven times the CPU time of one.
    """
    previous_count = get_num_threads()
    set_num_threads(1)
    try:
        yield
    finally:
        set_num_threads(previous_count)


def _compile_lazily[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    dispatcher = njit(cache=True, nogil=True, error_model="numpy", **options)(function)
    protect_cache(dispatcher)
    return cast(Function, dispatcher)
