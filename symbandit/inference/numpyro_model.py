"""The problem as a NumPyro model. The other samplers share its prior and likelihood."""

import copy
from collections.abc import Callable
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from symbandit._jax.backend import JAX, Array
from symbandit._jax.draws import Draws
from symbandit.calculus.arrays import NUMPY, Backend
from symbandit.data.records import Data
from symbandit.data.statistics import Statistics
from symbandit.errors import InputError, number
from symbandit.inference.even import evened
from symbandit.inference.logs import counted
from symbandit.inference.observed import Observed, log_likelihood, scatter_fit
from symbandit.inference.posterior import stated_posterior, working_posterior
from symbandit.inference.prior import prior_of
from symbandit.inference.values import derived_at
from symbandit.problem.between_steps import covered
from symbandit.problem.domain import Values
from symbandit.problem.families.family import Family
from symbandit.problem.problem import Problem


def log_density(
    backend: Backend, family: Family, counts: Array, sums: Array, means: Array, dispersion: Array
) -> Array:
    """The log density of rows of totals: the deviance's term, and one free of the means."""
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


def sampled_names(problem: Problem, robust: bool = False) -> list[str]:
    """The parameters, then σ if it is sampled. Refuses a name that the draws need themselves."""
    names, sigma = [s.name for s in problem.symbols], ["sigma"] * problem.noise.samples_sigma
    pairs = zip(names, problem.domains, strict=True)
    sites = [f"{name}_index" for name, domain in pairs if isinstance(domain, Values)]
    sites += ["formula", "misfit", "seed", "marginal"] * robust
    for name in {"chain", "draw", "arm", "row", *sigma, *sites} & set(names):
        raise InputError(f'The draws use the name "{name}" themselves. Rename that parameter.')
    return names + sigma


def _site_key() -> Array:
    """A random key that changes with each draw, also in a sampler that hands the model none."""
    seed = jax.lax.stop_gradient(numpyro.sample("seed", dist.Normal()))
    bits = jax.lax.bitcast_convert_type(jnp.float32(seed), jnp.uint32)
    return jax.random.fold_in(jax.random.key(0), bits)


def numpyro_model(
    problem: Problem, data: Data = None, *, beta: float = 1, robust: bool = False
) -> Callable[..., None]:
    """An ordinary NumPyro model of the problem, for your own MCMC or SVI.

    The model takes the data (a Tally, a data frame or a log's path) as its one argument; they
    default to the `data` given here. It has a site for each parameter and derived quantity, `mean`
    by arm, and the observed site `reward` by row. Under `Predictive` the rewards are drawn anew:
    one for each row of the data, or for each arm if there are none.

    Args:
        problem: The problem, with its prior.
        data: A Tally, a data frame, or the path of a log file.
        beta: The factor on the variance of the rewards. Above 1 it widens the likelihood.
        robust: Lets each true `mean` miss its `formula` by about `misfit`, as `RobustThompson`
            does. These are integrated out of the density, and drawn given the parameters.

    Returns:
        The model, a function.

    Examples:
        >>> problem = sb.load("three-arm")
        >>> from numpyro import handlers
        >>> list(handlers.trace(handlers.seed(sb.numpyro_model(problem), 0)).get_trace())
        ['theta', 'mean']
    """
    problem, data = covered(problem, data)
    noise, beta = problem.noise, number("beta", beta)
    site = "reward_" if "reward" in sampled_names(problem, robust) else "reward"
    in_64_bits = (
        working_posterior(problem, None, beta) if robust else stated_posterior(problem, beta),
        prior_of(problem, stand_ins=robust, with_sigma=True),
    )
    # JAX remembers the width that it gave a NumPy array, so a 32-bit caller gets arrays of its own.
    in_32_bits = cache(lambda: copy.deepcopy(in_64_bits))

    def model(data: Data | Observed = data) -> None:
        posterior, prior = in_64_bits if jnp.result_type(float) == jnp.float64 else in_32_bits()
        if isinstance(data, Observed):
            rows, observed = None, data
        else:
            rows = counted(problem, data).adjusted
            observed = Observed.of(posterior, rows.by_cell)
        densities = observed.densities
        if densities and posterior.movement:  # which parameters are even is known before tracing
            densities = densities._replace(is_even=posterior.movement.is_even)
        point = evened(prior, densities).site()
        if noise.samples_sigma and noise.sigma_prior is None:
            numpyro.deterministic("sigma", observed.sigma(point))
        if rows is None or (robust and numpyro.get_mask() is not False):
            numpyro.factor(
                "marginal" if robust else site, log_likelihood(posterior, point, observed, 1.0)
            )
        if rows is None:
            return
        theta = point[: len(problem.symbols)]
        if robust:
            at, deviance_at = jax.lax.stop_gradient(point), partial(observed.deviance, posterior)
            by_arm = posterior.draw_at(at[:, None], deviance_at, observed.tally, _site_key()).by_arm
        else:
            by_arm = {"mean": posterior.model.values(theta)[0]}
        for name, value in (by_arm | derived_at(problem, theta)).items():
            numpyro.deterministic(name, value)
        # The robust model's rewards count through the marginal. Their site serves ArviZ alone.
        with numpyro.handlers.scale(scale=1e-30 if robust else 1 / beta):
            observe(rows.finished(), observed, point, by_arm["mean"])

    def observe(rows: Statistics, observed: Observed, point: Array, means: Array) -> None:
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
        if noise.samples_sigma and rows.dof.any() and not (is_predicting or robust):
            numpyro.factor("scatter", scatter_fit(rows.squares, rows.dof, observed.sigma(point)))

    return model
