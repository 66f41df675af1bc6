"""An experiment over time."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.ticker import PercentFormatter

from symbandit.data import dates
from symbandit.data.arrays import TallyArrays
from symbandit.data.log import Log
from symbandit.data.names import Arm
from symbandit.errors import InputError
from symbandit.plot import style
from symbandit.problem.problem import Problem
from symbandit.timing.logs import counted
from symbandit.timing.periods import Rows, by_period, merged

_MOST_POINTS = 120
_FAINT = 0.1
"""A mean is left out if it rests on less than this share of an even allocation."""


def timeline(
    problem: Problem,
    data: Log,
    ax: Sequence[Axes] | np.ndarray | None = None,
    *,
    segment: Arm | None = None,
) -> Sequence[Axes] | np.ndarray:
    """Each arm's share of the pulls, and its mean reward, by period. Takes and returns two axes.

    Periods whose results are held back are hatched. A dot's area follows its count.

    Args:
        problem: The problem.
        data: A data frame or the path of a log, with a time or in the order of the pulls.
        ax: A pair of axes; new ones by default.
        segment: One segment to show; by default all are pooled.

    Example:
        >>> log = pd.DataFrame({"arm": ["arm1", "arm2", "arm3"] * 30, "reward": [2, 3.5, 3] * 30})
        >>> shares, means = sb.plot.timeline(sb.load("three-arm"), log)
    """
    x, table = _by_period(problem, data, segment)
    if ax is None:
        ax = plt.subplots(2, figsize=(9, 6.5), sharex=True, layout="constrained")[1]
    (upper, lower), names = ax, problem.roster.arms
    pulls, counts = np.asarray(table.pulls), np.asarray(table.counts)
    tops = (pulls / np.maximum(pulls.sum(1, keepdims=True), 1)).cumsum(1)
    is_shown = counts > _FAINT * counts.mean(1, keepdims=True)
    means, middles = np.where(is_shown, table.means, np.nan), x[:-1] + np.diff(x) / 2
    entries: dict[str, Any] = {}
    for k, name in enumerate(names):
        floor, colour = tops[:, k - 1] if k else 0, style.fill(k)
        entries[name] = upper.stairs(tops[:, k], x, baseline=floor, fill=True, color=colour)
        lower.plot(middles, means[:, k], color=colour, lw=1)
        lower.scatter(middles, means[:, k], 2 + 40 * counts[:, k] / max(counts.max(), 1), colour)
    if (last := np.flatnonzero(counts.any(1)).max(initial=-1) + 1) < len(counts):
        look: dict[str, Any] = {"facecolor": "none", "edgecolor": "0.75", "hatch": "//", "lw": 0}
        entries["pending or held back"] = lower.axvspan(x[last], x[-1], **look)
    upper.set(ylabel="share of the pulls", ylim=(0, 1), xlim=(x[0], x[-1]))
    upper.yaxis.set_major_formatter(PercentFormatter(1))
    lower.set(ylabel="mean reward", xlim=(x[0], x[-1]))
    if x.dtype.kind == "M":
        lower.xaxis.set_major_formatter(ConciseDateFormatter(lower.xaxis.get_major_locator()))
    else:
        lower.set_xlabel("day" if x.dtype.kind == "f" else "pulls")
    style.legend(upper, entries)
    return ax


def _by_period(problem: Problem, data: Log, segment: Arm | None) -> tuple[np.ndarray, TallyArrays]:
    """The edges of the periods as dates, days or whole pulls; and their tallies by plain arm."""
    roster, rows = problem.roster, Rows.of(counted(problem, data).rows)
    pairs, arms = np.divmod(rows.arms, len(roster.arms))
    rows = rows._replace(arms=arms)
    if segment is not None:
        rows = rows.where(pairs == roster.start(segment) // len(roster.arms))
    codes, starts = rows._replace(sums=np.zeros(len(rows.arms))).periods(problem)
    if len(starts) < 2:
        raise InputError(
            "This picture needs a log of two periods or more. Name its time, or keep its rows in "
            "the order of the pulls."
        )
    firsts = np.arange(0, len(starts), -(-len(starts) // _MOST_POINTS))
    table = merged(by_period(rows, roster.arms, codes, len(starts)), firsts)
    if not np.isfinite(starts[0]):
        return np.r_[0, table.pulls.sum(1).cumsum()].astype(int), table
    edges = np.r_[starts[firsts], starts[-1] + (problem.period or dates.DAY)]
    if dates.is_day_number(edges[0]):
        return edges / dates.DAY, table
    return edges.astype(int).astype("datetime64[s]"), table
