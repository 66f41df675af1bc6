"""Many draws of the parameters from one posterior, as arrays of chains by draws by parameters."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import infer

from symbandit._jax import keys
from symbandit._jax.backend import Array, Scalar
from symbandit._jax.programs import jit
from symbandit.inference import smc
from symbandit.inference.approximation import OnChain, approximations
from symbandit.inference.numpyro_model import numpyro_model, sampled_names
from symbandit.inference.observed import Observed, derived, log_likelihood
from symbandit.inference.order import in_order, ladder
from symbandit.inference.prior import Prior, prior_of, rival_weights
from symbandit.problem.parts import Boxes, Rivals
from symbandit.sets.engine import Engine

Shape = tuple[int, int]
Effort = Array | int
"""A factor on the Metropolis steps of each stage of SMC."""


def _tempered(
    rng: Array, prior: Prior, fit: smc.LogLikelihood, shape: Shape, effort: Effort
) -> tuple[Array, Array]:
    """The draws and each chain's log evidence. R-hat can compare chains: each is an SMC run."""
    moves = effort * (20 + 10 * sum(len(rows) for _, rows in prior.factors))

    def chain(rng: Array) -> tuple[Array, Array]:
        first, second = jax.random.split(rng)
        (z, _), evidence = smc.temper(first, prior, fit, max(2 * shape[1], 2000), moves)
        return prior.theta(jax.random.permutation(second, z, 1)[:, : shape[1]]), evidence

    points, evidence = jax.lax.map(chain, jax.random.split(rng, shape[0]))
    return jnp.moveaxis(points, 1, 0), evidence


def _joint(
    engine: Engine,
    beta: float,
    shape: Shape,
    data: Observed,
    rng: Array,
    effort: Effort,
    rival: int | None = None,
) -> tuple[Array, Array]:
    """By SMC on all parameters and σ together; or on those of one rival."""
    problem, part = engine.problem, engine.problem.parts[0]
    params = part.rivals[rival].params if rival is not None and isinstance(part, Rivals) else None
    prior = prior_of(problem, params, with_sigma=True)

    def whole(own: Array) -> Array:
        if params is None:
            return own
        assert isinstance(part, Rivals) and rival is not None
        return jnp.concatenate([part.embedded(jnp, rival, own[: len(params)]), own[len(params) :]])

    def fit(z: Array, share: Scalar) -> Array:
        one = partial(log_likelihood, engine, data=data, share=share / beta)
        return jax.vmap(one, 1)(whole(prior.theta(z)))

    points, evidence = _tempered(rng, prior, fit, shape, effort)
    return whole(points), evidence


@jit("soon", 3)
def by_rivals(
    engine: Engine, beta: float, shape: Shape, data: Observed, seed: Array, effort: Effort = 1
) -> tuple[Array, Array]:
    """Each draw is from one rival, as its chain's evidence says. Also each rival's chance."""
    weights, rng = rival_weights(engine.problem), keys.key(seed)
    found = [
        _joint(engine, beta, shape, data, jax.random.fold_in(rng, i), effort, i)
        for i in range(len(weights))
    ]
    points, evidence = map(jnp.stack, zip(*found, strict=True))
    odds = evidence.T + weights
    chosen = jax.random.categorical(rng, odds[:, None], shape=shape)
    mixed = jnp.choose(chosen, points, mode="clip")
    return jnp.moveaxis(mixed, 0, -1), jax.nn.softmax(jax.nn.logsumexp(odds, 0))


@jit("soon", 4)
def by_parts(
    engine: Engine,
    beta: float,
    shape: Shape,
    only_smc: bool,
    data: Observed,
    seed: Array,
    effort: Effort = 1,
) -> Array:
    """By integration for a line or a table, by sums along a chain, and by SMC for the rest."""
    rng = keys.key(seed)
    if only_smc or engine.problem.noise.samples_sigma:
        return jnp.moveaxis(_joint(engine, beta, shape, data, rng, effort)[0], 0, -1)
    draws = []
    for g, part in enumerate(approximations(engine)):
        own = jax.random.fold_in(rng, g)
        deviance = data.deviance(engine, np.zeros(0)).tempered(1 / beta).part(part.arms)
        if isinstance(part, OnChain):
            draws.append(
                part.sample(deviance, own, shape[0] * shape[1], True)[0].reshape(-1, *shape)
            )
        elif isinstance(engine.problem.parts[g], Boxes):
            draws.append(_tempered(own, part.prior, part.fit_of(deviance), shape, effort)[0])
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


@jit("soon", 2)
def by_arm(
    engine: Engine, beta: float, data: Observed, points: Array, seed: Array
) -> tuple[Array, dict[str, Array], Array]:
    """The points, each with what `derived` gives.

    Where the robust model holds the means to an order, each try takes a new point from the chain.
    """

    def one(chain: Array, point: Array, rng: Array) -> tuple[Array, dict[str, Array], Array]:
        if data.spread is None or ladder(engine) is None:
            return point, *derived(engine, point, data, 1 / beta, rng)

        def attempt(rng: Array) -> tuple[Array, dict[str, Array], Array]:
            point = jax.random.choice(jax.random.fold_in(rng, 0), chain)
            return point, *derived(engine, point, data, 1 / beta, rng)

        return in_order(engine, attempt, lambda found: found[1]["mean"], rng)

    rngs = jax.random.split(keys.stream(seed, 0, keys.Purpose.CHOOSE), points.shape[:2])
    return jax.vmap(jax.vmap(one, (None, 0, 0)))(points, points, rngs)


@jit("soon", 2)
def from_prior(engine: Engine, count: int, seed: Array) -> Array:
    """Draws from the prior, a row each. Row i depends only on the seed and on i."""
    prior = prior_of(engine.problem, with_sigma=True)

    def one(run: Array) -> Array:
        return prior.theta(prior.sample(keys.stream(seed, run, keys.Purpose.TRUTH), 1))[:, 0]

    return jax.vmap(one)(np.arange(count))


@jit("fast", 3)
def _nuts(engine: Engine, beta: float, shape: Shape, data: Observed, rngs: Array) -> Any:
    model = numpyro_model(engine.problem, beta=beta, robust=data.spread is not None)
    kernel = infer.NUTS(
        model, dense_mass=True, target_accept_prob=0.9, init_strategy=infer.init_to_sample
    )

    def chain(rng: Array) -> Any:
        mcmc = infer.MCMC(kernel, num_warmup=1000, num_samples=shape[1], progress_bar=False)
        mcmc.run(rng, data, extra_fields=("diverging",))
        return mcmc.get_samples(), mcmc.get_extra_fields()["diverging"]

    return jax.lax.map(chain, rngs)


def by_nuts(
    engine: Engine, beta: float, shape: Shape, data: Observed, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """By NUTS from starts drawn from the prior. Also returns which transitions diverged."""
    names = sampled_names(engine.problem)
    samples, diverging = _nuts(
        engine, beta, shape, data, jax.random.split(jax.random.key(seed), shape[0])
    )
    return np.stack([samples[name] for name in names], axis=-1), np.asarray(diverging)
