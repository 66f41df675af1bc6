"""Arms that are each their own parameter, under bounds on the differences between them.

Unimodal, monotone and Lipschitz bandits are of this kind. Shortest paths then answer what takes a
linear program elsewhere.

A constraint μ_j − μ_i <= b is an edge of length b from arm i to arm j. In one piece of Θ, the
constraints let μ_j exceed μ_i by at most the shortest path from i to j, and a negative cycle makes
the piece empty. The paths' lengths have the shape (pieces, arms, arms).
"""

import math
from collections.abc import Sequence
from types import ModuleType
from typing import NamedTuple

import numpy as np
import sympy as sp
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from symbandit.calculus.arrays import Array
from symbandit.problem.constraints import Constraint
from symbandit.problem.domain import Domain, Ranges

_MOST_ENTRIES = 10_000_000
_HAIR = 1e-12
"""A strict bound is moved inward by this share of the size of the means."""


class Chain(NamedTuple):
    """Constraints that tie each arm only to its neighbours in some `order`.

    `steps` are the least and the most rise from one to the next. For unimodal arms they are None.
    """

    order: np.ndarray
    steps: np.ndarray | None


class Differences(NamedTuple):
    """The bounds on the differences between the arms' means. All arrays are by arm.

    Attributes:
        params: The number of each arm's parameter.
        low: The lower end of each arm's range.
        high: The upper end of each arm's range.
        reach: In each piece, arm j's mean is at most arm i's plus `reach[:, i, j]`.
        links: For each piece, the pairs of arms that a constraint names.
        size: About how large the means are.
        denominator: The common denominator of all bounds and ends; 0 if there is no small one.
        chain: The arms' order and steps, if the constraints tie each only to its neighbours.
    """

    params: np.ndarray
    low: np.ndarray
    high: np.ndarray
    reach: np.ndarray
    links: list[tuple[np.ndarray, ...]]
    size: float
    denominator: int
    chain: Chain | None

    @property
    def hair(self) -> float:
        """By how much a strict bound is moved."""
        return _HAIR * self.size

    def exact(self, x: float) -> sp.Expr | None:
        """A sum of bounds and ends as the fraction that it is."""
        if not (self.denominator and math.isfinite(x)):
            return sp.nsimplify(x) if math.isinf(x) or x == 0 else None
        fraction = sp.Rational(round(x * self.denominator), self.denominator)
        return fraction if abs(float(fraction) - x) < 1000 * self.hair else None


def extent(xp: ModuleType, reach: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """By piece and arm, the least and the most of a mean, where all lie from `low` to `high`."""
    lowest = xp.where(reach < np.inf, low[..., None, :] - xp.minimum(reach, 1e300), -np.inf).max(-1)
    return lowest, (high[..., None] + reach).min(-2)


def differences(
    means: Sequence[sp.Expr], constraint: Constraint, domains: Sequence[Domain]
) -> Differences | None:
    """The constraint as bounds on the differences between the means; None if it is not that."""
    symbols, size = constraint.symbols, len(means)
    ranges = [d.parts[0] for d in domains if isinstance(d, Ranges) and len(d.parts) == 1]
    is_one_to_one = {*means} == {*symbols} and len(ranges) == len(symbols) == size
    if (
        not is_one_to_one
        or constraint.linear is None
        or len(constraint.pieces) * size**2 > _MOST_ENTRIES
    ):
        return None
    params, is_used = np.array([*map(symbols.index, means)]), constraint.pieces.any(0)
    slopes, bounds = constraint.linear
    a, b = slopes[is_used][:, params], bounds[is_used]
    if not len(a) or ((a != 0).sum(1) != 2).any() or a.sum(1).any():
        return None
    ends = np.array([(float(ranges[i].low), float(ranges[i].high)) for i in params]).T
    b = b / a.max(1)
    numbers = np.r_[ends.ravel(), b]
    largest = float(abs(numbers[np.isfinite(numbers)]).max(initial=0) or 1)
    scale = min(largest, max(100 * abs(b).max(), 1))  # a wide range says nothing of the means

    links = np.full((len(constraint.pieces), size, size), np.inf)
    pieces, rows = np.nonzero(constraint.pieces[:, is_used])
    edges = pieces, a.argmin(1)[rows], a.argmax(1)[rows]
    np.minimum.at(links, edges, b[rows])
    tightened = b - _HAIR * scale * constraint.is_strict[is_used]
    shortest = links.copy()
    np.minimum.at(shortest, edges, tightened[rows])
    shortest[:, range(size), range(size)] = 0
    for paths in shortest:  # Floyd and Warshall
        for k in range(size):
            np.minimum(paths, paths[:, k, None] + paths[k], out=paths)
    is_feasible = (shortest.diagonal(0, 1, 2) > -_HAIR * scale / 100).all(1)
    shortest = shortest[is_feasible]
    pairs = [np.nonzero(np.isfinite(lengths)) for lengths in links[is_feasible]]
    is_open = np.array([(not ranges[i].has_low, not ranges[i].has_high) for i in params]).T
    low, high = ends + _HAIR * scale * is_open * np.array([[1], [-1]])

    assert constraint.exact_rows is not None
    exact = [row[-1] / (max(filter(None, row[:-1]), default=1)) for row in constraint.exact_rows]
    exact += [end.expr for span in ranges for end in (span.low, span.high) if end.is_finite]
    denominator = math.lcm(*(x.q if x.is_Rational else 0 for x in exact))
    return Differences(
        params=params,
        low=low,
        high=high,
        reach=shortest,
        links=pairs,
        size=scale,
        denominator=denominator if denominator * largest < 1e8 else 0,
        chain=_chain(links),
    )


def _chain(links: np.ndarray) -> Chain | None:
    """The chain that the edges form, if they form one and are one piece or unimodal."""
    is_linked = np.isfinite(links).any(0) | np.isfinite(links).any(0).T
    order = reverse_cuthill_mckee(csr_array(is_linked.astype(int)), symmetric_mode=True)
    if np.triu(is_linked[np.ix_(order, order)], 2).any():
        return None
    steps = np.stack([-links[:, order[1:], order[:-1]], links[:, order[:-1], order[1:]]], axis=1)
    if len(steps) == 1:
        return Chain(order, steps[0])
    rises = np.arange(len(order) - 1) < np.arange(len(order))[:, None]
    unimodal = np.stack([np.where(rises, 0, -np.inf), np.where(rises, np.inf, 0)], axis=1)
    same = sorted(steps.tolist()) == sorted(unimodal.tolist())
    return Chain(order, None) if same else None
