"""Every arm's mean, utility and gap at one θ.

An arm's gap Δ_k is the best utility less its own. Its divergence to another mean is the reward
family's KL divided by the arm's dispersion φ. Arrays of means have the arms on their last axis.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import sympy as sp

from symbandit.calculus.arrays import NUMPY, Array
from symbandit.calculus.real import Real
from symbandit.problem.problem import Problem


class Alternative(NamedTuple):
    """Each arm's KL from θ* to one θ, and how to get that θ's exact means, where there are any."""

    divergences: np.ndarray
    exact_mean: Callable[[int], sp.Expr] | None = None


class Gaps:
    """The arms at the exact numbers `values`. A `dispersion` takes the place of the problem's."""

    def __init__(
        self, problem: Problem, values: Sequence[sp.Expr], dispersion: float | None = None
    ) -> None:
        self.problem, self.values, self._dispersion = problem, values, dispersion
        self._family = problem.noise.family
        self.means, self.payoffs = problem.evaluate(values)
        top = max(self.payoffs)
        self.gaps = [top.distance(payoff) for payoff in self.payoffs]
        self.best = [k for k, payoff in enumerate(self.payoffs) if payoff.same(top)]

    @cached_property
    def floats(self) -> np.ndarray:
        """The arms' means as floats."""
        return np.array([*map(float, self.means)])

    @cached_property
    def dispersions(self) -> list[sp.Expr]:
        """Each arm's dispersion φ."""
        return self.problem.noise.assumed(self._dispersion, "A lower bound")

    @cached_property
    def _float_dispersions(self) -> np.ndarray:
        return np.array(self.dispersions, float)

    def changes(self, others: Sequence[Real]) -> np.ndarray:
        """The other means less the arms' own, subtracted before they are rounded."""
        pairs = zip(others, self.means, strict=True)
        return np.array([float(new.distance(old)) * (-1 if new < old else 1) for new, old in pairs])

    def divergences(self, others: Array) -> np.ndarray:
        """KL from each arm's mean to others, which have the arms on their last axis."""
        return self.divergences_after(np.asarray(others) - self.floats)

    def divergences_after(self, changes: np.ndarray) -> np.ndarray:
        """Each arm's KL for a change of its mean, which may be too small to add to the mean.

        The terms of KL cancel for a small change d. There it is d²/2V, with V two thirds of the
        way along, which is right to the third order.
        """
        family, means = self._family, self.floats
        room = np.minimum(means - family.link.low, family.link.high - means)
        with np.errstate(all="ignore"):
            near = changes**2 / (2 * family.variance(NUMPY, means + 2 * changes / 3))
            far = family.divergence(NUMPY, means, means + changes)
        return np.asarray(np.where(abs(changes) < 1e-4 * room, near, far) / self._float_dispersions)

    def information(self, changes: np.ndarray) -> np.ndarray:
        """Fisher's 1/φV after the changes. Times the changes, it is the slope of their KL."""
        variance = self._family.variance(NUMPY, self._family.inside(NUMPY, self.floats + changes))
        return np.asarray(1 / (variance * self._float_dispersions))

    def allows(self, others: np.ndarray) -> np.ndarray:
        """Whether every KL to these means is finite. If not, a few pulls rule them out for free."""
        link = self._family.link
        is_sure = np.isin(others, (link.low, link.high)) & (others != self.floats)
        return np.asarray((np.isfinite(others) & ~is_sure).all(axis=-1))

    def divergence(self, arm: int, other: sp.Expr) -> sp.Expr:
        """KL from one arm's mean to another, as an exact number."""
        return self._family.exact_divergence(self.means[arm].expr, other) / self.dispersions[arm]
