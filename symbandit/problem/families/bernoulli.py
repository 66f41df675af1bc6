"""Rewards of 0 and 1, such as conversions.

V(q) = q(1 − q) and KL(p, q) = p·log(p/q) + (1 − p)·log((1 − p)/(1 − q)), with φ = 1 and the logit
as the link. A sum of rewards is binomial. Arrays are as in `family.py`.
"""

from dataclasses import dataclass

import numpy as np
import sympy as sp

from symbandit.calculus.arrays import Array, Backend
from symbandit.problem.families.family import LOGIT, Family, P, Q, Random

_TILTS = 6 / 1.6 ** np.arange(22)
"""Shifts of the logit. Their weights follow a Cauchy law for the log, centred on 0.2."""
_WEIGHTS = 1 / (4 + np.log(_TILTS / 0.2) ** 2)
_NO_TILT, _EXPECTED_SIDE, _OTHER_SIDE = 0.05, 0.85, 0.1


@dataclass(frozen=True)
class Bernoulli(Family):
    """Rewards of 0 and 1, whose mean fixes their variance."""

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
        log_ways = -xp.log1p(counts) - special.betaln(sums + 1, counts - sums + 1)
        return log_ways - counts * (special.entr(sums / counts) + special.entr(1 - sums / counts))

    def draw_means(
        self, backend: Backend, random: Random, counts: Array, sums: Array, dispersion: Array
    ) -> Array:
        """Draw each arm's mean from its Beta posterior under a uniform prior."""
        return random.beta(1 + sums / dispersion, 1 + (counts - sums) / dispersion)

    def evidence(
        self,
        backend: Backend,
        counts: Array,
        sums: Array,
        dispersion: Array,
        means: Array,
        looks_best: Array,
    ) -> Array:
        """The log of a mixture of likelihood ratios against shifted logits, which is exact.

        An arm that looks best by luck has usually come out too high, and its competitors too low,
        so most of the weight lies on that side.
        """
        xp, tilts = backend[0], (np.array([[1], [-1]]) * _TILTS)[..., None, None]
        log_ratios = tilts * sums - counts * xp.log1p(means[:, None] * np.expm1(tilts))
        weights = (_WEIGHTS / _WEIGHTS.sum())[:, None, None]
        mixed = (weights * xp.exp(xp.minimum(log_ratios, 700))).sum(1)
        side = xp.where(xp.stack([looks_best, ~looks_best]), _EXPECTED_SIDE, _OTHER_SIDE)
        return xp.log(_NO_TILT + side[:, None] * mixed)
