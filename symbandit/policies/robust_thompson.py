"""Thompson sampling that learns how far to trust the formulas."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from symbandit._jax import keys
from symbandit._jax.backend import Array
from symbandit.data.arrays import TallyArrays
from symbandit.errors import number
from symbandit.inference.robust import SIZE, RobustState, robust_posterior
from symbandit.policies.index import highest
from symbandit.policies.policy import Choice, Policy, Sampler, compiled
from symbandit.sets.engine import Engine


@dataclass(frozen=True)
class RobustThompson(Policy):
    """Takes the formulas as a prior of the means, and lets the data say how far they are off.

    Each choice draws θ, the size of the misfit and then each arm's true mean, and takes the arm
    with the best utility. It forces no pulls. It is the default of `Agent`.

    Args:
        misfit: Fixes the misfit as a share of the spread between the arms; by default it is
            learned. A single arm may always be further off.

    Examples:
        >>> sb.Agent(sb.load("three-arm"), sb.RobustThompson(misfit=0.1)).policy.name
        'ts-robust(misfit=0.1)'
    """

    misfit: float | None = None
    traceable = True
    uses_prior = True
    ignores_pending = True
    short = "ts-robust"

    def __post_init__(self) -> None:
        if self.misfit is not None:
            vars(self).update(misfit=number("misfit", self.misfit, 0, 1e6, closed=True))

    def init(self, engine: Engine) -> RobustState:
        return robust_posterior(engine, self.misfit).init()

    def _payoffs(self, engine: Engine, state: RobustState, tally: TallyArrays, rng: Array) -> Array:
        draw = robust_posterior(engine, self.misfit).draw(state, tally, jax.random.fold_in(rng, 1))
        return engine.payoffs(draw.true, draw.theta)

    def sampler(
        self, engine: Engine, state: RobustState, tally: TallyArrays, allowed: Array, rng: Array
    ) -> tuple[Sampler, RobustState]:
        posterior = robust_posterior(engine, self.misfit)
        state = posterior.current(state, tally, jax.random.fold_in(rng, 0))

        def draw(_: TallyArrays, rng: Array) -> Choice:
            return Choice(highest(self._payoffs(engine, state, tally, rng), allowed, rng))

        return draw, state

    @compiled
    def choose(
        self, engine: Engine, state: RobustState, tally: TallyArrays, allowed: Array, rng: Array
    ) -> tuple[Array, RobustState]:
        draw, state = self.sampler(engine, state, tally, allowed, rng)
        return draw(tally, rng).arm, state

    @compiled
    def recommend(self, engine: Engine, state: RobustState, tally: TallyArrays) -> Array:
        """The arm with the highest posterior mean of its utility."""
        rngs = jax.random.split(keys.key(0), SIZE)
        payoffs = jax.vmap(lambda rng: self._payoffs(engine, state, tally, rng))(rngs)
        return jnp.argmax(jnp.maximum(payoffs, -1e300).mean(0))
