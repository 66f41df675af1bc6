"""Searches a domain of several parameters for a place where a formula goes wrong.

What can go wrong is stated as a condition on θ. A beam search splits boxes along each parameter in
turn, and drops those on which interval bounds rule the condition out. In the others it tries the
centre and three corners. It keeps a random few hundred boxes, so finding nothing is no proof;
`never` gives one.

A point has the shape (parameters,), and the boxes' low and high corners (parameters, boxes).
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import sympy as sp

from symbandit.calculus.arrays import NUMPY
from symbandit.calculus.boxes import Axes
from symbandit.calculus.core import (
    ASIN_OUTSIDE,
    DIVIDES_BY_ZERO,
    LOG_OF_NEGATIVE,
    NO_BRANCH,
    ROOT_OF_NEGATIVE,
    Undefined,
    to_core,
)
from symbandit.calculus.stack import Stack
from symbandit.problem.domain import Domain, Ranges

if TYPE_CHECKING:
    from symbandit.problem.constraints import Constraint

_BEAM = 512
_STEPS = 200


def _faults(expr: sp.Basic, path: sp.Basic) -> Iterator[tuple[sp.Basic, str]]:
    if isinstance(expr, sp.Piecewise):
        for branch, test in expr.args:
            yield from _faults(test, path)
            yield from _faults(branch, path & test)
            path &= ~test
        yield path, NO_BRANCH
        return
    for arg in expr.args:
        yield from _faults(arg, path)
    if isinstance(expr, sp.log):
        yield path & (expr.args[0] <= 0), LOG_OF_NEGATIVE
    if isinstance(expr, sp.asin):
        yield path & (abs(expr.args[0]) > 1), ASIN_OUTSIDE
    if expr.is_Pow and not expr.exp.is_Integer:
        yield path & (expr.base < 0), ROOT_OF_NEGATIVE
    if expr.is_Pow:
        yield path & sp.Eq(expr.base, 0) & (expr.exp < 0), DIVIDES_BY_ZERO


def faults(expr: sp.Expr) -> list[tuple[sp.Basic, str]]:
    """The conditions under which the formula has no value, each with its cause."""
    return list(dict.fromkeys(_faults(to_core(expr), sp.true)))


def check_defined(
    expr: sp.Expr,
    symbols: Sequence[sp.Symbol],
    domains: Sequence[Domain],
    constraint: "Constraint | None" = None,
) -> None:
    """Raise Undefined at a place where the formula has no value, if the search finds one."""
    for condition, cause in faults(expr):
        is_pole = isinstance(condition, sp.Eq)
        if (point := _within(condition, symbols, domains, is_pole, constraint)) is not None:
            raise Undefined(cause, _place(symbols, point))


def outside(
    expr: sp.Expr,
    ends: tuple[float, float],
    symbols: Sequence[sp.Symbol],
    domains: Sequence[Domain],
    constraint: "Constraint | None",
) -> str:
    """A value outside a range and its place, or "" if the search finds none."""
    point = _within(beyond(expr, ends), symbols, domains, False, constraint)
    if point is None:
        return ""
    return f"{Stack([expr], symbols)(NUMPY, point)[0]:g} {_place(symbols, point)}"


def beyond(expr: sp.Expr, ends: tuple[float, float]) -> sp.Basic:
    """The condition under which the formula lies outside a range."""
    sides = ((side, end) for side, end in zip((-1, 1), ends, strict=True) if np.isfinite(end))
    tiny = sp.Rational(1, 10**12)
    return sp.Or(*(side * (to_core(expr) - sp.Rational(end)) > tiny for side, end in sides))


def never(condition: sp.Basic, symbols: Sequence[sp.Symbol], box: np.ndarray) -> bool:
    """Whether interval bounds prove that a condition holds nowhere in a box.

    The box has a row for each symbol, with its lowest and its highest value.
    """
    stack = Stack([sp.Piecewise((1, condition), (0, True))], symbols)
    with np.errstate(all="ignore"):
        _, most = stack.bounds(NUMPY, box[:, :1], box[:, 1:])
    return bool(most[0, 0] == 0)


def _within(
    condition: sp.Basic,
    symbols: Sequence[sp.Symbol],
    domains: Sequence[Domain],
    is_pole: bool,
    constraint: "Constraint | None",
) -> np.ndarray | None:
    """`search`, among the θ that meet the constraint. A pole on its edge counts only if hit."""
    point = search(condition, symbols, domains, is_pole)
    if point is None or constraint is None:
        return point
    both = condition & constraint.condition
    if (point := search(both, symbols, domains, False)) is not None or not is_pole:
        return point
    if (point := search(both, symbols, domains, True)) is None:
        return None
    near = point[:, None] + 1e-9 * (1 + abs(point[:, None])) * np.array([-1, 1])
    is_inside, _ = constraint.on_boxes(NUMPY, near[:, :1], near[:, 1:])
    return point if is_inside[0] else None


def _place(symbols: Sequence[sp.Symbol], point: np.ndarray) -> str:
    return "at " + ", ".join(f"{s} = {x:.6g}" for s, x in zip(symbols, point, strict=True))


def _open_ends(domain: Domain) -> list[float]:
    """The ends of a domain's intervals that do not belong to it."""
    if not isinstance(domain, Ranges):
        return []
    return [
        float(end)
        for part in domain.parts
        for end, is_included in ((part.low, part.has_low), (part.high, part.has_high))
        if not is_included
    ]


def search(
    condition: sp.Basic, symbols: Sequence[sp.Symbol], domains: Sequence[Domain], is_pole: bool
) -> np.ndarray | None:
    """A point where the condition holds. A pole also counts when boxes close in on it."""
    if condition == sp.false:
        return None
    stack = Stack([sp.Piecewise((1, condition), (0, True))], symbols)
    axes = Axes([(d.starts, d.ends) for d in domains])
    used = [i for i, s in enumerate(symbols) if s in condition.free_symbols] or [0]
    excluded = [_open_ends(domain) for domain in domains]

    def allowed(points: np.ndarray) -> np.ndarray:
        return ~np.any([np.isin(x, ends) for x, ends in zip(points, excluded, strict=True)], axis=0)

    low, high = axes.low[:, None], axes.high[:, None]
    generator = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        for axis in used * _STEPS:
            corner = np.where(generator.random(low.shape) < 0.5, low, high)
            points = np.hstack([axes.centre(np, low, high), corner, low, high])
            wrong = (stack(NUMPY, points)[0] == 1) & allowed(points)
            if wrong.any():
                return np.asarray(points[:, wrong.argmax()])
            _, most = stack.bounds(NUMPY, low, high)
            undecided = np.flatnonzero(most[0] > 0)
            keep = generator.permutation(undecided)[:_BEAM]
            if not len(keep):
                return None
            halves = axes.split(np, low[:, keep], high[:, keep], np.full(len(keep), axis))
            low, high = map(np.asarray, halves)
    clear = np.ones(low.shape[1], bool)
    for x, ends in zip(low, excluded, strict=True):
        for end in ends:
            clear &= abs(x) < 1e100 if np.isinf(end) else ~np.isclose(x, end, atol=1e-9)
    return np.asarray(low[:, clear.argmax()]) if is_pole and clear.any() else None
