"""Sampling that aims at an early verdict, whatever the regret.

With the formulas, arm k is drawn in proportion to its pulls times the square of its KL between the
best fit and the nearest alternative. Without them, the leader and its closest challenger are drawn
in proportion to the variances of their utilities. Weights have one entry for each arm.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import JAX, Array
from symbandit.data.arrays import TallyArrays
from symbandit.inference.dispersion import estimate
from symbandit.policies.alternative import nearest_alternative
from symbandit.policies.index import highest
from symbandit.policies.policy import Policy, compiled
from symbandit.sets.engine import Engine
from symbandit.sets.partition import PartitionState, partitions_of


@dataclass(frozen=True)
class Identify(Policy):
    """Finds the nearest case in which the leader is beaten, and pulls the arms that tell it apart.

    Each arm is drawn by its share of the evidence against that case (information-directed
    selection), after every arm has had √t / 2 pulls.

    Args:
        formulas: Whether to aim at "stop-if-model-holds" (short form "identify") or at "stop"
            ("identify-free"). A problem in independent parts is always sampled in the second way.

    Examples:
        >>> sb.Agent(sb.load("three-arm"), sb.Identify(formulas=False)).policy.name
        'identify-free'
    """

    formulas: bool = True
    traceable = True
    short = "identify"

    @property
    def name(self) -> str:
        return self.short + ("" if self.formulas else "-free")

    def init(self, engine: Engine) -> PartitionState:
        return (
            partitions_of(engine.problem, uses_prior=False).init()
            if self.formulas and len(engine.arms) == 1
            else ()
        )

    @compiled
    def choose(
        self, engine: Engine, state: PartitionState, tally: TallyArrays, allowed: Array, rng: Array
    ) -> tuple[Array, PartitionState]:
        dispersion = estimate(engine.problem.noise, tally).value
        if state:
            alternative, state = nearest_alternative(engine, state, tally, dispersion, allowed)
            # Squaring leaves the balance point where it is, and reaches it sooner.
            weights = tally.pulls * alternative.divergences**2
        else:
            weights = _top_two(engine, tally.anticipated(), dispersion, allowed)
        race = jnp.log(weights + 1e-300) + jax.random.gumbel(
            jax.random.fold_in(rng, 0), weights.shape
        )
        is_behind = tally.pulls < jnp.maximum(
            jnp.sqrt(tally.pulls.sum()) / 2 * jnp.minimum(1, 10 / allowed.sum()), 1
        )
        return highest(jnp.where(is_behind, jnp.inf, race), allowed, rng), state


def _top_two(engine: Engine, tally: TallyArrays, dispersion: Array, allowed: Array) -> Array:
    """The variances of the leader's utility and of its closest challenger's; 0 for the rest."""
    counts, arms = jnp.maximum(tally.counts, 1), np.arange(engine.n_arms)
    low, high = engine.utility.extremes(
        *engine.family.interval(JAX, tally.means, dispersion / (2 * counts))
    )
    variances = (high - low) ** 2 / 4 + 1e-300
    utilities = jnp.where(allowed, engine.utility(tally.means), -jnp.inf)
    leader = utilities.argmax()
    gaps = utilities[leader] - utilities
    costs = gaps**2 / (2 * (variances + variances[leader])) + jnp.log(counts)
    challenger = jnp.where(arms == leader, jnp.inf, costs).argmin()
    return jnp.where((arms == leader) | (arms == challenger), variances, 0)
