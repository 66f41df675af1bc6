"""Pictures of what the formulas say: means, bands and the lower bound."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from symbandit.analysis.analysis import Analysis, analyze
from symbandit.analysis.product import Product
from symbandit.data.names import Among, Arm
from symbandit.data.records import Data
from symbandit.inference.logs import counted
from symbandit.plot import style
from symbandit.plot.curves import Abscissa
from symbandit.plot.rivals import for_each
from symbandit.problem.between_steps import covered
from symbandit.problem.either import Either
from symbandit.problem.parts import Line
from symbandit.problem.problem import Problem
from symbandit.sets.bands import Bands
from symbandit.sets.confidence import confidence_set

_STRIP = 0.07
_BOUNDS = 900


def analysis_of(subject: Problem | Analysis) -> Analysis:
    """The analysis of a problem, or the one given."""
    return subject if isinstance(subject, Analysis) else analyze(subject)


def means(problem: Problem | Analysis, ax: Axes | None = None) -> Axes | np.ndarray:
    """Each arm's curve over θ, shaded by the best arm: the paper's Figure 4.

    A strip under the curves has C(θ*), the number of competitive arms.

    Args:
        problem: A problem with one parameter, or its analysis.
        ax: The axes to draw on; new ones by default.

    Returns:
        The axes; for rival formulas, an array with one for each rival.

    Examples:
        >>> ax = sb.plot.means(sb.load("three-arm"))
    """
    analysis = analysis_of(problem)
    if isinstance(analysis.problem, Either):
        return for_each(analysis.problem, 1, means, ax)
    axis = Abscissa(analysis.problem, ax := style.axes(ax))
    lines = axis.draw(payoffs=True)
    low, high = ax.get_ylim()
    ax.set_ylim(low - (high - low) * _STRIP / (1 - _STRIP), high)
    competition = analysis.competition
    for line, places in zip(lines.values(), competition.best.T, strict=True):
        axis.shade(competition.region(places), (_STRIP, 1), color=line.get_color(), alpha=0.14)
    counts = competition.competitive.sum(axis=1)
    for count in np.unique(counts):
        grey = 0.92 - 0.72 * (count - 1) / max(counts.max() - 1, 1)
        region = competition.region(counts == count)
        axis.shade(region, (0, _STRIP), color=to_hex((grey,) * 3))
        for start, width in axis.spans(region):
            if width > 0.025 * np.ptp(axis.limits):
                look = {"color": "white" if grey < 0.5 else "black", "ha": "center", "va": "center"}
                ax.text(
                    start + width / 2,
                    _STRIP / 2.2,
                    str(count),
                    look,
                    transform=ax.get_xaxis_transform(),
                )
    ax.set_title("Shade: the best arm. Strip: how many arms are competitive", fontsize="medium")
    style.legend(ax, lines)
    return ax


def bands(
    problem: Problem,
    data: Data,
    sets: Bands = Bands(),
    ax: Axes | None = None,
    *,
    among: Among = None,
    segment: Arm | None = None,
) -> Axes | np.ndarray:
    """Each arm's band, the confidence set and the candidates: the paper's Figure 3.

    With more than 14 arms, each curve is instead drawn bold where it lies within its band.

    Args:
        problem: A problem with one parameter.
        data: A Tally, a data frame, or the path of a log file.
        sets: The kind of bands, which fixes their width.
        ax: The axes to draw on; new ones by default.
        among: The arms that may be candidates; all by default.
        segment: The segment whose candidates to mark, if the problem has segments.

    Returns:
        The axes; for rival formulas, an array with one for each rival.

    Examples:
        >>> data = sb.Tally(counts={"arm2": 9000}, means={"arm2": 3.5})
        >>> ax = sb.plot.bands(sb.load("three-arm"), data)
    """
    if isinstance(problem, Either):
        return for_each(
            problem,
            1,
            lambda rival, ax: bands(rival, data, sets, ax, among=among, segment=segment),
            ax,
        )
    ax = style.axes(ax)
    problem, data = covered(problem, data)
    axis = Abscissa(problem, ax)
    tally = counted(problem, data).adjusted.tally
    exact = sets.exact_bands(problem, tally)
    candidates = confidence_set(problem, tally, sets, among=among, segment=segment).candidates
    lines, is_many = axis.draw(), len(problem.names) > style.MANY
    for name, line in lines.items():
        line.set_linewidth(2.2 if name in candidates and not is_many else 0.5 if is_many else 0.9)
    ends = {problem.names[k]: (float(band.low), float(band.high)) for k, band in exact.items()}
    if is_many:
        for name, (low, high) in ends.items():
            _embolden(ax, lines[name], low, high)
    else:
        for name in ends:
            colour, dashes = lines[name].get_color(), lines[name].get_linestyle()
            ax.axhline(tally.means[name], linewidth=0.6, color=colour, linestyle=dashes)
        ax.set_ylim(ax.get_ylim())
        for name, band_ends in ends.items():
            alpha, colour = min(0.15, 0.6 / len(ends)), lines[name].get_color()
            ax.axhspan(*np.clip(band_ends, *ax.get_ylim()), color=colour, alpha=alpha, lw=0)
    allowed = Product(problem, exact)
    look: dict[str, Any] = {"facecolor": (0, 0, 0, 0.12), "edgecolor": "0.3", "hatch": "//"}
    axis.shade(allowed.regions[0], **look)
    title = "No θ fits every band" if allowed.is_empty else "Hatched: the confidence set"
    title += f", after {tally.t:,} rewards. ✓ marks a candidate"
    if is_many:
        title += f"\n{len(candidates)} candidates. A curve is bold within its arm's band"
    ax.set_title(title, fontsize="medium")
    entries = {f"{'✓' if name in candidates else '✗'} {name}": x for name, x in lines.items()}
    style.legend(ax, ({} if is_many else {"confidence set": Patch(**look, lw=0)}) | entries)
    return ax


def _embolden(ax: Axes, line: Line2D, low: float, high: float) -> None:
    """Draw the part of a curve between two heights again, in bold."""
    x, y = map(np.asarray, line.get_data())
    (bold,) = ax.plot(x, np.where((low <= y) & (y <= high), y, np.nan))
    bold.update_from(line)
    bold.set(linewidth=2, markersize=7, label="_bold")


def lower_bound(
    problem: Problem | Analysis, ax: Axes | None = None, dispersion: float | None = None
) -> Axes:
    """The Graves–Lai constant over Θ, beside the Lai–Robbins constant that ignores the formulas.

    Args:
        problem: A problem with one parameter, or its analysis.
        ax: The axes to draw on; new ones by default.
        dispersion: The true one, where the problem leaves it open.

    Returns:
        The axes.

    Examples:
        >>> ax = sb.plot.lower_bound(sb.load("three-arm"))
    """
    analysis, ax = analysis_of(problem), style.axes(ax)
    axis = Abscissa(analysis.problem, ax)
    if is_line := isinstance(axis.part, Line):
        cells = [cell for cell in analysis.competition.cells if not cell.is_point]
        widths = np.array([np.ptp(axis.grid(cell, 2)) for cell in cells])
        # A point costs an exact bound, whose time grows with the arms.
        points = np.clip(_BOUNDS / len(analysis.problem.names), 20, 120)
        counts = np.ceil(points * (widths / widths.sum() + 1 / len(cells)) / 2).astype(int)
        inner = [axis.grid(cell, 2 * n + 1)[1::2] for cell, n in zip(cells, counts, strict=True)]
        x = np.concatenate([np.r_[in_cell, np.nan] for in_cell in inner])
        thetas: list[Any] = x.tolist()
    else:
        rows = np.unique(np.linspace(0, len(axis.x) - 1, 200).astype(int))
        x, thetas = axis.x[rows], [axis.part.shown(row)[0] for row in rows]
    y = np.full((2, len(x)), np.nan)
    for i in np.flatnonzero(np.isfinite(x)).tolist():
        bound = analysis.at(thetas[i]).lower_bound(dispersion)
        y[:, i] = float(bound), np.nan if bound.lai_robbins is None else float(bound.lai_robbins)
    lines = {}
    for i, name in enumerate(("with the formulas (Graves–Lai)", "without (Lai–Robbins)")):
        dashes = "o" * bool(counts.min() < 4) + ("-", "--")[i] if is_line else style.marker(i)
        (lines[name],) = ax.plot(x, y[i], dashes, color=style.COLOURS[i], ms=3, clip_on=False)
    ax.set_yscale("symlog", linthresh=1)
    ax.set(ylabel="least regret / log T", ylim=(0, None))
    style.legend(ax, lines)
    return ax
