"""The continual reassessment method (O'Quigley, Pepe and Fisher, 1990)."""

from dataclasses import dataclass

import jax.numpy as jnp

from symbandit._jax.backend import Array
from symbandit.data.arrays import TallyArrays
from symbandit.decision.safety import Safety, assess, safety_of
from symbandit.policies.policy import Policy, State, View, compiled
from symbandit.sets.engine import Engine


@dataclass(frozen=True)
class ContinualReassessment(Policy):
    """Gives the allowed arm with the best utility at its posterior mean, tried or not.

    This is the classical design of a dose trial, and the default where the rules have a `cohort`
    or a `max_step`. It trusts the formula and the prior as they are stated. No chance is involved,
    and a tie goes to the arm that is listed first.

    Examples:
        >>> agent = sb.Agent(sb.load("crm"), sb.ContinualReassessment())
        >>> agent.observe(agent.choose(3), [0, 0, 0])
        >>> agent.choose(3)
        ['0.12', '0.12', '0.12']
    """

    traceable = True
    uses_prior = True
    ignores_pending = True
    short = "crm"

    def view(self, engine: View) -> Safety:
        return safety_of(engine.problem) if isinstance(engine, Engine) else engine

    @compiled
    def best(self, engine: View, state: State, tally: TallyArrays, among: Array) -> Array:
        utilities = jnp.nan_to_num(assess(engine, tally).utilities, nan=-1e300, neginf=-1e300)
        return jnp.where(among, utilities, -jnp.inf).argmax()

    def choose(
        self, engine: View, state: State, tally: TallyArrays, allowed: Array, rng: Array
    ) -> tuple[Array, State]:
        return self.best(engine, state, tally, allowed), state

    def recommend(self, engine: View, state: State, tally: TallyArrays) -> Array:
        return self.best(engine, state, tally, jnp.ones(len(tally.counts), bool))
