"""A family that symbandit does not have. This one file is all that it takes."""

from dataclasses import dataclass

import sympy as sp

from symbandit.problem.families.family import LOG, Family, P, Q


@dataclass(frozen=True)
class Gamma(Family):
    """Positive amounts, such as waiting times, whose standard deviation grows as their mean."""

    name = "gamma"
    link = LOG
    rule = "A gamma reward is above 0."

    def variance_formula(self):
        return Q**2

    def divergence_formula(self):
        return P / Q - 1 - sp.log(P) + sp.log(Q)

    def total(self, backend, random, counts, means, dispersion):
        return means * dispersion * random.standard_gamma(counts / dispersion + 0 * means)

    def log_saturated(self, backend, counts, sums, dispersion):
        xp, special = backend
        shape = counts / dispersion
        return shape * xp.log(shape) - shape - special.gammaln(shape) - xp.log(sums)

    def impossible(self, counts, sums):
        return (counts > 0) & (sums <= 0)
