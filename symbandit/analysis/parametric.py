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
    """No formula for the constant is found on this cell."""


class LinearProgram(NamedTuple):
    """A program in θ*: each of the `rows` of KL must get a weight of 1, at the least cost.

    The `floors` are, arm by arm, the least KL on a stretch, while all `sides` are positive.
    """

    costs: Row
    rows: list[Row]
    floors: list[Row]
    sides: list[sp.Expr]


class Parametric:
    """The constant of a problem with one continuous parameter.

    A `dispersion` replaces the problem's. For a chart of θ*, the `alternatives` are the charts on
    which none of its best arms is best.
    """

    def __init__(self, problem: Problem, atlas: Atlas, dispersion: float | None) -> None:
        self._problem, self._charts, self._given = problem, atlas.charts, dispersion
        self._dispersions = problem.noise.assumed(dispersion, "A lower bound")

    def pieces(self) -> Pieces:
        """The constant on each cell."""
        pieces = Pieces()
        for chart in self._charts:
            alternatives = [other for other in self._charts if other.best.isdisjoint(chart.best)]
            j = min(chart.best)
            if isinstance(chart.means[j], Blur):
                pieces.append((chart.cell, None))
                continue
            levels = [end for other in alternatives for end in other.means[j].image(other.cell)]
            for cell in cut_at_levels(chart.means[j].on(chart.cell), levels):
                pieces += self._solved(cell, chart, alternatives, _MOST_BASES)
        return pieces

    def _at_point(self, x: Real, chart: Chart, alternatives: Sequence[Chart]) -> sp.Expr | None:
        j = min(chart.best)
        if not any(
            other.means[j].image(other.cell).holds(chart.means[j].at(x)) for other in alternatives
        ):
            return sp.S.Zero
        if not x.exact:
            return None
        bound = LowerBound(Gaps(self._problem, [x.expr], self._given))
        return bound.constant if bound.exact else None

    def _solved(
        self, cell: Cell, chart: Chart, alternatives: Sequence[Chart], tries: int
    ) -> Pieces:
        try:
            if cell.is_point:
                return [(cell, self._at_point(cell.low, chart, alternatives))]
            x = cell.sample()
            formula, conditions = _basis(self._program(x, chart, alternatives), x)
            valid = cell
            for condition in conditions:
                valid = _around(x, condition, valid)
        except (NoFormula, TooComplex, Undecided, Undefined):
            return [(cell, None)]
        pieces = Pieces()
        for part in cell.cut(valid):
            if part.holds(x):
                pieces.append((part, formula))
            elif tries <= 1:
                pieces.append((part, None))
            else:
                pieces += self._solved(part, chart, alternatives, tries // 2)
        return pieces

    def _row(self, chart: Chart, others: Sequence[sp.Expr]) -> Row:
        """Each arm's KL from its mean at θ* to another."""
        family = self._problem.noise.family
        triples = zip(chart.means, others, self._dispersions, strict=True)
        return tuple(
            sp.S.Zero if k in chart.best else family.exact_divergence(mean.expr, other) / phi
            for k, (mean, other, phi) in enumerate(triples)
        )

    def _program(self, x: Real, chart: Chart, alternatives: Sequence[Chart]) -> LinearProgram:
        j = min(chart.best)
        level, top = chart.means[j].at(x), chart.payoffs[j].expr
        costs = tuple(
            sp.S.Zero if k in chart.best else top - payoff.expr
            for k, payoff in enumerate(chart.payoffs)
        )
        program = LinearProgram(costs, [], [], [])
        for alternative in (
            other for other in alternatives if other.means[j].image(other.cell).holds(level)
        ):
            arc = alternative.means[j].on(alternative.cell)
            is_twin = all(
                (chart.means[k].expr, alternative.means[k].expr) == (chart.means[j].expr, arc.expr)
                for k in chart.best
            )
            if not is_twin or any(isinstance(mean, Blur) for mean in alternative.means):
                raise NoFormula
            if arc.direction or alternative.cell.is_point:
                place = _inverse(arc, chart.means[j], x)
                rows = [
                    self._row(chart, [mean.expr.xreplace({X: place}) for mean in alternative.means])
                ]
            else:
                ends = [
                    [_closed(mean.at(end)) for mean in alternative.means]
                    for end in alternative.cell
                ]
                rows = [
                    self._row(chart, means) for means in ends if all(y.is_finite for y in means)
                ]
                nearest = [*_nearest(chart, zip(*ends, strict=True), x, program.sides)]
                program.floors.append(self._row(chart, nearest))
            program.rows.extend(row for row in rows if not any(y.has(sp.oo) for y in row))
        return program


def _closed(x: Real) -> sp.Expr:
    if not x.exact:
        raise NoFormula
    return x.expr


def _inverse(arc: Arc, best_mean: Arc, x: Real) -> sp.Expr:
    """The θ on an arc at which the best arm has the mean that it has at θ*."""
    near = arc.solve(best_mean.at(x)) if arc.direction else arc.cell.low
    if not (best_mean.direction and arc.direction):
        return _closed(near)
    with precise():
        inverse = invert(arc.expr, _LEVEL, near.ball)
    if inverse is None or inverse.has(sp.erfinv):
        raise NoFormula
    inverse = inverse.xreplace({_LEVEL: best_mean.expr})
    if not x.image(to_core(inverse)).same(near):
        raise NoFormula
    return inverse


def _nearest(
    chart: Chart, ends: Iterator[tuple[sp.Expr, ...]], x: Real, sides: list[sp.Expr]
) -> Iterator[sp.Expr]:
    """Each arm's mean on a stretch that is nearest to its mean at θ*.

    The formulas that must stay positive for these to remain the nearest are added to `sides`.
    """
    for mean, pair in zip(chart.means, ends, strict=True):
        low, high = sorted(pair, key=float)
        if low == high:
            yield low
        elif Real.of(low) < mean.at(x) < Real.of(high):
            sides += [
                y
                for y in (mean.expr - low, high - mean.expr)
                if y.is_finite is not False and not y.has(sp.oo, -sp.oo)
            ]
            yield mean.expr
        else:
            is_below = mean.at(x) < Real.of(high)
            sides.append(low - mean.expr if is_below else mean.expr - high)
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
    solution = linprog(
        np.ones(len(arms)), -scaled / scaled.max(), -np.ones(len(rows)), method="highs-ds"
    )
    if not solution.success:
        raise NoFormula
    used = arms[solution.x > 1e-9 * solution.x.max()]
    binding = np.flatnonzero(solution.ineqlin.marginals < -1e-9 * solution.fun)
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
        condition_signs = signs(to_core(_tidied(condition)), cell)
    not_negative = [part for part, sign in condition_signs if sign in (Sign.POSITIVE, Sign.ZERO)]
    for stretch in stretches(intersect(not_negative, [cell])):
        if stretch.low < x < stretch.high:
            return Cell(stretch.low, stretch.high)
    raise NoFormula
