"""Functions of one parameter θ*, as a formula on each cell; and ε_k as such a function.

With j the best arm, ε_k(θ*) is the distance from μ_j(θ*) to the stretches μ_j(Opt_k). A chart is
cut where μ_j passes an end of a stretch or the middle between two. On each part ε_k is then 0, or
the difference between μ_j and one fixed end.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

import sympy as sp

from symbandit.analysis.line_region import LineRegion
from symbandit.calculus.cells import Cell, Stretch, stretches
from symbandit.calculus.core import TooComplex, Undefined, X
from symbandit.calculus.curve import Arc, Blur
from symbandit.calculus.real import Real
from symbandit.problem.conditions import joined

Pieces = list[tuple[Cell, sp.Expr | None]]
"""Cells in their order, each with a formula in X; None where none is found."""


def cut_at_levels(arc: Arc, levels: Iterable[Real]) -> list[Cell]:
    """An arc's cell, cut where the arc takes one of the levels."""
    if arc.cell.is_point or not arc.direction:
        return [arc.cell]
    return arc.cell.cut(arc.solve(level) for level in levels if arc.image().holds(level))


def _agrees(formula: sp.Expr | None, x: Real, value: sp.Expr) -> bool:
    with suppress(Undefined, TooComplex, ArithmeticError):
        at_point = sp.nan if formula is None else formula.xreplace({X: x.expr})
        return bool(x.exact and at_point.is_finite and Real.of(at_point).same(Real.of(value)))
    return False


def as_formula(pieces: Pieces, symbol: sp.Symbol) -> sp.Expr:
    """One Piecewise, which has no value on the cells that lack a formula."""
    cells: dict[sp.Expr, list[Cell]] = {}
    for i, (cell, formula) in enumerate(pieces):
        if formula is not None and cell.is_point:  # a point joins a neighbour whose formula fits
            near = (
                candidate
                for other, candidate in pieces[max(i - 1, 0) : i + 2]
                if not other.is_point
            )
            formula = next(
                (candidate for candidate in near if _agrees(candidate, cell.low, formula)), formula
            )
        if formula is not None:
            cells.setdefault(formula, []).append(cell)
    ordered = sorted(
        ((stretch, formula) for formula, where in cells.items() for stretch in stretches(where)),
        key=lambda case: (float(case[0].low), not case[0].has_low),
    )
    cases = [
        (formula.xreplace({X: symbol}), _test(stretch, symbol)) for stretch, formula in ordered
    ]
    return sp.Piecewise(*cases, evaluate=False) if cases else sp.nan


def _test(stretch: Stretch, symbol: sp.Symbol) -> sp.Basic:
    if not stretch.low < stretch.high:
        return sp.Eq(symbol, stretch.low.expr)
    above = [
        (sp.Ge if stretch.has_low else sp.Gt)(symbol, stretch.low.expr)
    ] * stretch.low.is_finite
    below = [
        (sp.Le if stretch.has_high else sp.Lt)(symbol, stretch.high.expr)
    ] * stretch.high.is_finite
    return joined(sp.And, above + below)


def epsilon(whole: LineRegion, arm: int) -> Pieces:
    """The distance from the best arm's mean to its means where this arm is best."""
    winning, distances = whole.where_best(arm), Pieces()
    images = {j: winning.values(j) for j in {j for chart in whole.atlas.charts for j in chart.best}}
    for cell, best, means, _ in whole.atlas.charts:
        if arm in best or winning.is_empty():
            distances.append((cell, sp.S.Zero if arm in best else sp.oo))
            continue
        arcs = [means[j].on(cell) for j in best]
        if any(isinstance(arc, Blur) for arc in arcs):
            distances.append((cell, None))
            continue
        by_best = [[*_distances(arc, images[j])] for j, arc in zip(best, arcs, strict=True)]
        cuts = [where.low for pieces in by_best for where, _ in pieces if where.is_point]
        for part in cell.cut(cuts):
            x = part.sample()
            formulas = [next(f for where, f in pieces if where.holds(x)) for pieces in by_best]
            distances.append((part, formulas[0] if len(formulas) == 1 else sp.Min(*formulas)))
    return distances


def _distances(arc: Arc, image: Sequence[Stretch]) -> Iterator[tuple[Cell, sp.Expr]]:
    ends = [end for stretch in image for end in (stretch.low, stretch.high) if end.is_finite]
    middles = [Real.of((a.high.expr + b.low.expr) / 2) for a, b in pairwise(image)]
    for cell in cut_at_levels(arc, ends + middles):
        level = arc.at(cell.sample())
        if any(stretch.touches(level) for stretch in image):
            yield cell, sp.S.Zero
            continue
        end = min(ends, key=level.distance)
        mean = arc.expr if arc.direction and not cell.is_point else level.expr
        yield cell, mean - end.expr if end < level else end.expr - mean
