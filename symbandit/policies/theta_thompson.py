"""Thompson sampling on θ itself."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from symbandit._jax import keys
from symbandit._jax.backend import Array
from symbandit._jax.cache import Cache
from symbandit.data.arrays import TallyArrays
from symbandit.errors import number
from symbandit.inference.approximation import Grid, approximations
from symbandit.inference.deviance import Deviance
from symbandit.policies.index import highest
from symbandit.policies.policy import Choice, Policy, Sampler, compiled
from symbandit.sets.engine import Engine

Grids = tuple[Cache | None, ...]
Posterior = list[tuple[Grid, Deviance]]


@dataclass(frozen=True)
class ThetaThompson(Policy):
    """Draws θ from its posterior and takes the allowed arm that is best there.

    Args:
        beta: The factor on the variance of the rewards. Above 1 it widens the likelihood, and so
            explores more.

    Examples:
        >>> sb.Agent(sb.load("three-arm"), sb.ThetaThompson(beta=2)).policy.name
        'ts-theta(beta=2)'
    """

    beta: float = 1
    traceable = True
    uses_prior = True
    ignores_pending = True
    short = "ts-theta"

    def __post_init__(self) -> None:
        number("beta", self.beta)

    def init(self, engine: Engine) -> Grids:
        return tuple(part.init() for part in approximations(engine))

    def _current(
        self, engine: Engine, state: Grids, tally: TallyArrays, rng: Array
    ) -> tuple[Posterior, Grids]:
        pairs = enumerate(zip(approximations(engine), state, strict=True))
        found = [
            part.current(cache, tally, self.beta, jax.random.fold_in(rng, 2 * g))
            for g, (part, cache) in pairs
        ]
        return [own[:2] for own in found], tuple(own[2] for own in found)

    @compiled
    def draw(
        self, engine: Engine, state: Grids, tally: TallyArrays, rng: Array
    ) -> tuple[Array, Grids]:
        """One draw of θ, and the new state."""
        posterior, state = self._current(engine, state, tally, rng)
        return _theta(engine, posterior, rng), state

    def sampler(
        self, engine: Engine, state: Grids, tally: TallyArrays, allowed: Array, rng: Array
    ) -> tuple[Sampler, Grids]:
        posterior, state = self._current(engine, state, tally, rng)

        def draw(_: TallyArrays, rng: Array) -> Choice:
            return Choice(highest(engine.values(_theta(engine, posterior, rng))[1], allowed, rng))

        return draw, state

    @compiled
    def choose(
        self, engine: Engine, state: Grids, tally: TallyArrays, allowed: Array, rng: Array
    ) -> tuple[Array, Grids]:
        draw, state = self.sampler(engine, state, tally, allowed, rng)
        return draw(tally, rng).arm, state

    @compiled
    def expectations(self, engine: Engine, state: Grids, tally: TallyArrays) -> tuple[Array, Array]:
        """The posterior mean of θ, and of each arm's utility."""
        thetas, payoffs = [], []
        posterior, _ = self._current(engine, state, tally, keys.key(0))
        for own, found in zip(approximations(engine), posterior, strict=True):
            grid = own.as_grid(*found)
            weights, points = jax.nn.softmax(grid.log_weight), own.points(grid)
            thetas.append(points @ weights)
            payoffs.append(jnp.where(weights > 0, own.part.values(points)[1], 0) @ weights)
        return engine.by_param(thetas), engine.by_arm(payoffs)

    def recommend(self, engine: Engine, state: Grids, tally: TallyArrays) -> Array:
        return jnp.argmax(self.expectations(engine, state, tally)[1])


def _theta(engine: Engine, posterior: Posterior, rng: Array) -> Array:
    pairs = enumerate(zip(approximations(engine), posterior, strict=True))
    return engine.by_param(
        [part.draw(*own, jax.random.fold_in(rng, 2 * g + 1)) for g, (part, own) in pairs]
    )
