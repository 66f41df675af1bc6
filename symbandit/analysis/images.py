"""The means that each arm takes on a region of boxes, enclosed in a few intervals.

The means at the centres that lie in the region are surely taken, and the bounds of the boxes that
may meet it hold all that are. Boxes are halved until the two nearly agree, or the steps run out.
A union of intervals is an array of the shape (intervals, 2).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from symbandit.analysis.enclosure import Encloser, Enclosure
from symbandit.calculus.arrays import NUMPY

_STEPS, _AT_ONCE = 64, 384
_GAP, _CLOSE = 1e-3, 1e-6
"""As shares of an arm's range: the gaps that are not sought, and how near to come to an end."""


class Image(NamedTuple):
    """Rows of (low, high) that hold all the means, and how far they may reach past them."""

    intervals: np.ndarray
    excess: float


def _merged(ends: np.ndarray, gap: float) -> np.ndarray:
    """The union of intervals, with gaps up to that size closed."""
    low, high = ends[np.argsort(ends[:, 0])].T
    high = np.maximum.accumulate(high)
    is_first = np.r_[True, low[1:] > high[:-1] + gap][: len(low)]
    return np.c_[low[is_first], high[np.roll(is_first, -1)]]


def _beyond(ends: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """How far each interval sticks out of the one of those `taken` that it starts or ends in."""
    low, high = ends
    if not len(taken):
        return np.full(len(low), np.inf)
    last = np.searchsorted(taken[:, 0], high, "right") - 1
    near = taken[np.clip([last, np.searchsorted(taken[:, 1], low)], 0, len(taken) - 1)]
    return np.asarray(np.maximum(near[..., 0] - low, high - near[..., 1]).min(0))


def images(
    enclose: Encloser,
    boxes: Enclosure,
    status: Callable[[Enclosure], tuple[np.ndarray, np.ndarray]],
    available: np.ndarray | None,
) -> list[Image]:
    """Enclose the means that each arm takes on a region.

    `status` marks the boxes that may meet the region, and those whose centre is in it.
    """
    arms, size = len(boxes.means), len(boxes.low)
    finite = np.where(np.isfinite(boxes.means), boxes.means, np.nan)
    ranges = np.nan_to_num(np.fmax.reduce(finite, 1) - np.fmin.reduce(finite, 1)) + 1e-300
    taken, settled = [np.zeros((0, 2))] * arms, [np.zeros((0, 2))] * arms
    # A column for each open box: its means' lower and upper bounds, its two corners and its axis.
    waiting = np.zeros((2 * arms + 2 * size + 1, 0))
    for step in range(_STEPS + 1):
        may, does = status(boxes)
        fresh = np.vstack([boxes.mean_low, boxes.mean_high, boxes.low, boxes.high, boxes.axis])
        waiting = np.hstack([waiting, fresh[:, may]])
        bounds = waiting[: 2 * arms].reshape(2, arms, -1)
        for k, centre_means in enumerate(np.asarray(boxes.means)[:, does]):
            taken[k] = _merged(np.r_[taken[k], np.c_[centre_means, centre_means]], _GAP * ranges[k])
        excess = np.array([_beyond(bounds[:, k], taken[k]) / ranges[k] for k in range(arms)])
        excess = np.nan_to_num(excess, nan=np.inf)
        is_open = (excess > _CLOSE).any(0) & (step < _STEPS)
        settled = [_merged(np.r_[settled[k], bounds[:, k, ~is_open].T], 0) for k in range(arms)]
        if not is_open.any():
            break
        # Each arm's worst boxes go first, so that one end that will not close holds up no other.
        ranks = (-excess[:, is_open]).argsort(1).argsort(1) + 1e9 * (excess[:, is_open] <= _CLOSE)
        order = np.argsort(ranks.min(0), kind="stable")
        chosen, waiting = np.split(waiting[:, is_open][:, order], [_AT_ONCE], axis=1)
        low, high = np.split(chosen[2 * arms : -1], 2)
        halves = enclose.axes.split(np, low, high, chosen[-1])
        boxes = enclose(NUMPY, *halves, ranges.min() / ranges, available)
    outer = [_merged(np.r_[a, b], _GAP * x) for a, b, x in zip(taken, settled, ranges, strict=True)]
    return [Image(ends, _excess(ends, inner)) for ends, inner in zip(outer, taken, strict=True)]


def _excess(outer: np.ndarray, taken: np.ndarray) -> float:
    """The greatest distance from an end of the outer intervals to a mean that is taken."""
    ends = outer[np.isfinite(outer)]
    return float(abs(ends[:, None] - taken.ravel()).min(1, initial=np.inf).max(initial=0))
