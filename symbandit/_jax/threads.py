"""Work on all cores that Ctrl-C need not wait for.

A `ThreadPoolExecutor` holds a process until its threads are done, and compiling cannot be stopped.
"""

import atexit
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import TypeVar

import jax

T = TypeVar("T")
_NAME = "symbandit worker"


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def started(tasks: Iterable[Callable[[], T]]) -> Iterator[list[Future[T]]]:
    """The tasks' futures. Those that have not begun when the block ends are dropped."""
    waiting: deque[tuple[Future[T], Callable[[], T]]] = deque((Future(), task) for task in tasks)
    futures, device = [future for future, _ in waiting], jax.default_device.value

    def work() -> None:
        with jax.default_device(device), suppress(IndexError):  # until nothing is left
            while True:
                future, task = waiting.popleft()
                try:
                    future.set_result(task())
                except BaseException as error:
                    future.set_exception(error)

    try:
        for _ in futures[: cores()]:
            threading.Thread(target=work, name=_NAME, daemon=True).start()
        yield futures
    finally:
        waiting.clear()


@atexit.register
def _wait() -> None:
    """Join the workers, so that XLA is not torn down under one. Ctrl-C ends by its signal."""
    if not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
        for thread in threading.enumerate():
            if thread.name == _NAME:
                thread.join()
