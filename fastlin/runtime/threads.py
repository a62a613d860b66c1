"""Plain threads for kernels that release the GIL.

Work is split the same way on every run, so results do not depend on timing. Each thread takes
its share in short slices, between which Ctrl-C is answered and progress is shown.
"""

import collections
import concurrent.futures
import contextvars
import functools
import itertools
import os
import queue
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlin.kernels.tuning import IN_FLIGHT_BYTES, SLICE_COST, THREAD_COST
from fastlin.runtime import cgroups, progress

Slices = Iterable[tuple[int, int]]

# Read once, as OpenMP does: Dask sets these in its client for the sake of the workers it spawns.
_SETTINGS = [
    os.environ.get(name, "").split(",")[0] for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS")
]
_ENVIRONMENT_LIMITS = [int(value) for value in _SETTINGS if value.isdigit()]

n_jobs: contextvars.ContextVar[int | None] = contextvars.ContextVar("n_jobs", default=None)


def available() -> int:
    """Return how many threads the current call may use."""
    asked = n_jobs.get()
    if asked is not None and asked > 0:
        return asked
    cores = min([os.process_cpu_count() or 1, *cgroups.cpu_limits()])
    if asked is not None:
        return max(1, cores + 1 + asked)
    return max(1, min([cores, *_ENVIRONMENT_LIMITS]))


