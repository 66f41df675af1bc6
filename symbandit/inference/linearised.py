"""The data of any family as normal observations on the link's scale, for random effects.

    z = link(m̂) + (ȳ − m̂)·link′(m̂),   with the working weight W = w / (V(m̂)·link′(m̂)²)

Here w is a cell's count over its dispersion (McCullagh and Nelder, 1989). The fitted mean m̂ comes
from the effects alone, with a wide scale and no formula. So a cell with no sale, or one, is
linearised at the rate of its neighbours, and never at its own. Arrays are of groups by cells.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import JAX, Array
from symbandit.calculus.arrays import Backend
from symbandit.problem.families.family import IDENTITY, Family

_WIDE_SCALE, _NEWTON_STEPS = 2.0, 3


def _shrunk(backend: Backend, family: Family, weights: Array, sums: Array, guess: Array) -> Array:
    """The mean of some data, together with half an event's worth of data at a guess."""
    imagined = 0.5 * family.variance(backend, guess) * family.stretch(backend, guess) ** 2
    return (sums + imagined * guess) / (weights + imagined)


def overall_mean(backend: Backend, family: Family, weights: Array, observed: Array) -> Array:
    """The mean of all the data, kept clear of the ends of the family's range."""
    xp, total, sums = backend[0], weights.sum(), (weights * observed).sum()
    mean = sums / (total + (total == 0))
    is_inside = (family.link.low < mean) & (mean < family.link.high)
    guess = xp.where(is_inside, mean, family.unlinked(backend, xp.zeros(())))
    return _shrunk(backend, family, total, sums, guess)


class Linearised(NamedTuple):
    """The data, with their `fitted` means m̂, their `response` z and the `precision` √W."""

    weights: Array
    observed: Array
    fitted: Array
    response: Array
    precision: Array

    @classmethod
    def at(
        cls, backend: Backend, family: Family, weights: Array, observed: Array, fitted: Array
    ) -> "Linearised":
        """The data, linearised at these means."""
        stretch = family.stretch(backend, fitted)
        response = family.linked(backend, fitted) + (observed - fitted) * stretch
        precision = backend[0].sqrt(weights / family.variance(backend, fitted)) / stretch
        return cls(weights, observed, fitted, response, precision)

    @classmethod
    def of(
        cls, backend: Backend, family: Family, weights: Array, observed: Array, loadings: Array
    ) -> "Linearised":
        """The data, linearised at the fit of effects with these loadings, by Newton's method."""
        xp = backend[0]
        if family.link is IDENTITY:
            return cls.at(backend, family, weights, observed, observed)
        overall = overall_mean(backend, family, weights, observed)
        level = family.linked(backend, overall)
        fitted = _shrunk(backend, family, weights, weights * observed, overall)
        for _ in range(_NEWTON_STEPS):
            data = cls.at(backend, family, weights, observed, fitted)
            design = (loadings * data.precision[..., None]).swapaxes(1, 2)
            normal = design @ design.swapaxes(1, 2)
            ridge = _WIDE_SCALE**-2 + 1e-14 * normal.max((1, 2), keepdims=True)
            target = design @ (data.precision * (data.response - level))[..., None]
            effects = xp.linalg.solve(normal + ridge * np.eye(normal.shape[1]), target)
            fitted = family.unlinked(backend, level + (loadings @ effects)[..., 0].clip(-25, 25))
        return cls.at(backend, family, weights, observed, fitted)

    def _one_sided(self, family: Family, residuals: Array) -> Array:
        """No mean is too low for a cell with no event, or too high for one with only events."""
        observed = self.observed[..., None]
        is_beyond = jnp.where(
            residuals > 0, observed <= family.link.low, observed >= family.link.high
        )
        return jnp.where(is_beyond | (self.weights[..., None] == 0), 0, residuals)

    def link_residuals(self, family: Family, means: Array) -> Array:
        """√W·(z − link(μ)), for means with columns on a last axis."""
        gaps = self.response[..., None] - family.linked(JAX, means)
        return self._one_sided(family, self.precision[..., None] * gaps)

    def _pearson(self, family: Family) -> Array:
        spread = jnp.sqrt(self.weights / family.variance(JAX, self.fitted))
        return (self.observed - self.fitted) * spread

    def residuals(self, family: Family, means: Array, divergences: Array) -> Array:
        """The same near m̂. Further out they grow as the exact deviance does, and not as a parabola.

        The step from m̂ to μ is the signed root of their deviance, from the `divergences`.
        """
        if family.link is IDENTITY:
            return self.link_residuals(family, means)
        step = jnp.sign(means - self.fitted[..., None]) * jnp.sqrt(2 * divergences + 1e-30)
        residuals = self._pearson(family)[..., None] - jnp.sqrt(self.weights)[..., None] * step
        return self._one_sided(family, residuals)

    def offset(self, family: Family) -> Array:
        """By group, what makes the squared residuals add up to the exact deviance at m̂."""
        exact = 2 * self.weights * family.divergence(JAX, self.observed, self.fitted)
        return (exact - self._pearson(family) ** 2).sum(1)
