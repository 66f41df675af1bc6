"""The Graves–Lai constant as a piecewise formula in one parameter θ*.

On a cell of θ*, the confusing θ are a few points that move with it, and stretches on which the best
arm's mean is flat. The linear program over the points and the stretches' ends is solved at one θ*.
Its basis gives a formula, and signs prove on which cells around that θ* the basis stays optimal,
and the inside of each stretch adds nothing. The rest of the cell is then treated alike.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import sympy as sp
from scipy.optimize import linprog

from symbandit.analysis.atlas import Atlas, Chart
from symbandit.analysis.gaps import Gaps
from symbandit.analysis.lower_bound import LowerBound
from symbandit.analysis.piecewise import Pieces, cut_at_levels
from symbandit.calculus.balls import Sign, precise
from symbandit.calculus.cells import Cell, intersect, stretches
from symbandit.calculus.core import TooComplex, Undecided, Undefined, X, to_core
from symbandit.calculus.curve import Arc, Blur
from symbandit.calculus.inversion import invert
from symbandit.calculus.real import Real
from symbandit.calculus.signs import signs
from symbandit.calculus.work import budget
from symbandit.problem.problem import Problem

_MOST_BASES, _MOST_ARMS, _MOST_TERMS = 8, 4, 600
_LEVEL = sp.Dummy("level", real=True)

Row = tuple[sp.Expr, ...]
"""Each arm's mean at a confusing θ, as a formula in θ*."""


class NoFormula(Exception):
    """None is found on this cell."""


class LinearProgram(NamedTuple):
    """Formulas in θ*. Each of the `rows` of KL must get a weight of 1, at the least cost.

    The `floors` are, arm by arm, the least KL on a stretch, while all `sides` are positive.
    """

    costs: Row
    rows: list[Row]
    floors: list[Row]
    sides: list[sp.Expr]


