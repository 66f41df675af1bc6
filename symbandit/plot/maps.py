"""The best arm and C(θ*) over two parameters."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.patches import Patch

from symbandit.analysis.analysis import Analysis
from symbandit.analysis.enclosure import Encloser
from symbandit.calculus.arrays import NUMPY
from symbandit.errors import InputError
from symbandit.plot import style
from symbandit.plot.rivals import for_each
from symbandit.plot.structure import analysis_of
from symbandit.problem.domain import Domain, Values
from symbandit.problem.either import Either
from symbandit.problem.problem import Problem

_HALVINGS, _MOST_BOXES = 20, 60_000


def _view(domain: Domain) -> tuple[float, float, float]:
    """The ends of an axis, and the half width at which a single value is drawn."""
    if isinstance(domain, Values):
        return (
            domain.starts[0],
            domain.ends[-1],
            np.diff(domain.starts).min(initial=np.ptp(domain.starts) or 1) / 2,
        )
    finite = [x for x in (*domain.starts, *domain.ends) if np.isfinite(x)] or [0.0]
    return max(domain.starts[0], min(finite) - 5), min(domain.ends[-1], max(finite) + 5), 0


def tiles(analysis: Analysis) -> np.ndarray:
    """Boxes of Θ as columns: the two corners, the best arm and C(θ*).

    A box is halved until bounds show that it lies in one region, or it is a thousandth of each
    side. It then counts as its centre does.
    """
    problem, levels = analysis.problem, analysis.levels
    whole = problem.part(range(2), range(len(problem.names)))
    enclose, settled = Encloser(whole), []
    low, high = np.array([_view(domain)[:2] for domain in problem.domains]).T[..., None]
    for step in range(_HALVINGS + 1):
        with np.errstate(all="ignore"):
            boxes = enclose(NUMPY, low, high)
            is_settled = np.asarray(boxes.possible.sum(0) == 1)
            is_settled &= (
                whole.constraint.on_boxes(NUMPY, low, high)[0] if whole.constraint else True
            )
        is_best = boxes.payoffs == boxes.payoffs.max(0)
        competitive = np.zeros(boxes.means.shape, bool)
        is_best &= (is_best.cumsum(0) == 1) | (low == high).all(0)  # a tie has no area
        for j in levels.winners:
            competitive |= is_best[j] & levels.count_range(j, *[np.asarray(boxes.means[j])] * 2)[0]
            surely, perhaps = levels.count_range(
                j, *map(np.asarray, (boxes.mean_low[j], boxes.mean_high[j]))
            )
            is_settled &= ~is_best[j] | (surely == perhaps).all(0)
        is_settled |= (low == high).all(0) | (step == _HALVINGS) | (len(is_settled) > _MOST_BOXES)
        columns = np.vstack([low, high, is_best.argmax(0), competitive.sum(0)])
        settled.append(columns[:, is_settled & ~np.isnan(boxes.means).any(0)])
        is_open = ~is_settled & boxes.possible.any(0)
        if not is_open.any():
            break
        low, high = low[:, is_open], high[:, is_open]
        axis = np.where(low[step % 2] < high[step % 2], step % 2, 1 - step % 2)
        low, high = map(np.asarray, enclose.axes.split(np, low, high, axis))
    return np.hstack(settled)


def regions(
    problem: Problem | Analysis, ax: Sequence[Axes] | np.ndarray | None = None
) -> Sequence[Axes] | np.ndarray:
    """The analysis's regions of the best arm, and of C(θ*), over two parameters.

    C(θ*) is the number of competitive arms. What the constraints rule out stays white.

    Args:
        problem: A problem with two parameters, or its analysis.
        ax: A pair of axes; new ones by default.

    Returns:
        The pair of axes; for rival formulas, a row of them for each rival.

    Examples:
        >>> best, counts = sb.plot.regions(sb.load("linear"))
    """
    analysis = analysis_of(problem)
    if isinstance(problem := analysis.problem, Either):
        return for_each(problem, 2, regions, ax)
    if len(problem.symbols) != 2:
        raise InputError(
            "This picture needs a problem with two parameters. For one, use plot.means."
        )
    ax = plt.subplots(1, 2, figsize=(11.5, 4.4), layout="constrained")[1] if ax is None else ax
    *corners, best, counts = tiles(analysis)
    (left, right, wide), (bottom, top, tall) = map(_view, problem.domains)
    x0, y0, x1, y1 = corners + np.array([[-wide], [-tall], [wide], [tall]])
    outlines: Any = np.transpose([[x0, x1, x1, x0], [y0, y0, y1, y1]])
    winners, levels = np.unique(best).astype(int), np.arange(1, int(counts.max()) + 1)
    colours = [style.fill(i, len(winners)) for i in range(len(winners))]
    ranks = np.searchsorted(winners, best)
    first = PolyCollection(
        outlines, array=ranks, cmap=ListedColormap(colours), clim=(-0.5, len(winners) - 0.5)
    )
    second = PolyCollection(
        outlines, array=counts, cmap="cividis", norm=BoundaryNorm(np.r_[0, levels] + 0.5, 256)
    )
    for panel, boxes, title in zip(ax, (first, second), ("Best arm", "C(θ*)"), strict=True):
        boxes.set(linewidth=0, antialiased=False, rasterized=True)
        panel.add_collection(boxes)
        panel.set(xlabel=style.text(problem.symbols[0]), ylabel=style.text(problem.symbols[1]))
        panel.set(xlim=(left - wide, right + wide), ylim=(bottom - tall, top + tall))
        panel.set_title(title, fontsize="medium")
    style.legend(
        ax[0], {problem.names[k]: Patch(color=c) for k, c in zip(winners, colours, strict=True)}
    )
    ticks = levels[:: -(-len(levels) // 12)]
    ax[1].figure.colorbar(second, ax=ax[1], ticks=ticks, label="competitive arms")
    return ax
