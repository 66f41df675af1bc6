"""What the formulas say before any data."""

from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from symbandit.data.names import Arm
from symbandit.errors import InputError, listing
from symbandit.exact.competition import Competition
from symbandit.exact.display import Report, Rows, plain
from symbandit.exact.line_region import LineRegion
from symbandit.exact.point import Point
from symbandit.exact.product import Product
from symbandit.exact.region import Region
from symbandit.exact.rivals_region import RivalsRegion
from symbandit.exact.table_region import TableRegion
from symbandit.problem.either import Either
from symbandit.problem.problem import Problem, checked


class Analysis(Report):
    """Where each arm is best and competitive. The maps need one parameter, or one table."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._whole = Product(problem)
        first, *others = self._whole.regions
        self.has_map = not others and isinstance(first, LineRegion | TableRegion)

    def at(self, theta: Any = None, **params: Any) -> Point:
        """The analysis at a true θ*: a number, a mapping by parameter, or keywords."""
        if params and theta is not None:
            params["theta"] = theta
        return Point(self._whole, self.problem.point(params or theta))

    @cached_property
    def competition(self) -> Competition:
        """The places of Θ with their best and competitive arms."""
        if not self.has_map:
            raise InputError(
                "With several parameters there is no exact map over Θ. Ask about one θ* with "
                ".at(...), or see a sampled map of two parameters with plot.regions."
            )
        return Competition(self._whole.regions[0])  # type: ignore[arg-type]

    def _sets(self, masks: np.ndarray) -> dict[str, sp.Set]:
        regions = map(self.competition.region, masks.T)
        return dict(zip(self.problem.names, (region.to_set() for region in regions), strict=True))

    @cached_property
    def optimal(self) -> dict[str, sp.Set]:
        """For each arm, the θ at which it is best or ties for best."""
        if self.has_map:
            return self._sets(self.competition.best)
        if isinstance(self.problem, Either):
            arms = range(len(self.problem.names))
            return self.problem.by_name(self._whole.winning(k).to_set() for k in arms)
        everything = sp.ProductSet(*self.problem.params.values())
        payoffs = self.problem.payoffs
        return {
            name: sp.ConditionSet(
                self.problem.symbols, sp.And(*(own - other >= 0 for other in payoffs)), everything
            )
            for name, own in zip(self.problem.names, payoffs, strict=True)
        }

    @cached_property
    def competitive(self) -> dict[str, sp.Set]:
        """For each arm, the θ* at which it is competitive."""
        return self._sets(self.competition.competitive)

    @cached_property
    def counts(self) -> dict[int, sp.Set]:
        """For each value of C(θ*), the number of competitive arms, the θ* that have it."""
        counts = self.competition.competitive.sum(axis=1)
        return {int(c): self.competition.region(counts == c).to_set() for c in np.unique(counts)}

    @cached_property
    def _bounded(self) -> Region:
        competition = self.competition
        return competition.region((competition.competitive == competition.best).all(axis=1))

    @property
    def bounded(self) -> sp.Set:
        """The θ* at which regret is bounded: no sub-optimal arm is competitive."""
        return self._bounded.to_set()

    @property
    def exact(self) -> bool:
        """Whether every end point is a closed form and nothing is undecided."""
        if not self.has_map:
            return all(region.is_exact() for region in self._whole.regions)
        masks = np.hstack([self.competition.best, self.competition.competitive])
        return all(self.competition.region(mask).is_exact() for mask in masks.T)

    @property
    def notes(self) -> list[str]:
        """What could not be decided, and where."""
        return [note for region in self._whole.regions for note in region.notes()]

    def rows(self) -> Rows:
        if not self.has_map:
            answers = (_answer(self._whole.winning(k)) for k in range(len(self.problem.names)))
            return [("arm", "can be best"), *zip(self.problem.names, answers, strict=True)]
        rows = [(name, self.optimal[name], self.competitive[name]) for name in self.problem.names]
        return [("arm", "best on", "competitive on"), *rows]

    def remarks(self) -> list[str]:
        if not self.has_map:
            return ["For the competitive arms, name a θ* with .at(...) or --truth.", *self.notes]
        lines = [f"C(θ*) = {count} on {plain(where)}" for count, where in self.counts.items()]
        is_nowhere = self._bounded.is_empty()
        lines.append(
            f"Regret is bounded {'nowhere' if is_nowhere else f'on {plain(self.bounded)}'}."
        )
        if self.competition.competitive.all() and not self.competition.best.all():
            lines.append("Every arm is competitive everywhere: the formulas bound no arm's pulls.")
        return lines + self.notes


def _answer(winning: Region) -> str:
    if winning.is_empty():
        return "no"
    return f"under {listing(winning.left())}" if isinstance(winning, RivalsRegion) else "yes"


def analyze(problem: Problem, segment: Arm | None = None) -> Analysis:
    """Say exactly where each arm is best, where it is competitive, and where regret is bounded.

    Args:
        problem: The problem. Its retired arms are left out.
        segment: The one to analyse, if it has segments.

    Returns:
        An `Analysis`. Ask it about one true θ* with `at`.

    Example:
        >>> analysis = sb.analyze(sb.load("three-arm"))
        >>> analysis.optimal["arm3"], analysis.at(1.5).competitive
        (Interval(1, 5/2), ('arm2', 'arm3'))
    """
    return Analysis(checked(problem).only(problem.roster.available(None, segment)))
