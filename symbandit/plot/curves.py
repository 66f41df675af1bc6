"""The arms' means along one parameter, which several pictures draw on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from symbandit.analysis.atlas import atlas
from symbandit.analysis.line_region import LineRegion
from symbandit.analysis.region import Region
from symbandit.analysis.table_region import TableRegion
from symbandit.calculus.arrays import NUMPY
from symbandit.calculus.cells import Cell, stretches
from symbandit.calculus.core import X
from symbandit.calculus.stack import Stack
from symbandit.errors import InputError
from symbandit.plot import style
from symbandit.problem.parts import Line, Rivals, Table
from symbandit.problem.problem import Problem, checked


class Abscissa:
    """The one parameter of a problem as a horizontal axis. A table's rows stand in their order."""

    def __init__(self, problem: Problem, ax: Axes) -> None:
        part = checked(problem).parts[0]
        if isinstance(part, Rivals):
            raise InputError("This picture needs one formula. Draw one of problem.rivals.")
        if len(problem.symbols) > 1 or not isinstance(part, Line | Table):
            raise InputError(
                "This picture needs a problem with one parameter. For two, use plot.regions."
            )
        self.problem, self.part, self.ax = problem, part, ax
        if isinstance(part, Line):
            marks = [
                float(x) for chart in atlas(part).charts for x in chart.cell if x.is_finite
            ] or [0.0]
            room = max(marks[-1] - marks[0], 4.0) / 2
            low, high = part.domains[0].starts[0], part.domains[0].ends[-1]
            self.limits = (marks[0] - room * np.isinf(low), marks[-1] + room * np.isinf(high))
        else:
            self.x = part.points[:, 0]
            self._half = np.diff(np.sort(self.x)).min(initial=np.ptp(self.x) or 1) / 2
            self.limits = (self.x.min() - self._half, self.x.max() + self._half)
            if (labels := part.axes[0].labels) and len(labels) <= 30:
                ax.set_xticks(self.x, map(style.text, labels), rotation=45, ha="right")
        ax.set(xlabel=style.text(problem.symbols[0]), xlim=self.limits)

    def grid(self, cell: Cell, count: int) -> np.ndarray:
        """Points inside the visible part of a cell."""
        low, high = np.clip([*map(float, cell)], *self.limits)
        return np.asarray(low + (high - low) * np.linspace(1e-9, 1 - 1e-9, count))

    def draw(self, *, payoffs: bool = False) -> dict[str, Any]:
        """Draw every arm's mean or utility, and return the lines by name."""
        lines = {}
        for k, name in enumerate(self.problem.names):
            look = style.line(k, len(self.problem.names))
            if isinstance(self.part, Table):
                x, y = self.x, (self.part.payoff_table if payoffs else self.part.mean_table)[:, k]
                look |= {"linestyle": "none", "marker": style.marker(k), "markersize": 4}
            else:
                pieces = []
                for arc in (self.part.payoff_curves if payoffs else self.part.mean_curves)[k].arcs:
                    if not arc.cell.is_point:
                        x = np.r_[self.grid(arc.cell, 150), np.nan]
                        with np.errstate(all="ignore"):
                            pieces.append([x, Stack([arc.expr], [X])(NUMPY, [x])[0]])
                x, y = np.hstack(pieces)
            (lines[name],) = self.ax.plot(x, y, label=style.text(name), **look)
        self.ax.set_ylabel("utility" if payoffs and not self.problem.is_plain else "mean reward")
        return lines

    def spans(self, region: Region) -> Sequence[tuple[float, float]]:
        """The start and width of each visible stretch of a region. A point has no width."""
        if isinstance(region, TableRegion):
            return [(x - self._half, 2 * self._half) for x in self.x[region.rows]]
        assert isinstance(region, LineRegion)
        ends = [
            np.clip([float(s.low), float(s.high)], *self.limits) for s in stretches(region.cells)
        ]
        return [(low, high - low) for low, high in ends]

    def shade(self, region: Region, heights: tuple[float, float] = (0, 1), **look: Any) -> None:
        """Shade a region between two shares of the height. A point is a thin line."""
        spans = self.spans(region)
        widths = [0 if width else 1.5 for _, width in spans]
        self.ax.broken_barh(
            spans, heights, transform=self.ax.get_xaxis_transform(), linewidths=widths, **look
        )
