"""Amounts that are often 0, such as revenue a visitor.

V(q) = q^power, with a power between 1 and 2 and the log as the link. A sum of n rewards adds up a
Poisson number of gamma amounts. That number has the mean n·μ^(2 − power) / (φ·(2 − power)), and an
amount has the shape (2 − power)/(power − 1) and the scale φ·(power − 1)·μ^(power − 1). Arrays are
as in `family.py`.
"""

from dataclasses import dataclass

import numpy as np
import sympy as sp

from symbandit.calculus.arrays import Array, Backend
from symbandit.errors import number
from symbandit.problem.families.family import LOG, Family, P, Q, Random


@dataclass(frozen=True)
class Tweedie(Family):
    """The variance is φ·μ^power. A reward is the sum of a Poisson number of gamma amounts."""

    power: float = 1.5
    name = "tweedie"
    link = LOG
    rule = "An amount is 0 or more; net out refunds first."

    def __post_init__(self) -> None:
        vars(self).update(power=number("power", self.power, 1, 2))

    def variance_formula(self) -> sp.Expr:
        return Q ** sp.Rational(str(self.power))

    def divergence_formula(self) -> sp.Expr:
        a = 2 - sp.Rational(str(self.power))
        return P**a / (a * (a - 1)) - P * Q ** (a - 1) / (a - 1) + Q**a / a

    @property
    def _shape(self) -> float:
        """The shape of one amount's gamma law."""
        return (2 - self.power) / (self.power - 1)

    def _events(self, counts: Array, means: Array, dispersion: Array) -> Array:
        """The expected number of amounts in a sum of so many rewards."""
        return counts * means ** (2 - self.power) / (dispersion * (2 - self.power))

    def total(
        self, backend: Backend, random: Random, counts: Array, means: Array, dispersion: Array
    ) -> Array:
        means = backend[0].maximum(means, 0)
        events = random.poisson(self._events(counts, means, dispersion))
        scale = dispersion * (self.power - 1) * means ** (self.power - 1)
        return scale * random.standard_gamma(events * self._shape)

    def log_saturated(
        self, backend: Backend, counts: Array, sums: Array, dispersion: Array
    ) -> Array:
        """The log density as a series over the number of amounts (Dunn and Smyth, 2005).

        It takes 48 terms around the series' peak, in strides that grow with the peak's width.
        """
        xp, special = backend
        amounts = xp.where(sums > 0, sums, 1.0)
        rate = self._events(counts, amounts / counts, dispersion)[..., None]
        stride = xp.ceil(xp.sqrt(rate / (1 + self._shape)) / 2)
        events = xp.maximum(xp.round(rate) - 24 * stride, 1) + stride * np.arange(48)
        shapes, size = events * self._shape, rate * self._shape
        terms = events * xp.log(rate) - rate - special.gammaln(events + 1)
        terms += shapes * xp.log(size) - size - special.gammaln(shapes) + xp.log(stride)
        return xp.where(sums > 0, special.logsumexp(terms, axis=-1) - xp.log(amounts), 0)
