"""Independent chains of draws from the posterior, as arrays of chains by draws by parameters.

A chain is either resampled from fine grids of its own, or is one run of NumPyro's NUTS. Where σ is
sampled, it follows the parameters on the last axis.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import infer

from symbandit._jax import keys
from symbandit._jax.backend import Array
from symbandit._jax.programs import jit
from symbandit.inference import smc
from symbandit.inference.even import Densities, evened
from symbandit.inference.factors import Prior
from symbandit.inference.methods import Grid, Mixture, Quality, steps
from symbandit.inference.numpyro_model import numpyro_model, sampled_names
from symbandit.inference.observed import Observed, log_likelihood
from symbandit.inference.posterior import Draw, Posterior
from symbandit.problem.problem import Problem

Shape = tuple[int, int]
_EFFORT = 5


def _jointly(
    posterior: Posterior, priors: tuple[Prior, ...], data: Observed, rng: Array, quality: Quality
) -> Grid:
    """A grid from SMC on all the parameters and σ together, with one prior for each rival.

    Unlike those of a method's grid, its weights already include the likelihood.
    """
    mixture = posterior.methods.first if isinstance(posterior.methods.first, Mixture) else None

    def of_rival(rival: int, stated: Prior) -> Grid:
        densities = data.densities
        if mixture and densities:
            densities = densities.part(np.array(mixture.layout.rows[rival]))
        prior = evened(stated, densities)

        def at(z: Array) -> smc.ByShare:
            theta = prior.theta(z)
            points = mixture.layout.embedded(jnp, rival, theta) if mixture else theta
            of_points = jax.vmap(partial(log_likelihood, posterior), (1, None, None))
            return lambda share: of_points(points, data, share)

        mover = smc.together(prior, at, steps(quality, prior.size))
        count = quality.particles
        z, log_evidence = smc.temper(jax.random.fold_in(rng, rival), prior, at, count, mover)
        theta, log_weights = prior.theta(z), jnp.full(count, log_evidence - np.log(count))
        return Grid(theta, theta, np.zeros((0, count)), log_weights)

    grids = [of_rival(*pair) for pair in enumerate(priors)]
    return mixture.mixed(grids) if mixture else grids[0]


@jit("soon", 3)
def by_grids(
    posterior: Posterior,
    joint_priors: tuple[Prior, ...],
    shape: Shape,
    data: Observed,
    seed: Array,
    effort: Array | int = 1,
) -> tuple[Array, Array | None]:
    """The chains, each from its own grids so that R-hat can compare them; and rivals' chances.

    Each part has its own method, unless there are `joint_priors` to sample all parts together.
    """
    chains, draws = shape
    quality = Quality(max(2 * draws, 2000), _EFFORT * effort, is_fine=True)

    def chain(rng: Array) -> tuple[Array, Array | None]:
        rng, for_members, for_order = jax.random.split(rng, 3)
        if joint_priors:
            grid = _jointly(posterior, joint_priors, data, rng, quality)
            members = smc.resample(grid.log_weight, jax.random.uniform(for_members), draws)
            points = grid.points(members)
            log_evidence = posterior.methods.first.by_rival(grid, grid.log_weight)
        else:
            deviance = data.deviance(posterior, np.zeros(0))
            points, log_evidence = posterior.points(deviance, rng, quality, draws)
        return jax.random.permutation(for_order, points.T), log_evidence

    points, log_evidence = jax.lax.map(chain, jax.random.split(keys.key(seed), chains))
    if log_evidence is None:
        return points, None
    return points, jax.nn.softmax(jax.nn.logsumexp(log_evidence, 0))


@jit("soon", 1)
def completed(posterior: Posterior, data: Observed, points: Array, seed: Array) -> Draw:
    """Each point with its means and utilities.

    Where the working model holds the means to an order, each try takes a new point from the chain.
    """

    def one(chain: Array, point: Array, rng: Array) -> Draw:
        choices = point[:, None] if posterior.ranks is None else chain.T
        return posterior.draw_at(choices, partial(data.deviance, posterior), data.tally, rng)

    rngs = jax.random.split(keys.stream(seed, 0, keys.Purpose.CHOOSE), points.shape[:2])
    return jax.vmap(jax.vmap(one, (None, 0, 0)))(points, points, rngs)


@jit("soon", 2)
def from_prior(stated: Prior, count: int, seed: Array, even: Densities | None = None) -> Array:
    """Draws from a prior, a row each. Row i depends only on the seed and on i."""
    prior = evened(stated, even)

    def one(run: Array) -> Array:
        return prior.theta(prior.sample(keys.stream(seed, run, keys.Purpose.TRUTH), 1))[:, 0]

    return jax.vmap(one)(np.arange(count))


@jit("fast", 3)
def _nuts(problem: Problem, beta: float, shape: Shape, data: Observed, rngs: Array) -> Any:
    model = numpyro_model(problem, beta=beta, robust=data.scale is not None)
    kernel = infer.NUTS(
        model, dense_mass=True, target_accept_prob=0.9, init_strategy=infer.init_to_sample
    )

    def chain(rng: Array) -> Any:
        mcmc = infer.MCMC(kernel, num_warmup=1000, num_samples=shape[1], progress_bar=False)
        mcmc.run(rng, data, extra_fields=("diverging",))
        return mcmc.get_samples(), mcmc.get_extra_fields()["diverging"]

    return jax.lax.map(chain, rngs)


def by_nuts(
    problem: Problem, beta: float, shape: Shape, data: Observed, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The chains of NUTS, from starts drawn from the prior; and which transitions diverged."""
    rngs = jax.random.split(jax.random.key(seed), shape[0])
    samples, diverging = _nuts(problem, beta, shape, data, rngs)
    points = np.stack([samples[name] for name in sampled_names(problem)], axis=-1)
    return points, np.asarray(diverging)
