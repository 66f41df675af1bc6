"""The paper's upper bounds for UCB-C, as numbers at a horizon.

With K arms, a horizon T, the largest σ, and M = 2K Σ_{t=1..T} t^(1-α), arm k's expected pulls are
at most

    Theorem 1, if ε_k > 0:   K t0 + M + 6 K^(α+1) Σ_{t=K t0..T} t^(2-α)
    Theorem 2, if Δ_k > 0:   8 α σ² log(T) / Δ_k² + 2α / (α - 2) + M

where t0 is the least τ >= 2 with min(Δ_min, ε_k) >= 4 sqrt(K α σ² log(τ) / τ).
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from flint import arb

from symbandit.analysis.display import Printable, Rows
from symbandit.analysis.gaps import Gaps
from symbandit.calculus.balls import precise
from symbandit.errors import InputError, number, whole_number
from symbandit.problem.formula import MEAN


def power_sum(exponent: float, first: int, last: int) -> float:
    """The sum of t**exponent from `first` to `last`, through Hurwitz's zeta function."""
    if last < first:
        return 0.0
    with precise():
        if exponent == -1:
            return float(arb(last + 1).digamma() - arb(first).digamma())
        return float(arb(-exponent).zeta(first) - arb(-exponent).zeta(last + 1))


def burn_in(margin: float, scale: float) -> float:
    """t0 of Theorem 1: the least τ >= 2 with margin >= 4 sqrt(scale log τ / τ)."""

    def is_enough(tau: int) -> bool:
        return margin >= 4 * math.sqrt(scale * math.log(tau) / tau)

    if is_enough(2):
        return 2
    return bisect_left(range(2**62), True, lo=3, key=is_enough) if is_enough(2**62) else math.inf


class PullBound(Printable, Mapping[str, float]):
    """A mapping from each arm to an upper bound on its expected pulls under UCB-C.

    An arm's bound is the least of the two theorems and the horizon.

    Attributes:
        horizon: The number of rounds.
        alpha: The α of UCB-C's bands.
        theorem1: The bound of Theorem 1, for each arm that is not competitive.
        t0: The round t0 of Theorem 1, for the same arms.
        theorem2: The bound of Theorem 2, for each sub-optimal arm. It is infinite unless α > 2.
        regret: The bound of Theorem 3 on the expected regret: the sum of each gap times its arm's
            bound, and at most the largest gap times the horizon.
    """

    def __init__(
        self, at_truth: Gaps, epsilon: Sequence[float], horizon: float, alpha: float
    ) -> None:
        problem = at_truth.problem
        self.horizon = last = whole_number("horizon", horizon, 1, 1e30)
        self.alpha = alpha = number("alpha", alpha, 0, 1000)
        slopes = [utility.diff(MEAN) for utility in problem.utilities]
        if problem.utility_needs_theta or not all(s.is_number and s != 0 for s in slopes):
            raise InputError(
                "The paper's bounds need a utility that is linear in the mean, such as "
                "price * mean. Simulate this problem instead."
            )
        # A linear utility is the default one on rescaled rewards.
        stretch = abs(np.array(slopes, float))
        variance, arms = float((stretch * problem.sigma).max() ** 2), len(problem.names)
        gaps = problem.by_name(map(float, at_truth.gaps))
        least_gap = min(filter(None, gaps.values()), default=math.inf)
        misses = 2 * arms * power_sum(1 - alpha, 1, last)

        self.t0: dict[str, float] = {}
        self.theorem1: dict[str, float] = {}
        self.theorem2: dict[str, float] = {}
        for (name, gap), distance in zip(gaps.items(), epsilon, strict=True):
            if gap:
                tail = 2 * alpha / (alpha - 2) if alpha > 2 else math.inf
                self.theorem2[name] = (
                    8 * alpha * variance * math.log(last) / gap / gap + tail + misses
                )
            if distance:
                margin = min(least_gap, distance * stretch[at_truth.best].min())
                self.t0[name] = t0 = burn_in(margin, arms * alpha * variance)
                late = power_sum(2 - alpha, int(min(arms * t0, last + 1)), last)
                late = late and math.exp(
                    min(math.log(6 * late) + (alpha + 1) * math.log(arms), 700)
                )
                self.theorem1[name] = arms * t0 + misses + late
        self._bounds = {
            name: float(min(last, self.theorem1.get(name, last), self.theorem2.get(name, last)))
            for name in gaps
        }
        self._worst = last * max(gaps.values())
        self.regret = min(sum(gaps[name] * self[name] for name in gaps), self._worst)

    def __getitem__(self, arm: str) -> float:
        return self._bounds[arm]

    def __iter__(self) -> Iterator[str]:
        return iter(self._bounds)

    def __len__(self) -> int:
        return len(self._bounds)

    def rows(self) -> Rows:
        columns = self.t0, self.theorem1, self.theorem2, self
        rows = [(name, *(column.get(name) for column in columns)) for name in self]
        return [("arm", "t0", "Theorem 1", "Theorem 2", "pulls at most"), *rows]

    def remarks(self) -> list[str]:
        if 0 < self._worst <= self.regret:
            return [
                f"At {self.horizon:,} rounds the theorems give no better bound than the worst case."
            ]
        return [
            f"UCB-C with α = {self.alpha:g} has an expected regret of at most {self.regret:,.6g} "
            f"after {self.horizon:,} rounds (Theorem 3)."
        ]