def worthwhile(cost: float) -> int:
    """Return how many threads work of this cost can keep busy."""
    return 1 if cost < 2 * THREAD_COST else min(available(), int(cost // THREAD_COST))


def divide(rows: range, n_parts: int) -> list[range]:
    """Cut rows into nearly equal parts, at multiples of 32 where they are long enough."""
    if n_parts == 1:
        return [rows]
    unit = 32 if len(rows) > 256 * n_parts else 1
    size = unit * max(1, -(-len(rows) // (n_parts * unit)))
    return [rows[start : start + size] for start in range(0, max(1, len(rows)), size)]


def divide_by_work(
    work: NDArray[Any], n_parts: int, keys: NDArray[Any] | None = None
) -> list[range]:
    """Cut items into parts of nearly equal work. Neighbours with equal `keys` stay together."""
    so_far = work.cumsum()
    starts = so_far.searchsorted(np.arange(n_parts) * so_far[-1] / n_parts)
    if keys is not None:
        starts = keys.searchsorted(keys[starts])
    return list(itertools.starmap(range, itertools.pairwise([*np.unique(starts), len(work)])))


def share[T](
    task: Callable[[Slices], T], rows: range, row_cost: float, *, data: bool = False
) -> list[T]:
    """Run `task` over the rows on as many threads as pay. Rows of `data` count as progress."""
    if len(rows) * row_cost < 2 * THREAD_COST:
        return [task([(rows.start, rows.stop)])]
    parts = divide(rows, worthwhile(len(rows) * row_cost))
    return run([task] * len(parts), parts, row_cost, len(rows) if data else 0)


def each(
    kernel: Callable[..., None], arguments: tuple[Any, ...], rows: range, row_cost: float
) -> None:
    """Call `kernel(*arguments, first, last)` for slices of the rows, on as many threads as pay."""

    def task(slices: Slices) -> None:
        for first, last in slices:
            kernel(*arguments, first, last)

    share(task, rows, row_cost)


def in_parallel[T](function: Callable[[Any], T], items: Sequence[Any], cost: float) -> list[T]:
    """Return `function` of each item. If threads pay, each takes some items, and starts no more."""
    n_threads = min(len(items), worthwhile(cost * len(items)))
    if n_threads <= 1:
        return [function(item) for item in items]

    results: list[Any] = [None] * len(items)

    def task(thread: int, slices: Slices) -> None:
        token = n_jobs.set(1)
        try:
            for first, last in slices:  # items are dealt in turn, as neighbours tend to cost alike
                for k in range(thread + first * n_threads, thread + last * n_threads, n_threads):
                    results[k] = function(items[k])
        finally:
            n_jobs.reset(token)

    tasks = [functools.partial(task, thread) for thread in range(n_threads)]
    turns = [range(len(items[thread::n_threads])) for thread in range(n_threads)]
    run(tasks, turns, cost, unit=1)
    return results


def run[T](
    tasks: Sequence[Callable[[Slices], T]],
    parts: Sequence[range],
    row_cost: float,
    progress_rows: int = 0,
    unit: int = 64,
) -> list[T]:
    """Run each task on a thread of its own, over slices of its part that are whole units."""
    step = max(1, int(SLICE_COST / row_cost) // unit) * unit
    if len(tasks) == 1 and len(parts[0]) <= step:
        return [tasks[0]([(parts[0].start, parts[0].stop)])]
    stopped = threading.Event()

    def slices(part: range, shown: float) -> Iterator[tuple[int, int]]:
        for start in part[::step]:
            if stopped.is_set():
                return
            stop = min(start + step, part.stop)
            yield start, stop
            if shown:
                progress.advance(shown * (stop - start))

    others = [
        _pool().submit(task, slices(part, 0))
        for task, part in zip(tasks[1:], parts[1:], strict=True)
    ]
    try:
        own = tasks[0](slices(parts[0], progress_rows / len(parts[0])))
        return [own, *(other.result() for other in others)]
    except BaseException:
        stopped.set()
        concurrent.futures.wait(others)
        raise


def read_ahead[T](items: Iterator[T]) -> Generator[T]:
    """Yield the items, while another thread makes the next one."""
    requests: queue.SimpleQueue[bool] = queue.SimpleQueue()
    replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
    end = object()

    def serve() -> None:
        try:
            while requests.get():
                replies.put(next(items, end))
        except BaseException as error:
            replies.put(error)
        finally:
            getattr(items, "close", lambda: None)()

    thread = threading.Thread(target=contextvars.copy_context().run, args=[serve], daemon=True)
    thread.start()
    try:
        requests.put(True)
        while (item := replies.get()) is not end:
            if isinstance(item, BaseException):
                raise item
            requests.put(True)
            yield item
    finally:
        requests.put(False)
        # Long enough to leave a reader's native code, short enough for Ctrl-C.
        thread.join(timeout=0.5)


def map_ahead[T](
    function: Callable[[Any], T],
    items: Iterable[Any],
    n_threads: int,
    size: Callable[[Any], int] = lambda _: 0,
) -> Generator[T]:
    """Yield `function` of each item in turn, while threads work on the next ones.

    Those have at most `IN_FLIGHT_BYTES` between them, by `size`, unless there is only one. An error
    is raised where its item would have been yielded.
    """
    context = contextvars.copy_context()
    context.run(n_jobs.set, 1)
    # An allocator keeps memory for each thread that has used it, so these are as few as can be.
    pool = concurrent.futures.ThreadPoolExecutor(n_threads + 1, "fastlin-reader")
    started: collections.deque[tuple[concurrent.futures.Future[T], int]] = collections.deque()
    try:
        for item, error in _until_error(items):
            n_bytes = 0 if error else size(item)
            while started and (
                error
                or len(started) > n_threads
                or n_bytes + sum(each for _, each in started) > IN_FLIGHT_BYTES
            ):
                yield started.popleft()[0].result()
            if error:
                raise error
            started.append((pool.submit(context.copy().run, function, item), n_bytes))
        while started:
            yield started.popleft()[0].result()
    finally:
        running = [future for future, _ in started if not future.cancel()]
        concurrent.futures.wait(running, timeout=0.5)
        pool.shutdown(wait=False)


def _until_error(items: Iterable[Any]) -> Iterator[tuple[Any, Exception | None]]:
    try:
        for item in items:
            yield item, None
    except Exception as error:
        yield None, error


@functools.cache
def _pool() -> concurrent.futures.ThreadPoolExecutor:
    return concurrent.futures.ThreadPoolExecutor(256, "fastlin")  # threads start on demand


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child has none of the threads
