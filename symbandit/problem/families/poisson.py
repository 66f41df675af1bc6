"""Counts, such as clicks or items bought.

V(q) = q and KL(p, q) = p·log(p/q) + q − p, with φ >= 1 and the log as the link. A sum of n rewards
has the mean nμ and the variance φnμ. Arrays are as in `family.py`.
"""

from dataclasses import dataclass

import sympy as sp

from symbandit.calculus.arrays import Array, Backend
from symbandit.problem.families.family import LOG, Family, P, Q, Random


@dataclass(frozen=True)
class Poisson(Family):
    """Counts. An estimated φ above 1 covers those that scatter more than Poisson's law says."""

    name = "poisson"
    link = LOG
    rule = "A count is a whole number, 0 or more."
    least_dispersion = 1.0
    is_discrete = True

    def variance_formula(self) -> sp.Expr:
        return Q

    def divergence_formula(self) -> sp.Expr:
        return P * (sp.log(P) - sp.log(Q)) + Q - P

    def total(
        self, backend: Backend, random: Random, counts: Array, means: Array, dispersion: Array
    ) -> Array:
        """Draw a Poisson sum whose rate follows a gamma law: a negative binomial where φ > 1."""
        xp = backend[0]
        extra, rate = xp.maximum(dispersion - 1, 1e-9), counts * xp.maximum(means, 0)
        return random.poisson(extra * random.standard_gamma(rate / extra))

    def log_saturated(
        self, backend: Backend, counts: Array, sums: Array, dispersion: Array
    ) -> Array:
        """The log density by the double Poisson law (Efron, 1986), whose mass is nearly 1."""
        xp, special = backend
        return special.xlogy(sums, sums) - sums - special.gammaln(sums + 1) - xp.log(dispersion) / 2
