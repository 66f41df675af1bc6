"""Every arm's mean, utility and gap at one θ."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import sympy as sp

from symbandit.calculus.arrays import NUMPY
from symbandit.problem import noise
from symbandit.problem.problem import Problem


class Standing:
    """The arms at the exact numbers `values`."""

    def __init__(self, problem: Problem, values: Sequence[sp.Expr]) -> None:
        self.problem, self.values = problem, values
        self.means, self.payoffs = problem.evaluate(values)
        top = max(self.payoffs)
        self.gaps = [top.distance(payoff) for payoff in self.payoffs]
        self.best = [k for k, payoff in enumerate(self.payoffs) if payoff.same(top)]

    @cached_property
    def floats(self) -> np.ndarray:
        """The means."""
        return np.array([*map(float, self.means)])

    def divergences(self, others: np.ndarray) -> np.ndarray:
        """KL from each arm's mean to others, which have the arms on their last axis."""
        sigma = None if self.problem.is_bernoulli else self.problem.sigma
        return np.asarray(noise.divergence(NUMPY, self.floats, others, sigma))

    def allows(self, others: np.ndarray) -> np.ndarray:
        """Whether every KL to these means is finite. If not, a few pulls rule them out for free."""
        is_sure = self.problem.is_bernoulli & np.isin(others, (0, 1)) & (others != self.floats)
        return np.asarray((np.isfinite(others) & ~is_sure).all(axis=-1))

    def divergence(self, arm: int, other: sp.Expr) -> sp.Expr:
        """KL from one arm's mean to another, as an exact number."""
        return divergence(self.problem, arm, self.means[arm].expr, other)


def divergence(problem: Problem, arm: int, p: sp.Expr, q: sp.Expr) -> sp.Expr:
    """KL(p, q) for one arm's rewards, in SymPy."""
    if not problem.is_bernoulli:
        return (p - q) ** 2 / (2 * problem.sigmas[arm] ** 2)
    pairs = [(a, b) for a, b in ((p, q), (1 - p, 1 - q)) if not a.is_zero]
    return (
        sp.oo if any(b == 0 for _, b in pairs) else sp.Add(*(a * sp.log(a / b) for a, b in pairs))
    )
