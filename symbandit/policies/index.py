"""Policies that give each arm a number and take the highest."""

import jax
import jax.numpy as jnp

from symbandit._jax.backend import Array
from symbandit.data.arrays import TallyArrays
from symbandit.policies.policy import Policy, State, compiled
from symbandit.sets.engine import Engine


def highest(index: Array, allowed: Array, rng: Array) -> Array:
    """The allowed arm with the highest index. Ties are broken at random."""
    index = jnp.where(allowed & ~jnp.isnan(index), index, -jnp.inf)
    bits = (len(index) - 1).bit_length()
    # Each lot ends in its arm's number, so that one maximum gives the winner.
    lots = (jax.random.bits(rng, index.shape, jnp.uint32) | jnp.uint32(2**31)) >> bits << bits
    lots |= jnp.arange(len(index), dtype=jnp.uint32)
    winner = jnp.where(allowed & (index == index.max()), lots, 0).max()
    return (winner & (2**bits - 1)).astype(int)


class IndexPolicy(Policy):
    """Tries each allowed arm once, then takes the highest index."""

    traceable = True

    def index(self, engine: Engine, tally: TallyArrays, rng: Array) -> Array:
        """Each arm's index. It need not make sense for an arm that was never pulled."""
        raise NotImplementedError

    @compiled
    def choose(
        self, engine: Engine, state: State, tally: TallyArrays, allowed: Array, rng: Array
    ) -> tuple[Array, State]:
        index = self.index(engine, tally, jax.random.fold_in(rng, 0))
        return highest(jnp.where(tally.pulls > 0, index, jnp.inf), allowed, rng), state
