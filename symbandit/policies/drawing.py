"""Policies that choose from draws of the true means, and keep the costly part in caches."""

import jax.numpy as jnp

from symbandit._jax.backend import Array
from symbandit.data.arrays import TallyArrays
from symbandit.policies.policy import Policy, State, View, compiled


class DrawingPolicy(Policy):
    """A subclass states `renewed`, `sampler` and `best`, and its choices follow from those."""

    traceable = True
    ignores_pending = True

    def renewed(
        self, engine: View, state: State, tally: TallyArrays, allowed: Array, rng: Array
    ) -> State:
        """The state with its caches current. A posterior uses the code that reports do."""
        raise NotImplementedError

    @compiled
    def choose(
        self, engine: View, state: State, tally: TallyArrays, allowed: Array, rng: Array
    ) -> tuple[Array, State]:
        draw, state = self.sampler(engine, state, tally, allowed, rng)
        return draw(tally, rng).arm, state

    def recommend(self, engine: View, state: State, tally: TallyArrays) -> Array:
        """The arm with the least expected loss, which is the leader of a report."""
        return self.best(engine, state, tally, jnp.ones(len(tally.counts), bool))
