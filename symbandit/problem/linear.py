"""Recognises means that are linear in θ, or one shared monotone link of linear formulas."""

from collections.abc import Sequence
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
    zero = dict.fromkeys(symbols, 0)
    slopes, offsets = np.zeros((len(means), len(symbols))), np.zeros(len(means))
    for k, index in indices.items():
        slopes[k], offsets[k] = [float(index.diff(s)) for s in symbols], index.xreplace(zero)

    with np.errstate(invalid="ignore"):
        corners = np.where(slopes != 0, [slopes * low, slopes * high], 0)[:, list(indices)]
    reach = [pick(pick(corners, 0).sum(1) + offsets[list(indices)]) for pick in (np.min, np.max)]
    for ends in ((-np.inf, np.inf), reach):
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
        return Form(-slopes, -offsets, mirrored, low, high)
    return Form(slopes, offsets, arc, low, high)


def _monotone(link: sp.Expr, ends: Sequence[float]) -> Arc | None:
    low, high = (Real.of(sp.Rational(x) if np.isfinite(x) else sp.Float(x)) for x in ends)
    try:
        arcs = Curve(link, [Cell(low, high)]).arcs
    except (Undefined, TooComplex):
        return None
    return arcs[0] if len(arcs) == 1 and arcs[0].direction and arcs[0].expr == link else None


def _is_linear(expr: sp.Basic) -> bool:
    varying = [arg for arg in expr.args if arg.free_symbols]
    if expr.is_Add or (expr.is_Mul and len(varying) == 1):
        return all(map(_is_linear, varying))
    return bool(expr.is_Symbol)


def _linear_parts(expr: sp.Basic) -> set[sp.Expr]:
    """The largest subexpressions that are linear in the parameters."""
    if expr.free_symbols and _is_linear(expr):
        return {expr}
    return set().union(*map(_linear_parts, expr.args))
