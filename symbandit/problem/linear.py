"""Recognises means that are linear in θ, or one shared monotone link of linear formulas.

The form is means = link(slopes @ θ + offsets), for θ in a box, and the link's argument is an arm's
index. The link must be monotone over all the indices that the box allows. A falling link is
mirrored so that it rises, and a constant arm gets the offset that the link takes to its mean.

`slopes` has the shape (arms, parameters), `offsets` (arms,), and the box's ends (parameters,).
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import sympy as sp

from symbandit.calculus.cells import Cell
from symbandit.calculus.core import TooComplex, Undefined, X, to_core
from symbandit.calculus.curve import Arc, Curve
from symbandit.calculus.real import Real
from symbandit.problem.domain import Domain, Ranges


class Form(NamedTuple):
    """means = link(slopes @ θ + offsets), with a rising link, for θ between `low` and `high`."""

    slopes: np.ndarray
    offsets: np.ndarray
    link: Arc
    low: np.ndarray
    high: np.ndarray
    indices: Mapping[int, sp.Expr]
    """The index as a formula, for each arm that is not constant."""

    @property
    def scales(self) -> np.ndarray:
        """Each parameter's largest slope, by which it is measured in units of the index."""
        largest = abs(self.slopes).max(axis=0)
        return np.where(largest > 0, largest, 1)


def form(
    means: Sequence[sp.Expr], symbols: Sequence[sp.Symbol], domains: Sequence[Domain]
) -> Form | None:
    """The linear form of the means, if they have one."""
    if not all(isinstance(d, Ranges) and len(d.parts) == 1 for d in domains):
        return None
    low, high = np.array([(d.starts[0], d.ends[0]) for d in domains]).T
    link, indices = None, {}
    for k, mean in enumerate(map(to_core, means)):
        inner = _linear_parts(mean)
        if len(inner) > 1:
            return None
        for index in inner:
            shape = mean.xreplace({index: X})
            link = shape if link is None else link
            if link not in (shape, shape.xreplace({X: -X})):
                return None
            indices[k] = index if shape == link else -index
    if link is None:
        return None
    slopes, offsets = np.zeros((len(means), len(symbols))), np.zeros(len(means))
    for k, index in indices.items():
        *slopes[k], offsets[k] = map(float, linear_row(index, symbols))

    varying = list(indices)
    with np.errstate(invalid="ignore"):
        corners = np.where(slopes != 0, [slopes * low, slopes * high], 0)[:, varying]
    least_index = np.min(corners.min(0).sum(1) + offsets[varying])
    largest_index = np.max(corners.max(0).sum(1) + offsets[varying])
    for ends in ((-np.inf, np.inf), (least_index, largest_index)):
        if (arc := _monotone(link, ends)) is not None:
            break
    else:
        return None
    for k in set(range(len(means))) - set(indices):
        if not arc.image().holds(level := Real.of(to_core(means[k]))):
            return None
        offsets[k] = float(arc.solve(level))
    if arc.direction < 0:
        mirrored = _monotone(link.xreplace({X: -X}), (-ends[1], -ends[0]))
        assert mirrored is not None
        return Form(-slopes, -offsets, mirrored, low, high, {k: -x for k, x in indices.items()})
    return Form(slopes, offsets, arc, low, high, indices)


def with_ranking(
    means: Sequence[sp.Expr],
    payoffs: Sequence[sp.Expr],
    symbols: Sequence[sp.Symbol],
    domains: Sequence[Domain],
) -> tuple[Form, Form] | None:
    """The forms of the means and of the utilities. If those differ, both must be linear."""
    if [*means] == [*payoffs]:
        shared = form(means, symbols, domains)
        return shared and (shared, shared)
    both = form([*means, *payoffs], symbols, domains)
    if both is None or both.link.expr != X or not both.slopes[: len(means)].any(0).all():
        return None
    of_means, of_payoffs = (
        both._replace(
            slopes=both.slopes[rows],
            offsets=both.offsets[rows],
            indices={i: both.indices[k] for i, k in enumerate(rows) if k in both.indices},
        )
        for rows in np.arange(2 * len(means)).reshape(2, -1).tolist()
    )
    return of_means, of_payoffs


def _monotone(link: sp.Expr, ends: Sequence[float]) -> Arc | None:
    low, high = (Real.of(sp.Rational(x) if np.isfinite(x) else sp.Float(x)) for x in ends)
    try:
        arcs = Curve(link, [Cell(low, high)]).arcs
    except (Undefined, TooComplex):
        return None
    return arcs[0] if len(arcs) == 1 and arcs[0].direction and arcs[0].expr == link else None


def is_linear(expr: sp.Basic) -> bool:
    """Whether a formula of the parameters is written as a linear one."""
    varying = [arg for arg in expr.args if arg.free_symbols]
    if expr.is_Add or (expr.is_Mul and len(varying) == 1):
        return all(map(is_linear, varying))
    return bool(expr.is_Symbol)


def _linear_parts(expr: sp.Basic) -> set[sp.Expr]:
    """The largest subexpressions that are linear in the parameters."""
    if expr.free_symbols and is_linear(expr):
        return {expr}
    return set().union(*map(_linear_parts, expr.args))


def linear_row(expr: sp.Expr, symbols: Sequence[sp.Symbol]) -> list[sp.Expr]:
    """A linear formula's slopes, and then its value at 0."""
    slopes = {symbol: expr.diff(symbol) for symbol in expr.free_symbols}
    return [
        *(slopes.get(s, sp.S.Zero) for s in symbols),
        expr.xreplace(dict.fromkeys(slopes, sp.S.Zero)),
    ]


def float_rows(rows: Sequence[Sequence[sp.Expr]]) -> np.ndarray:
    """Rows from `linear_row` as an array of floats.

    Most entries are 0, and are spared SymPy's slow conversion.
    """
    return np.array([[float(x) if x else 0.0 for x in row] for row in rows])
