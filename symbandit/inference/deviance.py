"""How badly means fit a tally: the deviance 2 Σ n_k KL(μ̂_k, μ_k) / φ_k."""

from dataclasses import dataclass, field, replace
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from symbandit._jax.backend import JAX, Array, Scalar
from symbandit.analysis.enclosure import Enclosure
from symbandit.calculus.stack import take
from symbandit.data.arrays import TallyArrays
from symbandit.problem.families.family import Family

HUGE = 1e30
_QUANTILES = special.ndtri((np.arange(6) + 0.5) / 6)


def mean_square(dof: Array, z: Array) -> Array:
    """χ²/ν at a normal score, by Wilson and Hilferty's cube."""
    spread = 2 / (9 * dof)
    return jnp.maximum(1 - spread + jnp.sqrt(spread) * z, 0.05) ** 3


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Deviance:
    """For one run. Every likelihood of θ in symbandit is this. Means have the arms first.

    Attributes:
        weights: Each arm's count over its dispersion.
        observed: Each arm's mean reward.
        dof: The degrees of freedom of an estimated dispersion; None if it counts as known.
    """

    family: Family = field(metadata={"static": True})
    weights: Array
    observed: Array
    dof: Array | None = None

    @classmethod
    def of(
        cls, family: Family, tally: TallyArrays, dispersion: Array, dof: Array | None = None
    ) -> "Deviance":
        """Of a tally at a dispersion."""
        return cls(family, tally.counts / dispersion, tally.means, dof)

    def part(self, arms: np.ndarray) -> Self:
        """Of some of the arms."""
        return replace(self, weights=take(self.weights, arms), observed=take(self.observed, arms))

    def tempered(self, share: Scalar) -> Self:
        """With a share of the data's weight."""
        return replace(self, weights=share * self.weights)

    def terms(self, means: Array, depth: Array | None = None) -> Array:
        """Each arm's share, at each column of means.

        Far out in a wide range, all means round to 0 or 1 and would fit alike. There KL goes on
        rising with the `depth` of the formula's saturation, which leads a sampler to the data.
        """
        weights, observed = self.weights[:, None], self.observed[:, None]
        divergence = self.family.divergence(JAX, observed, means)
        if depth is not None:
            divergence += self.family.saturation(JAX, observed, means) * depth
        found = 2 * weights * divergence
        return jnp.where(weights > 0, jnp.where(found < HUGE, found, HUGE), 0)

    def total(self, terms: Array) -> Array:
        """The deviance at each column of terms. It rises with each of them."""
        return terms.sum(0)

    def __call__(self, means: Array, depth: Array | None = None) -> Array:
        """The deviance at each column of means."""
        return self.total(self.terms(means, depth))

    def least(self, cells: Enclosure) -> Array:
        """A lower bound on each cell."""
        return self(jnp.clip(self.observed[:, None], cells.mean_low, cells.mean_high))

    def most(self, cells: Enclosure) -> Array:
        """An upper bound on each cell."""
        return self.total(jnp.maximum(self.terms(cells.mean_low), self.terms(cells.mean_high)))

    def log_likelihood(self, deviance: Array) -> Array:
        """At a deviance, up to a constant. An estimated dispersion is integrated out."""
        if self.dof is None:
            return -deviance / 2
        return -(self.dof + (self.weights > 0).sum()) / 2 * jnp.log1p(deviance / self.dof)

    def components(self, terms: Array) -> tuple[Array, Array]:
        """The likelihood as a mixture of products: the log weights, and each arm's log factor.

        An estimated dispersion is a gamma mixture, which stands at some of its quantiles.
        """
        if self.dof is None:
            return jnp.zeros(1), -terms[None] / 2
        shape = self.dof + (self.weights > 0).sum()
        scales = shape / self.dof * mean_square(shape, _QUANTILES)
        return jnp.full(len(scales), -np.log(len(scales))), -scales[:, None, None] * terms / 2

    def information(self, means: Array) -> Array:
        """Each arm's Fisher information about its mean."""
        return self.weights / jnp.maximum(self.family.variance(JAX, means), 1e-30)

    @property
    def importance(self) -> Array:
        """By arm, how much a change of mean matters, from nearly 0 to 1."""
        precision = jnp.sqrt(self.weights)
        return precision / (precision.max() + 1e-300) + 1e-3

    def outdates(self, before: "Deviance", growth: float) -> Array:
        """Whether a weight has changed by that factor, or the means by more than chance."""
        is_changed = (self.weights > growth * before.weights) | (
            growth * self.weights < before.weights
        )
        drift = self(before.observed[:, None])[0]
        return is_changed.any() | (drift > 2 * growth + 0.2 * len(self.weights))
