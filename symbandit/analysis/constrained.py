"""Regions of several parameters, kept as the constraints that define them.

Narrowing a region only records a constraint. Each subclass answers the questions in its own way: by
linear programs, by shortest paths, or by branch and bound.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Self

import numpy as np
import sympy as sp
from flint import arb

from symbandit.analysis.region import INFINITY, MINUS_INFINITY, Place, Region
from symbandit.calculus.cells import Stretch
from symbandit.calculus.real import Real
from symbandit.problem.conditions import ParameterSet, ProductSet, joined
from symbandit.problem.parts import Boxes


def rounded(number: float) -> Real:
    """A computed float as a Real that claims no closed form, but for 0 and infinity."""
    if number == 0 or np.isinf(number):
        return Real.of(sp.nsimplify(number))
    return Real(arb(float(number)))


def place_at(point: np.ndarray) -> Place:
    """The place of a computed point."""
    return Place(tuple(sp.Float(x, 15) for x in point))


@dataclass(frozen=True)
class Constrained(Region):
    """The θ with means in `bands`, with `best` as a best arm, and with the top in `top`."""

    part: Boxes
    available: np.ndarray
    bands: Mapping[int, Stretch] = field(default_factory=dict)
    best: int | None = None
    top: Stretch = Stretch(MINUS_INFINITY, INFINITY, False, False)

    def within(self, bands: Mapping[int, Stretch]) -> Self:
        return replace(self, bands={**self.bands, **bands})

    def where_best(self, arm: int) -> Self:
        return replace(self, best=arm)

    def with_top(self, values: Stretch) -> Self:
        both = self.top, values
        low, high = max(stretch.low for stretch in both), min(stretch.high for stretch in both)
        has_low = all(stretch.has_low or stretch.low < low for stretch in both)
        has_high = all(stretch.has_high or high < stretch.high for stretch in both)
        return replace(self, top=Stretch(low, high, has_low, has_high))

    def _tops(self, low: Real, high: Real) -> Stretch:
        """The region's tops, from the least and the most on its closure. A rounded end is kept."""
        lowest = self.with_top(Stretch(MINUS_INFINITY, low, False, True))
        highest = self.with_top(Stretch(high, INFINITY, True, False))
        has_low = not (low.exact and lowest.is_empty())
        return Stretch(low, high, has_low, not (high.exact and highest.is_empty()))

    def limits(self) -> np.ndarray:
        """The lower ends of all arms' bands and the upper, in the shape (2, arms)."""
        limits = np.tile([[-np.inf], [np.inf]], len(self.part.arms))
        for arm, band in self.bands.items():
            limits[:, arm] = float(band.low), float(band.high)
        return limits

    def to_set(self) -> sp.Set:
        if self.is_empty():
            return sp.EmptySet
        means, payoffs = self.part.means, self.part.payoffs
        tests = [sp.Lt(band.low.expr, means[k], evaluate=False) for k, band in self.bands.items()]
        tests += [sp.Lt(means[k], band.high.expr, evaluate=False) for k, band in self.bands.items()]
        if self.best is not None:
            tests += [sp.Ge(payoffs[self.best] - x, 0) for x in compress(payoffs, self.available)]
        constraint = self.part.constraint
        whole = ProductSet(*(domain.set for domain in self.part.domains))
        if len(self.part.symbols) == 1:
            return sp.ConditionSet(
                self.part.symbols[0],
                sp.And(*tests, constraint.condition if constraint else True),
                whole.args[0],
            )
        tests = [test for test in tests if not test.has(sp.oo, -sp.oo)]
        whole = ParameterSet(
            self.part.symbols, joined(sp.And, constraint.stated if constraint else ()), whole
        )
        return ParameterSet(self.part.symbols, joined(sp.And, tests), whole)
