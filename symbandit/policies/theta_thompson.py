"""Thompson sampling on θ itself."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from symbandit.bayes.belief import Atoms, Belief, believers
from symbandit.engine import keys
from symbandit.engine.backend import Array
from symbandit.engine.engine import Engine
from symbandit.engine.tally import TallyArrays
from symbandit.errors import number
from symbandit.policies.index import highest
from symbandit.policies.policy import Policy, compiled

Beliefs = tuple[Belief | None, ...]


@dataclass(frozen=True)
class ThetaThompson(Policy):
    """Draws θ from its posterior and takes the allowed arm that is best there.

    A `beta` above 1 widens the likelihood, as in `Thompson`.
    """

    beta: float = 1
    traceable = True
    uses_prior = True
    short = "ts-theta"

    def __post_init__(self) -> None:
        number("beta", self.beta)

    def init(self, engine: Engine) -> Beliefs:
        return tuple(believer.init() for believer in believers(engine, self.beta))

    def _current(
        self, engine: Engine, state: Beliefs, tally: TallyArrays, rng: Array
    ) -> tuple[tuple[Atoms, ...], Beliefs]:
        pairs = enumerate(zip(believers(engine, self.beta), state, strict=True))
        found = [
            b.current(belief, tally, jax.random.fold_in(rng, 2 * g)) for g, (b, belief) in pairs
        ]
        atoms, beliefs = zip(*found, strict=True)
        return atoms, beliefs

    @compiled
    def draw(
        self, engine: Engine, state: Beliefs, tally: TallyArrays, rng: Array
    ) -> tuple[Array, Beliefs]:
        """One draw of θ, and the new state."""
        atoms, state = self._current(engine, state, tally, rng)
        pairs = enumerate(zip(believers(engine, self.beta), atoms, strict=True))
        return engine.by_param(
            [b.draw(own, tally, jax.random.fold_in(rng, 2 * g + 1)) for g, (b, own) in pairs]
        ), state

    @compiled
    def choose(
        self, engine: Engine, state: Beliefs, tally: TallyArrays, allowed: Array, rng: Array
    ) -> tuple[Array, Beliefs]:
        theta, state = self.draw(engine, state, tally, rng)
        return highest(engine.values(theta)[1], allowed, rng), state

    @compiled
    def expectations(
        self, engine: Engine, state: Beliefs, tally: TallyArrays
    ) -> tuple[Array, Array]:
        """The posterior mean of θ, and of each arm's utility."""
        thetas, payoffs = [], []
        atoms, _ = self._current(engine, state, tally, keys.key(0))
        for believer, own in zip(believers(engine, self.beta), atoms, strict=True):
            weights, points = jax.nn.softmax(own.log_weight), believer.points(own)
            thetas.append(points @ weights)
            payoffs.append(jnp.where(weights > 0, believer.part.values(points)[1], 0) @ weights)
        return engine.by_param(thetas), engine.by_arm(payoffs)

    def recommend(self, engine: Engine, state: Beliefs, tally: TallyArrays) -> Array:
        return self.expectations(engine, state, tally)[1].argmax()
