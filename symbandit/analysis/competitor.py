"""How far one arm is from being competitive at θ*, and the θ that shows it.

With j the best arm at θ* and Opt_k the set where arm k is best or ties,

    ε_k = inf { |μ_j(θ) - μ_j(θ*)| : θ in Opt_k }

and arm k is competitive if ε_k = 0. Where several arms tie at θ*, ε_k is the least over them.
"""

from dataclasses import dataclass

import sympy as sp

from symbandit.analysis.display import plain
from symbandit.analysis.gaps import Gaps
from symbandit.analysis.product import Product
from symbandit.analysis.region import INFINITY, MINUS_INFINITY, NOWHERE, Distance, Place
from symbandit.calculus.cells import Stretch
from symbandit.calculus.real import Real

_WITNESS_WITHIN = 1e-6


@dataclass(frozen=True)
class Witness:
    """A value of θ that shows why an arm is competitive.

    Attributes:
        arm: The competitive arm, which wins or ties at `theta`.
        best: An arm that is best at θ*, and has the same mean at `theta` as there.
        theta: The value of each parameter, by name.
        side: 0 if that holds at `theta` itself; -1 or 1 if in the limit from below or above.
    """

    arm: str
    best: str
    theta: dict[str, sp.Basic]
    side: int

    def __str__(self) -> str:
        sign = ("=", "→", "→")[self.side]
        place = ", ".join(f"{name} {sign} {plain(value)}" for name, value in self.theta.items())
        place += ("", " from above", " from below")[self.side]
        verb = "tends to" if self.side else "has"
        return (
            f"{self.arm} wins or ties at {place}, where {self.best} {verb} the same mean as at θ*."
        )


class Competitor:
    """One arm's ε_k: the distance from the best arm's mean at θ* to its means on Opt_k."""

    def __init__(self, whole: Product, at_truth: Gaps, arm: int) -> None:
        self._whole, self._at_truth, self._arm = whole, at_truth, arm
        if arm in at_truth.best:
            self._against, self.distance = arm, Distance(Real.of(0), Real.of(0), None)
        else:
            self._winning = whole.winning(arm)
            by_best = {j: self._from(j) for j in at_truth.best}
            self._against = min(by_best, key=lambda j: by_best[j].high)
            lowest = min(distance.low for distance in by_best.values())
            self.distance = by_best[self._against]._replace(low=lowest)
        self.is_competitive = not Real.of(0) < self.distance.low

    def _from(self, best: int) -> Distance:
        home, arm_in_part = self._whole.homes[best]
        if home != self._whole.homes[self._arm][0] and self._winning.is_empty():
            return NOWHERE
        region = self._whole.where_wins(self._arm, self._winning, home)
        return region.nearest(arm_in_part, self._at_truth.means[best])

    def witness(self) -> Witness | None:
        """The witness of a competitive arm, if one is found."""
        problem = self._whole.problem
        names = problem.names[self._arm], problem.names[self._against]
        if self._arm == self._against:
            true_theta = problem.shown(self._at_truth.values)
            return Witness(*names, problem.by_param(true_theta), 0)
        first = self.distance.place
        if first is None or float(self.distance.high) > _WITNESS_WITHIN:
            return None
        places = self._completed(first)
        if places is None:
            return None
        values = {
            i: x
            for g, place in places.items()
            for i, x in zip(problem.parts[g].params, place.values, strict=True)
        }
        return Witness(*names, problem.by_param(values[i] for i in sorted(values)), first.side)

    def _completed(self, first: Place) -> dict[int, Place] | None:
        """Places in the other parts, at which the arm is best overall."""
        best_home, arm_home = (self._whole.homes[k][0] for k in (self._against, self._arm))
        places = {best_home: first}
        for g in dict.fromkeys([arm_home, *range(len(self._whole.regions))]):
            if g == best_home:
                continue
            if g == arm_home:
                region = self._winning.with_top(
                    Stretch(self._top(best_home, first), INFINITY, True, False)
                )
            else:
                region = self._whole.regions[g].with_top(
                    Stretch(MINUS_INFINITY, self._top(arm_home, places[arm_home]), False, True)
                )
            if (place := region.some_place()) is None:
                return None
            places[g] = place
        return places

    def _top(self, g: int, place: Place) -> Real:
        part = self._whole.problem.parts[g]
        nudge = sp.Rational(place.side, 2**100)
        at = {s: x + nudge for s, x in zip(part.symbols, place.values, strict=True)}
        return max(Real.at(payoff, at) for payoff in part.payoffs)
