"""A prior that is even in how far a parameter moves the means (after Bornkamp, 2012).

    p(θ_j) = 0.8 × g_j(θ_j) / ∫g_j + 0.2 × uniform,   g_j = Σ_cells E |∂μ/∂θ_j| / √V(μ)

The expectation is over the other parameters. The density is linear between 64 knots, which crowd
towards the ends of the range. Heights are arrays of parameters by knots, as multiples of the
uniform density. Coordinates are arrays of parameters by points.
"""

from types import ModuleType
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import random
from scipy import special

from symbandit._jax.backend import Array
from symbandit.inference.factors import Prior

UNIFORM_SHARE = 0.2
_SCORES = np.linspace(-3.5, 3.5, 64)
INNER_KNOTS = special.expit(np.sinh(_SCORES))
_KNOTS = np.r_[0, INNER_KNOTS[1:-1], 1]
_WIDTHS = np.diff(_KNOTS)
_ENDLESS = 0.01
"""An integral counts as infinite if this share of it lies in the two outermost stretches."""


def _masses(heights: Array) -> Array:
    """The mass between each knot and the next."""
    return (heights[..., 1:] + heights[..., :-1]) / 2 * _WIDTHS


def heights_of(xp: ModuleType, slopes: Array) -> Array:
    """The heights that go with g at the knots. They are 1 where its integral is 0 or infinite."""
    masses = _masses(slopes)
    total = masses.sum(1, keepdims=True)
    is_proper = (masses[:, :1] + masses[:, -1:] < _ENDLESS * total) & (total > 1e-200)
    even = xp.where(is_proper, slopes, 1) / xp.where(is_proper, total, 1)
    heights: Array = UNIFORM_SHARE + (1 - UNIFORM_SHARE) * even
    return heights


class Densities(NamedTuple):
    """The even priors. A parameter that keeps its own prior has the heights 1 and is not marked."""

    is_even: Array
    low: Array
    width: Array
    heights: Array

    def part(self, params: Array) -> "Densities":
        """The densities of some of the parameters."""
        return Densities(*(jnp.asarray(x)[params] for x in self))

    def _shares(self, z: Array) -> Array:
        return jnp.clip((z - self.low[:, None]) / self.width[:, None], 0, 1)

    def _ends(self, index: Array) -> tuple[Array, Array]:
        """The heights at some knots, and the slopes from there to the next."""
        left, right = (jnp.take_along_axis(self.heights, index + i, 1) for i in (0, 1))
        return left, (right - left) / jnp.asarray(_WIDTHS)[index]

    def _below(self) -> Array:
        masses = _masses(jnp.asarray(self.heights))
        return masses.cumsum(1) - masses

    def _at(self, shares: Array) -> tuple[Array, Array]:
        """The height at shares of the range, and the mass below them."""
        inner = jnp.clip(shares, INNER_KNOTS[0], INNER_KNOTS[-1])
        score = jnp.arcsinh(jnp.log(inner / (1 - inner))).clip(_SCORES[0], _SCORES[-1])
        index = ((score - _SCORES[0]) / np.diff(_SCORES)[0]).astype(int).clip(0, len(_WIDTHS) - 1)
        (left, slope), step = self._ends(index), shares - jnp.asarray(_KNOTS)[index]
        below = jnp.take_along_axis(self._below(), index, 1)
        return jnp.maximum(left + slope * step, UNIFORM_SHARE), below + (
            left + slope * step / 2
        ) * step

    def log_ratios(self, z: Array) -> Array:
        """The log of the density over that of the parameter's own prior."""
        height, _ = self._at(self._shares(z))
        return jnp.log(height)

    def log_mass_ratio(self, low: Array, high: Array) -> Array:
        """The same for the mass of boxes."""
        start, stop = self._shares(low), self._shares(high)
        (height, before), (_, after) = self._at(start), self._at(stop)
        return jnp.log(
            jnp.where(stop - start > 1e-10, (after - before) / (stop - start), height)
        ).sum(0)

    def moved(self, z: Array) -> Array:
        """Draws of the even priors, from those of the parameters' own."""
        shares, below = self._shares(z), self._below()
        index = (below[:, None, 1:] <= shares[..., None]).sum(2)
        (left, slope), mass = self._ends(index), shares - jnp.take_along_axis(below, index, 1)
        step = 2 * mass / (left + jnp.sqrt(jnp.maximum(left**2 + 2 * slope * mass, 0)))
        share = jnp.clip(jnp.asarray(_KNOTS)[index] + step, 1e-15, 1 - 1e-15)
        return jnp.where(self.is_even[:, None], self.low[:, None] + self.width[:, None] * share, z)


class _Law(dist.Distribution):
    """The even prior of one parameter, for NumPyro."""

    pytree_data_fields = ("densities",)

    def __init__(self, densities: Densities) -> None:
        super().__init__(validate_args=False)
        self.densities = densities

    @dist.constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> dist.constraints.Constraint:
        (low,), (width,) = self.densities.low, self.densities.width
        return dist.constraints.interval(low, low + width)

    def log_prob(self, value: Array) -> Array:
        log_ratios = self.densities.log_ratios(jnp.reshape(value, (1, -1)))
        return log_ratios.reshape(jnp.shape(value)) - jnp.log(self.densities.width[0])

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        uniform = (
            self.densities.low + self.densities.width * random.uniform(key, sample_shape).ravel()
        )
        return self.densities.moved(uniform[None]).reshape(sample_shape)


class EvenPrior(Prior):
    """A prior in which some of the first parameters are even in the means, and not uniform."""

    def __init__(self, prior: Prior, densities: Densities) -> None:
        vars(self).update(vars(prior))
        self._densities, self._count = densities, len(densities.low)

    def site(self) -> Array:
        """Sample the parameters inside a NumPyro model. The marks must be known before tracing."""
        pieces = []
        for factor, rows in self.factors:
            if rows[0] < self._count and self._densities.is_even[rows[0]]:
                law = _Law(self._densities.part(rows))
                pieces.append(numpyro.sample(factor.names[0], law)[None])
            else:
                pieces.append(factor.site())
        return self._joined(pieces)

    def sample(self, rng: Array, count: int) -> Array:
        z = super().sample(rng, count)
        return jnp.concatenate([self._densities.moved(z[: self._count]), z[self._count :]])

    def log_probs(self, z: Array) -> Array:
        log_ratios = self._densities.log_ratios(z[: self._count])
        return jnp.asarray(super().log_probs(z)).at[: self._count].add(log_ratios)

    def log_prob(self, z: Array) -> Array:
        return super().log_prob(z) + self._densities.log_ratios(z[: self._count]).sum(0)

    def log_mass(self, low: Array, high: Array) -> Array:
        return super().log_mass(low, high) + self._densities.log_mass_ratio(low, high)


def evened(prior: Prior, densities: Densities | None) -> Prior:
    """The prior with these densities in place of its uniform ones, if there are any."""
    return prior if densities is None else EvenPrior(prior, densities)
