"""A budget of work, so that no search runs away. It counts operations, never time."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from symbandit.calculus.core import TooComplex

MAX_WORK = 1_500_000
"""The operations on balls for one formula's shape, or for one crossing of two."""

_left: ContextVar[float] = ContextVar("work left", default=float("inf"))


@contextmanager
def budget() -> Iterator[None]:
    """Allow the block MAX_WORK operations."""
    token = _left.set(MAX_WORK)
    try:
        yield
    finally:
        _left.reset(token)


def spend(operations: int) -> None:
    """Count work against the budget, if one is open."""
    left = _left.get() - operations
    _left.set(left)
    if left < 0:
        raise TooComplex(
            f"it needs more than the limit of {MAX_WORK:,} operations. "
            "Narrow the range or simplify the formula"
        )
