"""Many draws of the parameters from one posterior, as arrays of chains by draws by parameters."""

from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import infer

from symbandit.bayes import smc
from symbandit.bayes.approximation import approximations
from symbandit.bayes.model import Observed, log_likelihood, numpyro_model, sampled_names
from symbandit.bayes.prior import Prior, prior_of
from symbandit.engine import keys
from symbandit.engine.backend import Array, jit
from symbandit.engine.deviance import Deviance
from symbandit.engine.engine import Engine
from symbandit.problem.parts import Boxes

Shape = tuple[int, int]


def _tempered(rng: Array, prior: Prior, fit: smc.LogDensity, shape: Shape) -> Array:
    """Each chain is an SMC run of its own, so that R-hat compares independent runs."""
    size = sum(len(rows) for _, rows in prior.factors)

    def chain(rng: Array) -> Array:
        first, second = jax.random.split(rng)
        z = smc.temper(first, prior, fit, max(2 * shape[1], 2000), 20 + 10 * size)
        return prior.theta(jax.random.permutation(second, z)[: shape[1]].T)

    return jnp.moveaxis(jax.lax.map(chain, jax.random.split(rng, shape[0])), 1, 0)


@jit("soon", static_argnums=(0, 1, 2, 3))
def by_parts(
    engine: Engine, beta: float, shape: Shape, only_smc: bool, data: Observed, seed: Array
) -> Array:
    """By integration over the atlas for a line or a table, and by tempered SMC for the rest."""
    rng = keys.key(seed)
    if only_smc or engine.problem.noise.samples_sigma:
        prior = prior_of(engine.problem)
        found = _tempered(
            rng, prior, lambda z: log_likelihood(engine, prior.theta(z), data) / beta, shape
        )
        return jnp.moveaxis(found, 0, -1)
    draws = []
    for g, part in enumerate(approximations(engine)):
        own = jax.random.fold_in(rng, g)
        deviance = Deviance.of(engine.family, data.tally, beta * data.dispersion).part(part.arms)
        if isinstance(engine.problem.parts[g], Boxes):
            draws.append(_tempered(own, part.prior, part.fit_of(deviance), shape))
        else:
            one = partial(
                part.draw, part.build(deviance, own, fine=True).weighed(deviance), deviance
            )
            draws.append(
                jax.vmap(one, out_axes=1)(jax.random.split(own, shape[0] * shape[1])).reshape(
                    -1, *shape
                )
            )
    return jnp.moveaxis(engine.by_param(draws), 0, -1)


@jit("soon", static_argnums=(0, 1))
def from_prior(engine: Engine, count: int, seed: Array) -> Array:
    """Draws from the prior, a row each. Row i depends only on the seed and on i."""
    prior = prior_of(engine.problem)

    def one(run: Array) -> Array:
        return prior.theta(prior.sample(keys.stream(seed, run, keys.Purpose.TRUTH), 1))[:, 0]

    return jax.vmap(one)(np.arange(count))


@lru_cache(maxsize=16)
def _nuts(engine: Engine, beta: float, shape: Shape) -> Any:
    model = numpyro_model(engine.problem, beta=beta)
    kernel = infer.NUTS(
        model, dense_mass=True, target_accept_prob=0.9, init_strategy=infer.init_to_sample
    )

    def chain(data: Observed, rng: Array) -> Any:
        mcmc = infer.MCMC(kernel, num_warmup=1000, num_samples=shape[1], progress_bar=False)
        mcmc.run(rng, data, extra_fields=("diverging",))
        return mcmc.get_samples(), mcmc.get_extra_fields()["diverging"]

    return jax.jit(lambda data, rngs: jax.lax.map(partial(chain, data), rngs))


def by_nuts(
    engine: Engine, beta: float, shape: Shape, data: Observed, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """By NUTS from starts drawn from the prior. Also returns which transitions diverged."""
    names = sampled_names(engine.problem)
    samples, diverging = _nuts(engine, beta, shape)(
        data, jax.random.split(jax.random.key(seed), shape[0])
    )
    return np.stack([samples[name] for name in names], axis=-1), np.asarray(diverging)
