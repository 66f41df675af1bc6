"""Rewards that scatter by the same σ at every mean.

V(q) = 1 and KL(p, q) = (p − q)²/2, with φ = σ² and the identity as the link. A sum of n rewards is
Normal(nμ, nσ²). Arrays are as in `family.py`.
"""

from dataclasses import dataclass

import numpy as np
import sympy as sp

from symbandit.calculus.arrays import Array, Backend
from symbandit.problem.families.family import IDENTITY, Family, P, Q, Random


@dataclass(frozen=True)
class Gaussian(Family):
    """Normal rewards. With a stated σ, the guarantees hold for any noise that is σ-sub-Gaussian."""

    name = "gaussian"
    link = IDENTITY
    takes_sigma = True

    def variance_formula(self) -> sp.Expr:
        return sp.S.One

    def divergence_formula(self) -> sp.Expr:
        return (P - Q) ** 2 / 2

    def total(
        self, backend: Backend, random: Random, counts: Array, means: Array, dispersion: Array
    ) -> Array:
        noise = random.standard_normal(np.broadcast_shapes(np.shape(counts), np.shape(means)))
        return counts * means + backend[0].sqrt(counts * dispersion) * noise

    def squares(
        self, backend: Backend, random: Random, counts: Array, sums: Array, dispersion: Array
    ) -> Array:
        return 2 * dispersion * random.standard_gamma(backend[0].maximum(counts - 1, 0) / 2)

    def log_saturated(
        self, backend: Backend, counts: Array, sums: Array, dispersion: Array
    ) -> Array:
        return -backend[0].log(2 * np.pi * counts * dispersion) / 2

    def interval(self, backend: Backend, means: Array, budget: Array) -> tuple[Array, Array]:
        width = backend[0].sqrt(2 * budget)
        return means - width, means + width

    def draw_means(
        self, backend: Backend, random: Random, counts: Array, sums: Array, dispersion: Array
    ) -> Array:
        """Draw each arm's mean from Normal(μ̂, σ² / n), as in the paper."""
        counts = counts + (counts == 0)
        observed = sums / counts
        standard_error = backend[0].sqrt(dispersion / counts)
        return observed + standard_error * random.standard_normal(sums.shape)
