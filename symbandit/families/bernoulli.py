"""Rewards of 0 and 1, such as conversions."""

from dataclasses import dataclass

import numpy as np
import sympy as sp

from symbandit.calculus.arrays import Array, Backend
from symbandit.families.family import LOGIT, Family, P, Q, Random


@dataclass(frozen=True)
class Bernoulli(Family):
    """The mean fixes the variance."""

    name = "bernoulli"
    link = LOGIT
    rule = "A Bernoulli reward is 0 or 1, and a sum counts the 1s."
    dispersion = 1.0
    scale = 0.5
    is_discrete = True

    def variance_formula(self) -> sp.Expr:
        return Q * (1 - Q)

    def divergence_formula(self) -> sp.Expr:
        return P * (sp.log(P) - sp.log(Q)) + (1 - P) * (sp.log(1 - P) - sp.log(1 - Q))

    def total(
        self, backend: Backend, random: Random, counts: Array, means: Array, dispersion: Array
    ) -> Array:
        return random.binomial(counts.astype(int), backend[0].clip(means, 0, 1))

    def reward(self, backend: Backend, random: Random, means: Array, dispersion: Array) -> Array:
        return (random.random(np.shape(means)) < means).astype(float)

    def squares(
        self, backend: Backend, random: Random, counts: Array, sums: Array, dispersion: Array
    ) -> Array:
        return sums * (1 - sums / backend[0].maximum(counts, 1))

    def log_saturated(
        self, backend: Backend, counts: Array, sums: Array, dispersion: Array
    ) -> Array:
        xp, special = backend
        ways = -xp.log1p(counts) - special.betaln(sums + 1, counts - sums + 1)
        return ways - counts * (special.entr(sums / counts) + special.entr(1 - sums / counts))

    def draw_means(
        self, backend: Backend, random: Random, counts: Array, sums: Array, dispersion: Array
    ) -> Array:
        """From the Beta posterior under a uniform prior."""
        return random.beta(1 + sums / dispersion, 1 + (counts - sums) / dispersion)

    def mixture(self, backend: Backend, counts: Array, sums: Array) -> tuple[Array, Array]:
        """The mixture over Jeffreys's prior, which is exact."""
        xp, special = backend
        means = sums / xp.maximum(counts, 1)
        fitted = -counts * (special.entr(means) + special.entr(1 - means))
        return counts, fitted - special.betaln(sums + 0.5, counts - sums + 0.5) + np.log(np.pi)
