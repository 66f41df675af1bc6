"""A guard against formulas that are wrong."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit.bayes.dispersion import cautious, deviance_of, estimate
from symbandit.data.arrays import TallyArrays
from symbandit.engine.backend import JAX, Array
from symbandit.engine.cache import Cache, frozen
from symbandit.engine.engine import Engine
from symbandit.errors import number
from symbandit.evidence import check
from symbandit.policies.index import highest
from symbandit.policies.own import PolicyLike
from symbandit.policies.policy import (
    Choice,
    Reason,
    Rng,
    Sampler,
    State,
    compiled,
    looks_best,
    overruled,
)
from symbandit.policies.thompson import arm_draws
from symbandit.policies.wrapper import Wrapper

_PROMISING, _HOPELESS = 6, 1 / 3


class GuardedState(NamedTuple):
    """The wrapped policy's state, and whether the last model check passed."""

    inner: State
    watch: Cache


@dataclass(frozen=True)
class _Guard:
    """The guard's own work, compiled whatever it wraps."""

    rate: float
    level: float

    def _behind(self, engine: Engine, tally: TallyArrays) -> Array:
        """The arms below their quota, which is higher if they look best and lower if not."""
        quota = self.rate * jnp.sqrt(tally.pulls.sum()) * min(1, 10 / engine.n_arms)
        if not engine.problem.utility_needs_theta:
            looks, level = engine.utility(tally.means), jnp.log(tally.t + 1)
            is_promising = (tally.counts > 0) & (looks > looks[tally.counts.argmax()])
            budget = (
                level
                * estimate(engine.problem.noise, tally).upper(level)
                / jnp.maximum(tally.counts, 1)
            )
            hopes = engine.utility.extremes(*engine.family.interval(JAX, tally.means, budget))[1]
            is_hopeless = (tally.counts > 0) & (hopes < looks[tally.counts.argmax()])
            quota *= jnp.where(is_promising, _PROMISING, jnp.where(is_hopeless, _HOPELESS, 1))
        return tally.pulls + 1 <= quota

    @compiled
    def forced(
        self, engine: Engine, watch: Cache, tally: TallyArrays, allowed: Array, rng: Array
    ) -> tuple[Array, Array, Cache]:
        """The arm that the guard insists on, or -1; the reason; and the check."""
        noise, rng = engine.problem.noise, jax.random.fold_in(rng, 2**31)
        watch = watch.current(
            tally,
            deviance_of(noise, tally).outdates(deviance_of(noise, watch.tally), 1.2),
            lambda _, tally, __: check.passes(engine, tally, self.level),
        )
        index = -tally.pulls
        if not engine.problem.utility_needs_theta:
            draws = arm_draws(engine, tally, cautious(noise, tally), jax.random.fold_in(rng, 0))
            index = jnp.where(tally.pulls > 0, draws, jnp.inf)
        due = allowed & self._behind(engine, tally)
        arm = highest(
            jnp.where(due.any(), -tally.pulls, index), jnp.where(due.any(), due, allowed), rng
        )
        reason = jnp.where(due.any(), int(Reason.FORCED_EXPLORATION), int(Reason.MISFIT))
        return jnp.where(due.any() | ~watch.value, arm, -1), reason, watch


@dataclass(frozen=True)
class Guarded(Wrapper):
    """Forces a little exploration of every arm, and drops the formulas while the check fails.

    While it fails, the guard chooses by Thompson sampling on each arm alone, with σ raised to
    what the data show.

    Args:
        policy: The policy to follow while the formulas fit.
        trickle: The rate of forced exploration. An arm gets `trickle` × √t pulls, and less in
            proportion past 10 arms. One that looks better than the most pulled arm gets six times
            as many, and one that is clearly worse a third.
        level: The false-alarm rate of each check.

    Examples:
        >>> sb.Agent(sb.load("three-arm"), sb.Guarded("ucb-c")).policy.name
        'guarded-ucb-c'
    """

    policy: PolicyLike = "ts-theta-c"
    trickle: float = 0.15
    level: float = check.LEVEL
    reads_squares = True

    def __post_init__(self) -> None:
        super().__post_init__()
        number("trickle", self.trickle, closed=True)
        number("level", self.level, 0, 1)

    @property
    def name(self) -> str:
        options = (
            ""
            if self._guard == _Guard(Guarded.trickle, Guarded.level)
            else f" ({self.trickle}, {self.level})"
        )
        return (
            "guarded"
            + ("" if self.wrapped.name == Guarded.policy else f"-{self.wrapped.name}")
            + options
        )

    @property
    def _guard(self) -> _Guard:
        return _Guard(self.trickle, self.level)

    def init(self, engine: Engine) -> GuardedState:
        return GuardedState(self.wrapped.init(engine), Cache.blank(np.True_, engine.n_arms))

    def decide(
        self, engine: Engine, state: GuardedState, tally: TallyArrays, allowed: Array, rng: Rng
    ) -> tuple[Choice, GuardedState]:
        forced, reason, watch = self._guard.forced(engine, state.watch, tally, allowed, rng)
        choice, inner = overruled(
            self.wrapped, forced, reason, engine, state.inner, tally, allowed, rng
        )
        return choice._replace(uses_formulas=watch.value), GuardedState(inner, watch)

    def sampler(
        self, engine: Engine, state: GuardedState, tally: TallyArrays, allowed: Array, rng: Array
    ) -> tuple[Sampler, GuardedState]:
        watch = self._guard.forced(engine, state.watch, tally, allowed, rng)[2]
        trusting, inner = self.wrapped.sampler(engine, state.inner, tally, allowed, rng)

        def draw(tally: TallyArrays, rng: Array) -> Choice:
            forced, reason, _ = self._guard.forced(engine, frozen(watch), tally, allowed, rng)
            return trusting(tally, rng).unless(forced, reason)._replace(uses_formulas=watch.value)

        return draw, GuardedState(inner, watch)

    def recommend(self, engine: Engine, state: GuardedState, tally: TallyArrays) -> Array:
        trusted = self.wrapped.recommend(engine, state.inner, tally)
        return jnp.where(state.watch.value, trusted, looks_best(engine, tally, True))
