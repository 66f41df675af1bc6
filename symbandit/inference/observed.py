"""The data as a single look at the posterior takes them, and their likelihood at one point.

A point holds all the parameters, and then σ if that is sampled.
"""

from typing import NamedTuple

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
from symbandit.inference.misfit import Scale
from symbandit.inference.model import Indices
from symbandit.inference.posterior import Posterior
from symbandit.inference.values import Values


class Observed(NamedTuple):
    """A tally, with what is fixed from it before any sampling.

    Attributes:
        tally: The rewards.
        dispersion: φ by arm. Where σ is sampled it is instead the square of the unit in which σ's
            prior is stated: 1 for the user's own prior, and else the data's own estimate.
        scale: The scale of the misfit; None for the formulas as they stand.
    """

    tally: TallyArrays
    dispersion: Array
    scale: Scale | None = None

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
        with np.errstate(all="ignore"):
            scale = posterior.scale(Deviance.of(noise.family, tally, value), NUMPY)
        shown, dof = scatter(noise, tally, NUMPY)
        if noise.samples_sigma:
            value = value if noise.sigma_prior is None and value < UNKNOWN else np.ones(())
        elif noise.known is None and shown > 0:
            value = Dispersion(shown, np.maximum(dof, 2)).upper(LEVEL_95, NUMPY)
            value = np.maximum(value, noise.family.least_dispersion)
        return cls(tally, value * np.ones(len(tally.counts)), scale)

    def sigma(self, point: Array) -> Array:
        """σ at points of the prior, whose last row it is."""
        return point[-1] * self.dispersion[0] ** 0.5

    def deviance(self, posterior: Posterior, point: Array) -> Deviance:
        """The posterior's deviance, at the σ of a point if that is sampled."""
        noise = posterior.model.noise
        dispersion = self.sigma(point) ** 2 if noise.samples_sigma else self.dispersion
        return posterior.around(Deviance.of(noise.family, self.tally, dispersion), self.scale)


def log_likelihood(posterior: Posterior, point: Array, data: Observed, share: Scalar) -> Array:
    """The log likelihood of a share of the tally's weight."""
    parts, tally = posterior.model.parts, data.tally
    deviance = data.deviance(posterior, point).tempered(share)

    def of_part(values: Values, at: Indices) -> Array:
        theta = take(point, at.params)[:, None]
        return deviance.part(at.arms)(values(theta)[0], values.depth(theta))[0]

    of_means = -parts.by_number(parts.map(of_part, at_once=True)).sum() / 2
    if not posterior.model.noise.samples_sigma:
        return of_means
    dof = tally.freedom + (tally.counts > 0)
    return of_means + share / posterior.beta * scatter_fit(tally.squares, dof, data.sigma(point))


def scatter_fit(squares: Array, dof: Array, sigma: Array) -> Array:
    """The log likelihood of σ in squared deviations."""
    return -dof.sum() * jnp.log(sigma) - squares.sum() / (2 * sigma**2)
