"""Counts, such as clicks or items bought."""

from dataclasses import dataclass

import sympy as sp

from symbandit.calculus.arrays import Array, Backend
from symbandit.problem.families.family import LOG, Family, P, Q, Random


@dataclass(frozen=True)
class Poisson(Family):
    """φ is estimated, and above 1 it covers counts that scatter more than Poisson's law says."""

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
        """Negative binomial where φ > 1: the rate is drawn from a gamma law."""
        xp = backend[0]
        extra, rate = xp.maximum(dispersion - 1, 1e-9), counts * xp.maximum(means, 0)
        return random.poisson(extra * random.standard_gamma(rate / extra))

    def log_saturated(
        self, backend: Backend, counts: Array, sums: Array, dispersion: Array
    ) -> Array:
        """Of the double Poisson law (Efron, 1986), whose mass adds up to nearly 1."""
        xp, special = backend
        return special.xlogy(sums, sums) - sums - special.gammaln(sums + 1) - xp.log(dispersion) / 2
