"""The problem as a NumPyro model. Every sampler takes its prior and likelihood from here."""

import copy
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from symbandit.bayes.dispersion import UNKNOWN, Dispersion, estimate, scatter
from symbandit.bayes.prior import prior_of
from symbandit.calculus.arrays import NUMPY, Backend
from symbandit.data.arrays import TallyArrays
from symbandit.data.records import Data, Records
from symbandit.engine.backend import JAX, Array
from symbandit.engine.deviance import Deviance
from symbandit.engine.draws import Draws
from symbandit.engine.engine import Engine, engine_of
from symbandit.errors import InputError, number
from symbandit.families.family import Family
from symbandit.problem.domain import Values
from symbandit.problem.problem import Problem

_Z_95 = 1.96


class Observed(NamedTuple):
    """The data as the samplers take them.

    `dispersion` is φ by arm. Where σ is sampled it is instead the square of the unit in which
    σ's prior is stated: 1 for the user's own prior, and else the data's own estimate.
    """

    tally: TallyArrays
    dispersion: Array

    @classmethod
    def of(cls, problem: Problem, records: Records) -> "Observed":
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
        shown, dof = scatter(noise, tally, NUMPY)
        if noise.samples_sigma:
            value = value if noise.sigma_prior is None and value < UNKNOWN else np.ones(())
        elif noise.known is None and shown > 0:
            value = Dispersion(shown, np.maximum(dof, 2)).upper(_Z_95**2 / 2, NUMPY)
            value = np.maximum(value, noise.family.least_dispersion)
        return cls(tally, value * np.ones(len(problem.names)))

    def sigma(self, point: Array) -> Array:
        """σ at points of the prior, whose last row it is."""
        return point[-1] * self.dispersion[0] ** 0.5


def log_likelihood(engine: Engine, point: Array, data: Observed) -> Array:
    """Of the tally at one value of all parameters, followed by σ if that is sampled."""
    problem, tally = engine.problem, data.tally
    means = engine.values(point[: len(problem.symbols)])[0][:, None]
    if not problem.noise.samples_sigma:
        return -Deviance.of(engine.family, tally, data.dispersion)(means)[0] / 2
    sigma = data.sigma(point)
    fit = -Deviance.of(engine.family, tally, sigma**2)(means)[0] / 2
    return fit + _scatter(tally.squares, tally.freedom + (tally.counts > 0), sigma)


def _scatter(squares: Array, dof: Array, sigma: Array) -> Array:
    return -dof.sum() * jnp.log(sigma) - squares.sum() / (2 * sigma**2)


def log_density(
    backend: Backend, family: Family, counts: Array, sums: Array, means: Array, dispersion: Array
) -> Array:
    """Of rows of totals: the deviance's term, and a term that is free of the means."""
    # NumPy works out a term that is fixed once, and in 64 bits.
    is_fixed = isinstance(sums, np.ndarray) and isinstance(dispersion, np.ndarray)
    saturated = family.log_saturated(NUMPY if is_fixed else backend, counts, sums, dispersion)
    return saturated - counts * family.divergence(backend, sums / counts, means) / dispersion


class Totals(dist.Distribution):
    """The sums of so many rewards of a family."""

    support = dist.constraints.real
    pytree_data_fields = ("counts", "means", "dispersion")
    pytree_aux_fields = ("family",)

    def __init__(self, family: Family, counts: Array, means: Array, dispersion: Array) -> None:
        super().__init__(batch_shape=np.shape(counts), validate_args=False)
        self.family, self.counts, self.means, self.dispersion = family, counts, means, dispersion

    def log_prob(self, value: Array) -> Array:
        return log_density(JAX, self.family, self.counts, value, self.means, self.dispersion)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        means = jnp.broadcast_to(self.means, self.shape(sample_shape))
        return self.family.total(JAX, Draws(key), self.counts, means, self.dispersion)


def sampled_names(problem: Problem) -> list[str]:
    """The parameters, then σ if it is sampled. Refuses a name that the draws need themselves."""
    names, sigma = [s.name for s in problem.symbols], ["sigma"] * problem.noise.samples_sigma
    pairs = zip(names, problem.domains, strict=True)
    sites = [f"{name}_index" for name, domain in pairs if isinstance(domain, Values)]
    for name in {"chain", "draw", "arm", "row", *sigma, *sites} & set(names):
        raise InputError(f'The draws use the name "{name}" themselves. Rename that parameter.')
    return names + sigma


def numpyro_model(problem: Problem, data: Data = None, *, beta: float = 1) -> Callable[..., None]:
    """An ordinary NumPyro model of the problem, for your own MCMC or SVI.

    The model takes the data (a Tally, a data frame or a log's path) as its one argument; they
    default to the `data` given here. It has a site for each parameter, `mean` by arm, and the
    observed site `reward` by row. Under `Predictive` the rewards are drawn anew: one for each
    row of the data, or for each arm if there are none.

    Args:
        problem: The problem, with its prior.
        data: A Tally, a data frame, or the path of a log file.
        beta: Above 1 it widens the likelihood.

    Returns:
        The model, a function.

    Example:
        >>> problem = sb.load("three-arm")
        >>> from numpyro import handlers
        >>> list(handlers.trace(handlers.seed(sb.numpyro_model(problem), 0)).get_trace())
        ['theta', 'mean']
    """
    shared, beta, noise = engine_of(problem), number("beta", beta), problem.noise
    site = "reward_" if "reward" in sampled_names(problem) else "reward"
    stated = prior_of(problem)
    # JAX remembers the width that it gave a NumPy array, so a 32-bit caller gets arrays of its own.
    by_mode = {True: (shared, stated), False: (Engine(problem), copy.deepcopy(stated))}

    def model(data: Data | Observed = data) -> None:
        engine, prior = by_mode[jnp.result_type(float) == jnp.float64]
        if isinstance(data, Observed):
            rows, observed = None, data
        else:
            rows = problem.records(data)
            observed = Observed.of(problem, rows)
        point = prior.site()
        means = numpyro.deterministic("mean", engine.values(point[: len(problem.symbols)])[0])
        if noise.samples_sigma and noise.sigma_prior is None:
            numpyro.deterministic("sigma", observed.sigma(point))
        with numpyro.handlers.scale(scale=1 / beta):
            if rows is None:
                numpyro.factor(site, log_likelihood(engine, point, observed))
            else:
                observe(rows.finished(), observed, point, means)

    def observe(rows: Records, observed: Observed, point: Array, means: Array) -> None:
        arms, counts, is_predicting = rows.arms, rows.counts, numpyro.get_mask() is False
        if is_predicting and not len(arms):
            if noise.is_open and noise.sigma_prior is None:
                raise InputError(
                    "Only data can show how these rewards scatter. Give the model some."
                )
            arms, counts = np.arange(len(means)), np.ones(len(means))
        if not len(arms):
            return
        dispersion = (
            observed.sigma(point) ** 2 if noise.samples_sigma else observed.dispersion[arms]
        )
        with numpyro.plate("row", len(arms)):
            law = Totals(noise.family, counts, means[arms], dispersion)
            numpyro.sample(site, law, obs=None if is_predicting else rows.sums)
        if noise.samples_sigma and rows.dof.any() and not is_predicting:
            numpyro.factor("scatter", _scatter(rows.squares, rows.dof, observed.sigma(point)))

    return model
