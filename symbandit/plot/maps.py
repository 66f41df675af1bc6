"""The best arm and C(θ*) over two parameters, sampled on a grid."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.patches import Patch
from scipy import ndimage

from symbandit.calculus.arrays import NUMPY
from symbandit.calculus.stack import Stack
from symbandit.errors import InputError
from symbandit.exact.analysis import Analysis
from symbandit.plot import style
from symbandit.plot.rivals import for_each
from symbandit.plot.structure import analysis_of
from symbandit.problem.domain import Domain, Values
from symbandit.problem.either import Either
from symbandit.problem.problem import Problem

_GRID = 301


def _samples(domain: Domain) -> np.ndarray:
    if isinstance(domain, Values):
        return domain.starts[np.unique(np.linspace(0, len(domain.starts) - 1, _GRID).astype(int))]
    finite = [x for x in (*domain.starts, *domain.ends) if np.isfinite(x)] or [0.0]
    low, high = max(domain.starts[0], min(finite) - 5), min(domain.ends[-1], max(finite) + 5)
    return np.asarray(low + (high - low) * (np.arange(_GRID) + 0.5) / _GRID)


def sampled_map(problem: Problem) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """Each parameter's samples, and at each pair of them the best arm and C(θ*); NaN outside Θ."""
    axes = [_samples(domain) for domain in problem.domains]
    inside = [
        ((d.starts <= x[:, None]) & (x[:, None] <= d.ends)).any(1)
        for d, x in zip(problem.domains, axes, strict=True)
    ]
    is_in = np.outer(inside[1], inside[0])
    with np.errstate(all="ignore"):
        means, payoffs = np.split(
            Stack(problem.means + problem.payoffs, problem.symbols)(NUMPY, np.meshgrid(*axes)), 2
        )
    best, counts = payoffs.argmax(0), np.zeros(is_in.shape)
    across, up = (not isinstance(domain, Values) for domain in problem.domains)
    neighbours = np.outer([up, True, up], [across, True, across])
    for wins in (payoffs >= payoffs.max(0)) & is_in:
        # On a connected patch where this arm wins, another arm's means fill an interval.
        patches, count = ndimage.label(wins, neighbours)
        for j in np.unique(best) if count else ():
            low, high = (
                np.asarray(pick(means[j], patches, np.arange(1, count + 1)))
                for pick in (ndimage.minimum, ndimage.maximum)
            )
            own = means[j][best == j]
            counts[best == j] += np.searchsorted(np.sort(low), own, "right") > np.searchsorted(
                np.sort(high), own
            )
    return axes, np.where(is_in, best, np.nan), np.where(is_in, counts, np.nan)


def regions(
    problem: Problem | Analysis, ax: Sequence[Axes] | np.ndarray | None = None
) -> Sequence[Axes] | np.ndarray:
    """The best arm, and C(θ*), over two parameters. Takes and returns a pair of axes.

    Args:
        problem: A problem with two parameters, or its analysis.
        ax: A pair of axes; new ones by default.

    Example:
        >>> best, counts = sb.plot.regions(sb.load("linear"))
    """
    problem = analysis_of(problem).problem
    if isinstance(problem, Either):
        return for_each(problem, 2, regions, ax)
    if len(problem.symbols) != 2:
        raise InputError(
            "This picture needs a problem with two parameters. For one, use plot.means."
        )
    ax = plt.subplots(1, 2, figsize=(11.5, 4.4), layout="constrained")[1] if ax is None else ax
    (x, y), best, counts = sampled_map(problem)
    winners = np.unique(best[np.isfinite(best)]).astype(int)
    colours = [style.fill(i) for i in range(len(winners))]
    ranks = np.where(np.isfinite(best), np.searchsorted(winners, best), np.nan)
    ax[0].pcolormesh(x, y, ranks, cmap=ListedColormap(colours), vmin=-0.5, vmax=len(winners) - 0.5)
    style.legend(
        ax[0], {problem.names[k]: Patch(color=c) for k, c in zip(winners, colours, strict=True)}
    )
    levels = np.arange(1, int(np.nanmax(counts)) + 1)
    mesh = ax[1].pcolormesh(
        x, y, counts, cmap="cividis", norm=BoundaryNorm(np.r_[0, levels] + 0.5, 256)
    )
    ax[1].figure.colorbar(mesh, ax=ax[1], ticks=levels, label="competitive arms")
    for panel, title in zip(ax, ("Best arm", "C(θ*)"), strict=True):
        panel.set(xlabel=style.text(problem.symbols[0]), ylabel=style.text(problem.symbols[1]))
        panel.set_title(f"{title}, sampled on a grid", fontsize="medium")
    return ax