class Parametric:
    """Of a problem with one continuous parameter. A `dispersion` replaces the problem's."""

    def __init__(self, problem: Problem, atlas: Atlas, dispersion: float | None) -> None:
        self._problem, self._charts, self._given = problem, atlas.charts, dispersion
        self._dispersions = problem.noise.assumed(dispersion, "A lower bound")

    def pieces(self) -> Pieces:
        """The constant on each cell."""
        found = Pieces()
        for chart in self._charts:
            rivals = [own for own in self._charts if own.best.isdisjoint(chart.best)]
            j = min(chart.best)
            if isinstance(chart.means[j], Blur):
                found.append((chart.cell, None))
                continue
            levels = [end for own in rivals for end in own.means[j].image(own.cell)]
            for cell in cut_at_levels(chart.means[j].on(chart.cell), levels):
                found += self._solved(cell, chart, rivals, _MOST_BASES)
        return found

    def _at_point(self, x: Real, chart: Chart, rivals: Sequence[Chart]) -> sp.Expr | None:
        j = min(chart.best)
        if not any(own.means[j].image(own.cell).holds(chart.means[j].at(x)) for own in rivals):
            return sp.S.Zero
        if not x.exact:
            return None
        bound = LowerBound(Gaps(self._problem, [x.expr], self._given))
        return bound.constant if bound.exact else None

    def _solved(self, cell: Cell, chart: Chart, rivals: Sequence[Chart], tries: int) -> Pieces:
        try:
            if cell.is_point:
                return [(cell, self._at_point(cell.low, chart, rivals))]
            x = cell.sample()
            formula, conditions = _basis(self._program(x, chart, rivals), x)
            valid = cell
            for condition in conditions:
                valid = _around(x, condition, valid)
        except (NoFormula, TooComplex, Undecided, Undefined):
            return [(cell, None)]
        found = Pieces()
        for own in cell.cut(valid):
            is_done = own.holds(x) or tries <= 1
            found += (
                [(own, formula if own.holds(x) else None)]
                if is_done
                else self._solved(own, chart, rivals, tries // 2)
            )
        return found

    def _row(self, chart: Chart, others: Sequence[sp.Expr]) -> Row:
        """Each arm's KL from its mean at θ* to another."""
        family = self._problem.noise.family
        triples = zip(chart.means, others, self._dispersions, strict=True)
        return tuple(
            sp.S.Zero if k in chart.best else family.exact_divergence(own.expr, other) / phi
            for k, (own, other, phi) in enumerate(triples)
        )

    def _program(self, x: Real, chart: Chart, rivals: Sequence[Chart]) -> LinearProgram:
        j = min(chart.best)
        level, top = chart.means[j].at(x), chart.payoffs[j].expr
        costs = tuple(
            sp.S.Zero if k in chart.best else top - own.expr for k, own in enumerate(chart.payoffs)
        )
        found = LinearProgram(costs, [], [], [])
        for rival in (own for own in rivals if own.means[j].image(own.cell).holds(level)):
            arc = rival.means[j].on(rival.cell)
            is_twin = all(
                (chart.means[k].expr, rival.means[k].expr) == (chart.means[j].expr, arc.expr)
                for k in chart.best
            )
            if not is_twin or any(isinstance(own, Blur) for own in rival.means):
                raise NoFormula
            if arc.direction or rival.cell.is_point:
                place = _inverse(arc, chart.means[j], x)
                rows = [self._row(chart, [own.expr.xreplace({X: place}) for own in rival.means])]
            else:
                ends = [[_closed(own.at(end)) for own in rival.means] for end in rival.cell]
                rows = [self._row(chart, own) for own in ends if all(y.is_finite for y in own)]
                nearest = [*_nearest(chart, zip(*ends, strict=True), x, found.sides)]
                found.floors.append(self._row(chart, nearest))
            found.rows.extend(row for row in rows if not any(y.has(sp.oo) for y in row))
        return found


def _closed(x: Real) -> sp.Expr:
    if not x.exact:
        raise NoFormula
    return x.expr


def _inverse(arc: Arc, own: Arc, x: Real) -> sp.Expr:
    """The θ on an arc at which the best arm has the mean that it has at θ*."""
    near = arc.solve(own.at(x)) if arc.direction else arc.cell.low
    if not (own.direction and arc.direction):
        return _closed(near)
    with precise():
        found = invert(arc.expr, _LEVEL, near.ball)
    if found is None or found.has(sp.erfinv):
        raise NoFormula
    found = found.xreplace({_LEVEL: own.expr})
    if not x.image(to_core(found)).same(near):
        raise NoFormula
    return found


def _nearest(
    chart: Chart, ends: Iterator[tuple[sp.Expr, ...]], x: Real, sides: list[sp.Expr]
) -> Iterator[sp.Expr]:
    """By arm, the mean on a stretch nearest to its own. Adds what keeps it so to `sides`."""
    for own, pair in zip(chart.means, ends, strict=True):
        low, high = sorted(pair, key=float)
        if low == high:
            yield low
        elif Real.of(low) < own.at(x) < Real.of(high):
            sides += [
                y
                for y in (own.expr - low, high - own.expr)
                if y.is_finite is not False and not y.has(sp.oo, -sp.oo)
            ]
            yield own.expr
        else:
            is_below = own.at(x) < Real.of(high)
            sides.append(low - own.expr if is_below else own.expr - high)
            yield low if is_below else high


def _basis(program: LinearProgram, x: Real) -> tuple[sp.Expr, list[sp.Expr]]:
    """The least cost at x as a formula, and those that must not be negative for it to hold."""
    costs, rows = program.costs, [*dict.fromkeys(program.rows)]
    floors = [row for row in dict.fromkeys(program.floors) if not any(y.has(sp.oo) for y in row)]
    if not rows and floors:
        raise NoFormula
    if not rows:
        return sp.S.Zero, program.sides
    table = np.array([[float(x.image(to_core(y))) for y in row] for row in (costs, *rows)])
    arms = np.flatnonzero(table[0] > 0)
    scaled = table[1:, arms] / table[0, arms]
    if not scaled.any(1).all():  # no pull tells that θ from θ*, so the bound is infinite
        raise NoFormula
    found = linprog(
        np.ones(len(arms)), -scaled / scaled.max(), -np.ones(len(rows)), method="highs-ds"
    )
    if not found.success:
        raise NoFormula
    used, binding = (
        arms[found.x > 1e-9 * found.x.max()],
        np.flatnonzero(found.ineqlin.marginals < -1e-9 * found.fun),
    )
    if len(used) != len(binding) or len(used) > _MOST_ARMS:
        raise NoFormula
    matrix = sp.Matrix([[rows[i][k] for k in used] for i in binding])
    inverse = (
        matrix.adjugate("berkowitz") / matrix.det("berkowitz")
        if len(used) > 1
        else matrix.applyfunc(lambda y: 1 / y)
    )
    rates, prices = inverse * sp.ones(len(used), 1), sp.Matrix([[costs[k] for k in used]]) * inverse
    conditions = [*program.sides, *([*rates, *prices] if len(used) > 1 else ())]
    for row in dict.fromkeys([*rows, *floors]):
        if not any(all(row[k] == rows[i][k] for k in used) for i in binding):
            conditions.append(sum(row[k] * rate for k, rate in zip(used, rates, strict=True)) - 1)
    for k in {*arms} - {*used}:
        if any(rows[i][k] != 0 for i in binding):
            conditions.append(
                costs[k] - sum(rows[i][k] * y for i, y in zip(binding, prices, strict=True))
            )
    return _tidied(sp.Add(*prices)), conditions


def _tidied(expr: sp.Expr) -> sp.Expr:
    """A rational function in lowest terms, which also shows where one is 0 throughout."""
    expr = sp.S(expr)
    if sp.count_ops(expr) > _MOST_TERMS:
        raise NoFormula
    is_rational = expr.is_rational_function(X) and not expr.has(sp.exp, sp.log, sp.ComplexRootOf)
    return sp.factor(expr) if is_rational else expr


def _around(x: Real, condition: sp.Expr, cell: Cell) -> Cell:
    """The part of the cell around x on which the formula is not negative."""
    with precise(), budget():
        found = signs(to_core(_tidied(condition)), cell)
    kept = [own for own, sign in found if sign in (Sign.POSITIVE, Sign.ZERO)]
    for own in stretches(intersect(kept, [cell])):
        if own.low < x < own.high:
            return Cell(own.low, own.high)
    raise NoFormula
