"""The A/B test."""

from dataclasses import dataclass

import jax.numpy as jnp

from symbandit._jax.backend import Array
from symbandit.data.arrays import TallyArrays
from symbandit.policies.index import highest
from symbandit.policies.policy import Policy, State, compiled
from symbandit.sets.engine import Engine


@dataclass(frozen=True)
class Uniform(Policy):
    """Takes every allowed arm with the same chance.

    Examples:
        >>> sorted(set(sb.Agent(sb.load("three-arm"), sb.Uniform()).choose(100)))
        ['arm1', 'arm2', 'arm3']
    """

    traceable = True
    ignores_pending = True
    short = "uniform"

    @compiled
    def choose(
        self, engine: Engine, state: State, tally: TallyArrays, allowed: Array, rng: Array
    ) -> tuple[Array, State]:
        return highest(jnp.zeros(engine.n_arms), allowed, rng), state
