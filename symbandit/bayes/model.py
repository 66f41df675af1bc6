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
from symbandit.problem.domain import Values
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
    scatter = -spare * jnp.log(sigma) - tally.squares.sum() / (2 * sigma**2)
    return (log_likelihood(means, tally, sigma, 1)[0] + scatter) / beta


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


def check_names(problem: Problem) -> None:
    """Refuse a parameter whose name the draws need for something else."""
    taken = {"chain", "draw", "arm", "row", *["sigma"] * (problem.sigma_prior is not None)}
    pairs = zip(problem.symbols, problem.domains, strict=True)
    taken |= {f"{symbol}_index" for symbol, domain in pairs if isinstance(domain, Values)}
    for name in taken & {symbol.name for symbol in problem.symbols}:
        raise InputError(f'The draws use the name "{name}" themselves. Rename that parameter.')


def numpyro_model(problem: Problem, data: Any = None, *, beta: float = 1) -> Callable[..., None]:
    """An ordinary NumPyro model of the problem, for your own MCMC or SVI.

    The model takes the data (a Tally, a data frame or a log's path) as its one argument; they
    default to the `data` given here. It has a site for each parameter, `mean` by arm, and the
    observed site `reward` by row. Under `Predictive` the rewards are drawn anew: one for each
    row of the data, or for each arm if there are none.
    """
    shared, beta = engine_of(problem), number("beta", beta)
    check_names(problem)
    stated = prior_of(problem, None, problem.sigma_prior is not None)
    # JAX remembers the width that it gave a NumPy array, so a 32-bit caller gets arrays of its own.
    by_mode = {True: (shared, stated), False: (Engine(problem), copy.deepcopy(stated))}
    site = "reward_" if any(symbol.name == "reward" for symbol in problem.symbols) else "reward"

    def model(data: Any = data) -> None:
        engine, prior = by_mode[jnp.result_type(float) == jnp.float64]
        point = prior.site()
        means = numpyro.deterministic("mean", engine.values(point[: len(problem.symbols)])[0])
        if isinstance(data, TallyArrays):
            numpyro.factor(site, joint_log_likelihood(engine, point, data, beta))
            return
        is_predicting, rows = numpyro.get_mask() is False, problem.records(data)
        arms, counts, sums, squares = (
            x[(rows.counts > 0) & ~np.isnan(rows.sums)]
            for x in (rows.arms, rows.counts, rows.sums, rows.squares)
        )
        if is_predicting and not len(arms):
            arms, counts = np.arange(engine.n_arms), np.ones(engine.n_arms)
        if not len(arms):
            return
        sigma = engine.sigma[arms] if problem.sigma_prior is None else point[-1]
        if problem.is_bernoulli:
            limits = jnp.finfo(means.dtype)
            law = dist.Binomial(
                counts.astype(int), jnp.clip(means, limits.tiny, 1 - limits.epsneg)[arms]
            )
        else:
            law = dist.Normal(counts * means[arms], sigma * np.sqrt(counts))
        with numpyro.handlers.scale(scale=1 / beta):
            with numpyro.plate("row", len(arms)):
                numpyro.sample(site, law, obs=None if is_predicting else sums)
            if problem.sigma_prior is not None and (counts > 1).any() and not is_predicting:
                arrays_of(problem, data)
                spread = (counts - 1).sum() * jnp.log(sigma) + squares.sum() / (2 * sigma**2)
                numpyro.factor("scatter of totals", -spread)

    return model
