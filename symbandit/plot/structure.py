"""Pictures of what the formulas say: means, bands and the lower bound."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.patches import Patch

from symbandit.data.names import Arm
from symbandit.data.records import Data
from symbandit.evidence.bands import Bands
from symbandit.evidence.confidence import confidence_set
from symbandit.exact.analysis import Analysis, analyze
from symbandit.exact.product import Product
from symbandit.plot import style
from symbandit.plot.curves import Abscissa
from symbandit.plot.rivals import for_each
from symbandit.problem.either import Either
from symbandit.problem.parts import Line
from symbandit.problem.problem import Problem
from symbandit.timing.logs import counted

_STRIP = 0.07


def analysis_of(subject: Problem | Analysis) -> Analysis:
    """The analysis of a problem, or the one given."""
    return subject if isinstance(subject, Analysis) else analyze(subject)


def means(problem: Problem | Analysis, ax: Axes | None = None) -> Axes | np.ndarray:
    """The paper's Figure 4: the curves, shaded by the best arm, over a strip of C(θ*).

    Args:
        problem: A problem with one parameter, or its analysis.
        ax: The axes to draw on; new ones by default.

    Example:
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
    for k, places in enumerate(competition.best.T):
        axis.shade(
            competition.region(places), (_STRIP, 1), color=style.line(k)["color"], alpha=0.14
        )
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
    ax.set_title("Shade: the best arm. Strip: C(θ*), the competitive arms", fontsize="medium")
    style.legend(ax, lines)
    return ax


def bands(
    problem: Problem,
    data: Data,
    sets: Bands = Bands(),
    ax: Axes | None = None,
    *,
    segment: Arm | None = None,
) -> Axes | np.ndarray:
    """The paper's Figure 3: each arm's band, the confidence set, and the candidates.

    Args:
        problem: A problem with one parameter.
        data: A Tally, a data frame, or the path of a log file.
        sets: The bands.
        ax: The axes to draw on; new ones by default.
        segment: The one whose candidates to mark, if the problem has segments.

    Example:
        >>> data = sb.Tally(counts={"arm2": 9000}, means={"arm2": 3.5})
        >>> ax = sb.plot.bands(sb.load("three-arm"), data)
    """
    if isinstance(problem, Either):
        return for_each(
            problem, 1, lambda rival, ax: bands(rival, data, sets, ax, segment=segment), ax
        )
    ax = style.axes(ax)
    axis = Abscissa(problem, ax)
    tally = counted(problem, data).records.tally
    exact, candidates = (
        sets.exact_bands(problem, tally),
        confidence_set(problem, tally, sets, segment=segment).candidates,
    )
    lines: dict[str, Any] = {}
    for name, line in axis.draw().items():
        line.set_linewidth(2.2 if name in candidates else 0.9)
        lines[f"{'✓' if name in candidates else '✗'} {name}"] = line
    for k in exact:
        ax.axhline(tally.means[problem.names[k]], linewidth=0.6, **style.line(k))
    ax.set_ylim(ax.get_ylim())
    for k, band in exact.items():
        alpha = min(0.15, 0.6 / len(exact))
        ax.axhspan(
            *np.clip([float(band.low), float(band.high)], *ax.get_ylim()),
            color=style.line(k)["color"],
            alpha=alpha,
            lw=0,
        )
    allowed = Product(problem, exact)
    look: dict[str, Any] = {"facecolor": (0, 0, 0, 0.12), "edgecolor": "0.3", "hatch": "//"}
    axis.shade(allowed.regions[0], **look)
    title = "No θ fits every band" if allowed.is_empty else "Hatched: the confidence set"
    ax.set_title(f"{title}, after {tally.t:,} rewards. ✓ marks a candidate", fontsize="medium")
    style.legend(ax, {"confidence set": Patch(**look, linewidth=0)} | lines)
    return ax


def lower_bound(
    problem: Problem | Analysis, ax: Axes | None = None, dispersion: float | None = None
) -> Axes:
    """The Graves–Lai constant over Θ, beside the Lai–Robbins constant that ignores the formulas.

    Args:
        problem: A problem with one parameter, or its analysis.
        ax: The axes to draw on; new ones by default.
        dispersion: The true one, where the problem leaves it open.

    Example:
        >>> ax = sb.plot.lower_bound(sb.load("three-arm"))
    """
    analysis, ax = analysis_of(problem), style.axes(ax)
    axis = Abscissa(analysis.problem, ax)
    if is_line := isinstance(axis.part, Line):
        cells = [cell for cell in analysis.competition.cells if not cell.is_point]
        inner = [axis.grid(cell, 2 * max(120 // len(cells), 2) + 1)[1::2] for cell in cells]
        x = np.concatenate([np.r_[points, np.nan] for points in inner])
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
        dashes = ("-", "--")[i] if is_line else style.marker(i)
        (lines[name],) = ax.plot(x, y[i], dashes, color=style.COLOURS[i], clip_on=False)
    ax.set_yscale("symlog", linthresh=1)
    ax.set(ylabel="least regret / log T", ylim=(0, None))
    style.legend(ax, lines)
    return ax
