"""One line on the terminal that shows what is taking long."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

_DELAY, _TICK, _WIDTH = 1.0, 0.2, 24


@dataclass(eq=False)
class Task:
    """Work under way. With a `total`, the line has a bar."""

    label: str
    total: float
    is_shown: bool
    done: float = 0
    start: float = field(default_factory=time.monotonic)

    def advance(self, amount: float) -> None:
        """Count so much more as done."""
        with _LINE.lock:
            self.done += amount


class _Clearing:
    """Stands in for a standard stream while the line is drawn, so that nothing lands on it."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream

    def write(self, text: str) -> Any:
        with _LINE.lock:
            _LINE.clear()
            return self.stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


class _Line:
    """Shows the newest task that any thread has under way, unless one of them asks for quiet."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.tasks: list[Task] = []
        self._text, self._due, self._is_drawn = "", 0.0, False

    def add(self, task: Task) -> None:
        with self.lock:
            if not self.tasks:
                self.clear()
            self.tasks.append(task)
            if task.is_shown and not self._is_drawn:
                self._is_drawn = True
                threading.Thread(target=self._draw, daemon=True).start()

    def remove(self, task: Task) -> None:
        with self.lock:
            self.tasks.remove(task)
            if not self.tasks or task.total:
                self._write("")

    def clear(self) -> None:
        """It comes back only after a pause."""
        with self.lock:
            self._write("")
            self._due = time.monotonic() + _DELAY

    def _write(self, text: str) -> None:
        if text == self._text:
            return
        for name in ("stdout", "stderr"):
            stream = getattr(sys, name)
            stream = stream.stream if isinstance(stream, _Clearing) else stream
            setattr(sys, name, _Clearing(stream) if text and stream else stream)
        stream.write(f"\r{' ' * len(self._text)}\r{text}")
        stream.flush()
        self._text = text

    def _draw(self) -> None:
        while True:
            time.sleep(_TICK)
            with self.lock:
                if not self.tasks:
                    self._is_drawn = False
                    return
                if time.monotonic() > self._due and all(task.is_shown for task in self.tasks):
                    self._write(self._now())

    def _now(self) -> str:
        bar = ""
        for task in (task for task in self.tasks if task.total):
            share = min(task.done / task.total, 1)
            bar = f" [{'#' * int(_WIDTH * share):-<{_WIDTH}}] {share:.0%}"
        return f"{self.tasks[-1].label}{bar} {time.monotonic() - self.tasks[0].start:.0f} s"


_LINE = _Line()
if hasattr(os, "register_at_fork"):  # a child has neither the thread nor its tasks
    os.register_at_fork(after_in_child=lambda: _Line.__init__(_LINE))


@contextmanager
def working(label: str, total: float = 0, is_shown: bool | None = None) -> Iterator[Task]:
    """Show the label once the work has taken a second. It may also decorate a function.

    Args:
        label: What is being done.
        total: How much there is to do, if that is known.
        is_shown: By default, whether the standard error is a terminal.
    """
    if is_shown is None:
        is_terminal = sys.stderr is not None and sys.stderr.isatty()
        is_shown = is_terminal or any(task.is_shown for task in _LINE.tasks[:])
    task = Task(label, total, is_shown)
    _LINE.add(task)
    try:
        yield task
    finally:
        _LINE.remove(task)
