"""Parallel maps over fixed-size blocks, so that results are thread-count invariant."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextvars import ContextVar
from functools import partial
from multiprocessing import get_context
from typing import Any

# Worker threads see the default value, so nested maps run serially.
THREADS: ContextVar[int] = ContextVar("threads", default=1)
_inherited_tasks: list[Callable[[], Any]] = []  # populated only in forked workers


def map_ordered[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Map `function` over `items` in a thread pool, and yield the results in order.

    The number of pending results is bounded. A worker's exception is re-raised in the caller.
    """
    thread_count = THREADS.get()
    if thread_count == 1 or (isinstance(items, Sized) and len(items) == 1):
        yield from map(function, items)
        return
    with ThreadPoolExecutor(thread_count) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > thread_count + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def map_forked[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    """Map `function` over `items` in forked processes, for libraries that hold the GIL.

    No other pool may be active. The workers inherit `function` and `items`, so only the results are
    pickled.
    """
    tasks = [partial(function, item) for item in items]
    with ProcessPoolExecutor(
        THREADS.get(), get_context("fork"), _inherited_tasks.extend, (tasks,)
    ) as pool:
        return list(pool.map(_run_inherited_task, range(len(tasks))))


def _run_inherited_task(task_index: int) -> Any:
    return _inherited_tasks[task_index]()


def split_into_blocks(length: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
