"""The data as a single look at the posterior takes them, and their likelihood at one point.

A point holds all the parameters, and then σ if that is sampled.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import Array, Scalar
from symbandit.calculus.arrays import NUMPY
from symbandit.calculus.stack import take
from symbandit.data.arrays import TallyArrays
from symbandit.errors import InputError
from symbandit.inference.deviance import Deviance
from symbandit.inference.dispersion import (
    LEVEL_95,
    UNKNOWN,
    Dispersion,
    estimate,
    excess_scatter,
    scatter,
)
from symbandit.inference.even import Densities
from symbandit.inference.misfit import Scale
from symbandit.inference.model import Indices
from symbandit.inference.posterior import Posterior
from symbandit.inference.values import Values


class Observed(NamedTuple):
    """A tally, with what is fixed from it before any sampling.

    Attributes:
        tally: The rewards.
        dispersion: φ by arm; where σ is sampled, its estimate.
        unit: That of σ's prior: 1 for the user's own prior, and else the data's own estimate.
        scale: The scale of the misfit; None for the formulas as they stand.
        densities: The working model's even priors, if it has any.
    """

    tally: TallyArrays
    dispersion: Array
    unit: Array
    scale: Scale | None = None
    densities: Densities | None = None

    @classmethod
    def of(cls, posterior: Posterior, tally: TallyArrays) -> "Observed":
        """Prepare a tally. Totals are refused if neither they nor the problem give a φ."""
        noise = posterior.model.noise
        if noise.is_open and not tally.freedom.any() and (tally.counts > 1).any():
            raise InputError(
                "One total for each arm does not show how the rewards scatter. Give single "
                "rewards, several totals for an arm, or an sd column"
                + ("; or state sigma." if noise.family.takes_sigma else ".")
            )
        value = estimate(noise, tally, NUMPY).value
        if tally.counts.any() and np.max(value) >= UNKNOWN:
            raise InputError(
                "The rewards so far are all alike, so they do not show how much rewards scatter. "
                + ("Gather more, or state sigma." if noise.family.takes_sigma else "Gather more.")
            )
        if posterior.misfit:
            value = value * excess_scatter(noise, tally, NUMPY)
        if noise.samples_sigma and value >= UNKNOWN:
            value = np.ones(())
        unit = value**0.5 if noise.samples_sigma and noise.sigma_prior is None else 1.0
        shown, dof = scatter(noise, tally, NUMPY)
        if not noise.samples_sigma and noise.known is None and shown > 0:
            value = Dispersion(shown, np.maximum(dof, 2)).upper(LEVEL_95, NUMPY)
            value = np.maximum(value, noise.family.least_dispersion)
        with np.errstate(all="ignore"):
            plain = Deviance.of(noise.family, tally, value)
            scale, densities = posterior.scale(plain, NUMPY), posterior.densities(plain, NUMPY)
        return cls(tally, value * np.ones(len(tally.counts)), np.asarray(unit), scale, densities)

    def without_data(self) -> "Observed":
        """The same scales and priors with no rewards, for draws from the prior."""
        scale = self.scale
        if scale and scale.curves:
            effects = scale.curves.effects._replace(gains=0 * scale.curves.effects.gains)
            scale = scale._replace(curves=scale.curves._replace(effects=effects))
        return self._replace(tally=jax.tree.map(np.zeros_like, self.tally), scale=scale)

    def sigma(self, point: Array) -> Array:
        """σ at points of the prior, whose last row it is."""
        return point[-1] * self.unit

    def deviance(self, posterior: Posterior, point: Array) -> Deviance:
        """The posterior's deviance, at the σ of a point if that is sampled."""
        noise = posterior.model.noise
        plain = Deviance.of(noise.family, self.tally, self.dispersion)
        deviance = posterior.around(plain, self.scale)
        if not noise.samples_sigma:
            return deviance
        return deviance.tempered(self.dispersion[0] / self.sigma(point) ** 2)


def log_likelihood(posterior: Posterior, point: Array, data: Observed, share: Scalar) -> Array:
    """The log likelihood of a share of the tally's weight."""
    parts, tally = posterior.model.parts, data.tally
    deviance = data.deviance(posterior, point).tempered(share)

    def of_part(values: Values, at: Indices) -> Array:
        theta = take(point, at.params)[:, None]
        return deviance.part(at.arms, at.segments)(values(theta)[0], values.depth(theta))[0]

    of_means = -parts.by_number(parts.map(of_part, at_once=True)).sum() / 2
    if not posterior.model.noise.samples_sigma:
        return of_means
    dof = tally.freedom + (tally.counts > 0)
    return of_means + share / posterior.beta * scatter_fit(tally.squares, dof, data.sigma(point))


def scatter_fit(squares: Array, dof: Array, sigma: Array) -> Array:
    """The log likelihood of σ in squared deviations."""
    return -dof.sum() * jnp.log(sigma) - squares.sum() / (2 * sigma**2)
