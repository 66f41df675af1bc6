"""An experiment over time."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.ticker import PercentFormatter

from symbandit.data.log import Log
from symbandit.data.names import Arm
from symbandit.inference.logs import counted, over_time
from symbandit.plot import style
from symbandit.problem.between_steps import covered
from symbandit.problem.problem import Problem

_FAINT = 0.1
"""A mean is left out if it rests on less than this share of an even allocation."""


def timeline(
    problem: Problem,
    data: Log,
    ax: Sequence[Axes] | np.ndarray | None = None,
    *,
    segment: Arm | None = None,
) -> Sequence[Axes] | np.ndarray:
    """Each arm's share of the pulls, and its mean reward, by period.

    Periods whose results are held back are hatched. A dot's area follows its count. Of many
    arms, only the six with the most pulls have a colour and a mean.

    Args:
        problem: The problem.
        data: A data frame or the path of a log, with a time or in the order of the pulls.
        ax: A pair of axes; new ones by default.
        segment: One segment to show; by default all are pooled.

    Returns:
        The pair of axes: the shares and the means.

    Examples:
        >>> log = pd.DataFrame({"arm": ["arm1", "arm2", "arm3"] * 30, "reward": [2, 3.5, 3] * 30})
        >>> shares, means = sb.plot.timeline(sb.load("three-arm"), log)
    """
    problem, data = covered(problem, data)
    x, table = over_time(problem, counted(problem, data).rows, segment)
    if ax is None:
        ax = plt.subplots(2, figsize=(9, 6.5), sharex=True, layout="constrained")[1]
    (upper, lower), names = ax, problem.cells.arms
    pulls, counts = np.asarray(table.pulls), np.asarray(table.counts)
    tops = (pulls / np.maximum(pulls.sum(1, keepdims=True), 1)).cumsum(1)
    is_shown = counts > _FAINT * counts.mean(1, keepdims=True)
    means, middles = np.where(is_shown, table.means, np.nan), x[:-1] + np.diff(x) / 2
    entries: dict[str, Any] = {}
    is_many, ranks = len(names) > style.MANY, (-pulls.sum(0)).argsort().argsort()
    leading = [k for k in range(len(names)) if ranks[k] < len(style.COLOURS) - 1 or not is_many]
    for k, name in enumerate(names):
        floor = tops[:, k - 1] if k else 0
        colour = style.fill(leading.index(k)) if k in leading else ("0.88", "0.8")[k % 2]
        band = upper.stairs(tops[:, k], x, baseline=floor, fill=True, color=colour)
        if k not in leading:
            others = {f"{len(names) - len(leading)} other arms, in their order": band}
            continue
        entries[name] = band
        lower.plot(middles, means[:, k], color=colour, lw=1)
        lower.scatter(middles, means[:, k], 2 + 40 * counts[:, k] / max(counts.max(), 1), colour)
    entries |= others if is_many else {}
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
