"""The problem as a NumPyro model. Every sampler takes its prior and likelihood from here."""

import copy
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from symbandit.bayes.prior import prior_of
from symbandit.engine.backend import Array
from symbandit.engine.engine import Engine, engine_of
from symbandit.engine.tally import TallyArrays
from symbandit.errors import InputError, number
from symbandit.problem.problem import Problem


def log_likelihood(means: Array, tally: TallyArrays, sigma: Array | None, beta: float) -> Array:
    """Of a tally at columns of means: μ̂_k ~ Normal(μ_k, β σ_k² / n_k), or binomial if σ is None."""
    counts, sums, observed = (x[:, None] for x in (tally.counts, tally.sums, tally.means))
    if sigma is None:
        limits = jnp.finfo(means.dtype)
        chances = jnp.clip(means, limits.tiny, 1 - limits.epsneg)
        terms = dist.Binomial(counts, chances, validate_args=False).log_prob(sums) / beta
    else:
        scale = sigma * jnp.sqrt(beta / jnp.maximum(counts, 1))
        terms = dist.Normal(means, scale, validate_args=False).log_prob(observed)
    return jnp.where(counts > 0, terms, 0).sum(0)


def part_log_likelihood(
    engine: Engine, g: int, means: Array, tally: TallyArrays, beta: float
) -> Array:
    """The same for the arms of one part, with a known σ."""
    arms = engine.arms[g]
    sigma = None if engine.problem.is_bernoulli else engine.sigma[arms, None]
    return log_likelihood(means, tally.of(arms), sigma, beta)


def joint_log_likelihood(engine: Engine, point: Array, tally: TallyArrays, beta: float) -> Array:
    """The same at one value of all parameters, followed by σ if that has a prior."""
    problem = engine.problem
    means = engine.values(point[: len(problem.symbols)])[0][:, None]
    if problem.sigma_prior is None:
        return log_likelihood(
            means, tally, None if problem.is_bernoulli else engine.sigma[:, None], beta
        )[0]
    sigma, spare = point[-1], jnp.maximum(tally.counts - 1, 0).sum()
    scatter = -spare * jnp.log(sigma) - tally.squares.sum() / (2 * beta * sigma**2)
    return log_likelihood(means, tally, sigma, beta)[0] + scatter


def arrays_of(problem: Problem, data: Any) -> TallyArrays:
    """The data as the model takes them."""
    if isinstance(data, TallyArrays):
        return data
    tally = TallyArrays(*problem.records(data).totals()[:3, 0])
    if problem.sigma_prior is not None and np.isnan(tally.squares).any():
        raise InputError(
            "Totals alone say too little about sigma. Give single rewards, or a known sigma."
        )
    return tally


def numpyro_model(problem: Problem, data: Any = None, *, beta: float = 1) -> Callable[..., None]:
    """An ordinary NumPyro model of the problem, for your own MCMC or SVI.

    The model takes the data (a Tally, a data frame or a log's path) as its one argument; they
    default to the `data` given here. It has a site for each parameter, and `mean` by arm.
    """
    shared, beta = engine_of(problem), number("beta", beta)
    stated = prior_of(problem, None, problem.sigma_prior is not None)
    # JAX remembers the width that it gave a NumPy array, so a 32-bit caller gets arrays of its own.
    by_mode = {True: (shared, stated), False: (Engine(problem), copy.deepcopy(stated))}

    def model(data: Any = data) -> None:
        engine, prior = by_mode[jnp.result_type(float) == jnp.float64]
        point = prior.site()
        numpyro.deterministic("mean", engine.values(point[: len(problem.symbols)])[0])
        numpyro.factor(
            "reward", joint_log_likelihood(engine, point, arrays_of(problem, data), beta)
        )

    return model
