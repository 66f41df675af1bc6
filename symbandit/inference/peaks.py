"""Branch and bound for what a curve does between the points at which it was scanned.

A cell is halved for as long as its upper bound passes the best value seen in its draw. The cells of
all draws share flat arrays, in which `rows` says whose each is. Results have one entry a draw.
"""

from collections.abc import Callable

import numpy as np

from symbandit.errors import InputError

_AT_ONCE, _MOST_HALVINGS = 2**15, 48
_MOST_CELLS = 20_000
"""For each draw, on average."""

Look = Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""For draws and the two ends of a cell in each: the value at its middle, and an upper bound.

The bound may be -inf where the curve is monotone, since the ends have been seen.
"""


def peaks(
    look: Look, nodes: np.ndarray, stop: np.ndarray, floor: np.ndarray, slack: np.ndarray
) -> np.ndarray:
    """By draw, where the curve is highest before `stop`; NaN if that is not above the `floor`.

    The first cells lie between the `nodes`. A gain of less than the `slack` is not sought.
    """
    best, place = floor + slack, np.full(len(floor), np.nan)
    rows, k = np.nonzero(nodes[:-1] < stop[:, None])
    waiting = [(0, rows, nodes[k], np.minimum(nodes[k + 1], stop[rows]))]
    budget = _MOST_CELLS * max(len(floor), 64)
    while waiting:
        depth, rows, low, high = waiting.pop()
        if len(rows) > _AT_ONCE:
            waiting.append((depth, rows[_AT_ONCE:], low[_AT_ONCE:], high[_AT_ONCE:]))
            rows, low, high = rows[:_AT_ONCE], low[:_AT_ONCE], high[:_AT_ONCE]
        if (budget := budget - len(rows)) < 0:
            raise InputError(
                "The curve turns too often to be searched. Use predict on settings of your own."
            )
        if not len(rows) or depth > _MOST_HALVINGS:
            continue
        middle, (values, bounds) = (low + high) / 2, look(rows, low, high)
        is_better = values > best[rows]
        np.maximum.at(best, rows[is_better], (values + slack[rows])[is_better])
        is_top = is_better & (values + slack[rows] == best[rows])
        place[rows[is_top]] = middle[is_top]
        is_open = bounds > best[rows]
        rows, low, middle, high = (x[is_open] for x in (rows, low, middle, high))
        waiting.append((depth + 1, np.tile(rows, 2), np.r_[low, middle], np.r_[middle, high]))
    return place
