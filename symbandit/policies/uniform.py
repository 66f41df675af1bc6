"""The A/B test."""

from dataclasses import dataclass

import jax.numpy as jnp

from symbandit.engine.backend import Array
from symbandit.engine.engine import Engine
from symbandit.engine.tally import TallyArrays
from symbandit.policies.index import highest
from symbandit.policies.policy import Policy, State, compiled


@dataclass(frozen=True)
class Uniform(Policy):
    """Takes every allowed arm with the same chance."""

    traceable = True
    short = "uniform"

    @compiled
    def choose(
        self, engine: Engine, state: State, tally: TallyArrays, allowed: Array, rng: Array
    ) -> tuple[Array, State]:
        return highest(jnp.zeros(engine.n_arms), allowed, rng), state
