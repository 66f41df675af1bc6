"""The data as the samplers take them, their likelihood, and what follows from a draw."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import Array, Scalar
from symbandit._jax.draws import Draws
from symbandit.calculus.arrays import NUMPY
from symbandit.data.arrays import TallyArrays
from symbandit.data.records import Records
from symbandit.errors import InputError
from symbandit.inference.deviance import Deviance
from symbandit.inference.dispersion import LEVEL_95, UNKNOWN, Dispersion, estimate, scatter
from symbandit.inference.misfit import RobustDeviance, spread
from symbandit.inference.values import saturation_depth
from symbandit.problem.problem import Problem
from symbandit.sets.engine import Engine, engine_of


class Observed(NamedTuple):
    """The data as the samplers take them.

    `dispersion` is φ by arm. Where σ is sampled it is instead the square of the unit in which
    σ's prior is stated: 1 for the user's own prior, and else the data's own estimate.
    `spread` is the S of the robust model, and None for the formulas as they stand.
    """

    tally: TallyArrays
    dispersion: Array
    spread: Array | None = None

    @classmethod
    def of(cls, problem: Problem, records: Records, robust: bool = False) -> "Observed":
        """Refuses totals that cannot show a dispersion which nothing else gives."""
        noise, tally = problem.noise, records.arrays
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
        size = None
        if robust:
            with np.errstate(all="ignore"):
                size = spread(engine_of(problem), Deviance.of(noise.family, tally, value), NUMPY)
        shown, dof = scatter(noise, tally, NUMPY)
        if noise.samples_sigma:
            value = value if noise.sigma_prior is None and value < UNKNOWN else np.ones(())
        elif noise.known is None and shown > 0:
            value = Dispersion(shown, np.maximum(dof, 2)).upper(LEVEL_95, NUMPY)
            value = np.maximum(value, noise.family.least_dispersion)
        return cls(tally, value * np.ones(len(problem.names)), size)

    def sigma(self, point: Array) -> Array:
        """σ at points of the prior, whose last row it is."""
        return point[-1] * self.dispersion[0] ** 0.5

    def deviance(self, engine: Engine, point: Array) -> Deviance:
        """At the σ of a point, if that is sampled."""
        is_sampled = engine.problem.noise.samples_sigma
        dispersion = self.sigma(point) ** 2 if is_sampled else self.dispersion
        plain = Deviance.of(engine.family, self.tally, dispersion)
        return plain if self.spread is None else RobustDeviance.around(plain, self.spread)


def log_likelihood(engine: Engine, point: Array, data: Observed, share: Scalar) -> Array:
    """Of a share of the tally's weight, at all parameters and then σ if that is sampled."""
    problem, tally = engine.problem, data.tally
    means = engine.values(point[: len(problem.symbols)])[0][:, None]
    deviance = data.deviance(engine, point).tempered(share)
    by_part = [
        deviance.part(arms)(means[arms], saturation_depth(part)(point[params, None]))[0]
        for part, params, arms in zip(problem.parts, engine.params, engine.arms, strict=True)
    ]
    fit = -jnp.stack(by_part).sum() / 2
    if not problem.noise.samples_sigma:
        return fit
    dof = tally.freedom + (tally.counts > 0)
    return fit + share * scatter_fit(tally.squares, dof, data.sigma(point))


def derived(
    engine: Engine, point: Array, data: Observed, share: Scalar, rng: Array | None
) -> tuple[dict[str, Array], Array]:
    """The variables by arm that go with a draw of the parameters, and the arms' utilities.

    In the robust model the `misfit` τ and the true `mean` are drawn too, given the parameters.
    """
    theta = point[: len(engine.problem.symbols)]
    means, payoffs = engine.values(theta)
    deviance = data.deviance(engine, point).tempered(share)
    if not isinstance(deviance, RobustDeviance) or rng is None:
        return {"mean": means}, payoffs
    parts = [(deviance.part(arms), means[arms, None]) for arms in engine.arms]
    by_tau = jnp.hstack([part.by_tau(part.terms(own)) for part, own in parts])
    draws = Draws(rng)
    tau = engine.for_arms(deviance.draw_tau(by_tau, draws))
    true = deviance.draw_means(means, tau, draws)
    return {"mean": true, "formula": means, "misfit": tau}, engine.payoffs(true, theta)


def scatter_fit(squares: Array, dof: Array, sigma: Array) -> Array:
    """The log likelihood of σ in squared deviations."""
    return -dof.sum() * jnp.log(sigma) - squares.sum() / (2 * sigma**2)
