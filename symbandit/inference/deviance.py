"""How badly means fit a tally.

    D(μ) = 2 Σ_k n_k KL(μ̂_k, μ_k) / φ_k

That is −2 log likelihood, up to a constant (McCullagh and Nelder, 1989). Means are arrays of arms
by columns, and a deviance has one entry for each column.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from symbandit._jax.backend import JAX, Array, Scalar
from symbandit._jax.draws import Draws
from symbandit.analysis.enclosure import Enclosure
from symbandit.calculus.arrays import Backend
from symbandit.calculus.stack import take
from symbandit.data.arrays import TallyArrays
from symbandit.problem.families.family import Family

Terms = Any
"""Each arm's term of a deviance, at each column of means. A subclass may add terms of its own."""

HUGE = 1e30
_QUANTILES = special.ndtri((np.arange(6) + 0.5) / 6)


def mean_square(dof: Array, z: Scalar, backend: Backend = JAX) -> Array:
    """χ²/ν at a normal score, by Wilson and Hilferty's cube."""
    spread = 2 / (9 * dof)
    cube_root: Array = backend[0].maximum(1 - spread + backend[0].sqrt(spread) * z, 0.05)
    return cube_root**3


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Deviance:
    """The deviance of one run's data. Every likelihood of θ in symbandit is one of these.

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
        """The deviance of a tally at a given dispersion."""
        return cls(family, tally.counts / dispersion, tally.means, dof)

    def part(self, arms: Array, segments: Array | None = None) -> Self:
        """The deviance of some of the arms, which lie in these segments."""
        weights, observed = (take(jnp.asarray(x), arms) for x in (self.weights, self.observed))
        return replace(self, weights=weights, observed=observed)

    def tempered(self, share: Scalar) -> Self:
        """The deviance with only a share of the data's weight."""
        return replace(self, weights=share * self.weights)

    def divergences(self, means: Array, depth: Array | None = None) -> Terms:
        """Each arm's KL from its observed mean, at each column of means.

        Far out in a wide range, all means round to 0 or 1 and would fit alike. There KL goes on
        rising with the `depth` of the formula's saturation, which leads a sampler to the data.
        """
        observed = self.observed[:, None]
        divergences = self.family.divergence(JAX, observed, means)
        if depth is not None:
            divergences += self.family.saturation(JAX, observed, means) * depth
        return divergences

    def weighted(self, divergences: Terms) -> Terms:
        """Each arm's term of the deviance, at each column of divergences."""
        weights = self.weights[:, None]
        terms = 2 * weights * divergences
        return jnp.where(weights > 0, jnp.where(terms < HUGE, terms, HUGE), 0)

    def terms(self, means: Array, depth: Array | None = None) -> Terms:
        """Each arm's term of the deviance, at each column of means."""
        return self.weighted(self.divergences(means, depth))

    def total(self, terms: Terms) -> Array:
        """The deviance at each column of terms. It rises with each of them."""
        return terms.sum(0)

    def __call__(self, means: Array, depth: Array | None = None) -> Array:
        """The deviance at each column of means."""
        return self.total(self.terms(means, depth))

    def least(self, cells: Enclosure) -> Array:
        """A lower bound of the deviance on each cell."""
        return self(jnp.clip(self.observed[:, None], cells.mean_low, cells.mean_high))

    def most(self, cells: Enclosure) -> Array:
        """An upper bound of the deviance on each cell."""
        return self.total(jnp.maximum(self.terms(cells.mean_low), self.terms(cells.mean_high)))

    def log_likelihood(self, deviance: Array) -> Array:
        """The log likelihood, up to a constant. An estimated dispersion is integrated out."""
        if self.dof is None:
            return -deviance / 2
        shape = self.dof + (self.weights > 0).sum()
        return -shape / 2 * jnp.log1p(deviance / self.dof)

    def log_weights(self, terms: Terms) -> Array:
        """The log likelihood at each column of terms, in one row for each size of the misfit."""
        return self.log_likelihood(self.total(terms))[None]

    def factors(self, terms: Terms, latent: Any) -> Array:
        """Each arm's log likelihood, given the one unknown that ties the arms together.

        Here that is the estimated dispersion over the true one.
        """
        return -latent * terms / 2

    def draw_latent(self, terms: Terms, draws: Draws) -> Any:
        """Draw the unknown that ties the arms together, for each column of terms."""
        if self.dof is None:
            return jnp.ones(())
        shape = self.dof + (self.weights > 0).sum()
        scores = draws.standard_normal(terms.shape[1:])
        return shape / (self.dof + terms.sum(0)) * mean_square(shape, scores)

    def components(self) -> tuple[Array, Array]:
        """The log weights and the values of a few points that stand for the latent unknown."""
        if self.dof is None:
            return jnp.zeros(1), jnp.ones(1)
        shape = self.dof + (self.weights > 0).sum()
        values = shape / self.dof * mean_square(shape, _QUANTILES)
        return jnp.full(len(values), -np.log(len(values))), values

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
