"""A guard against formulas that are wrong."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit.engine.backend import Array, refresh
from symbandit.engine.deviance import Stamp
from symbandit.engine.engine import Engine
from symbandit.engine.tally import TallyArrays
from symbandit.errors import number
from symbandit.evidence import check
from symbandit.policies.index import highest
from symbandit.policies.policy import State, compiled, looks_best, overruled
from symbandit.policies.thompson import arm_draws
from symbandit.policies.wrapper import Wrapper

_BOOST, _CUT = 6, 1 / 3


class Watch(NamedTuple):
    """The last model check, and the tally that it saw."""

    fits: Array
    stamp: Stamp


class GuardedState(NamedTuple):
    """The states of the wrapped policy and of the guard."""

    inner: State
    watch: Watch


@dataclass(frozen=True)
class _Guard:
    """The guard's own work, compiled whatever it wraps."""

    trickle: float
    level: float

    def _checked(self, engine: Engine, watch: Watch, tally: TallyArrays) -> Watch:
        def renew(_: Watch, tally: TallyArrays) -> Watch:
            return Watch(check.passes(engine, tally, self.level), Stamp(tally.counts, tally.sums))

        return refresh(
            watch.stamp.is_outdated(engine, tally, np.arange(engine.n_arms), 1.2),
            renew,
            watch,
            tally,
        )

    @compiled
    def due(self, engine: Engine, tally: TallyArrays) -> Array:
        """The arms that are owed a pull: more if they look best, fewer if they clearly are not."""
        quota = self.trickle * jnp.sqrt(tally.pulls.sum()) * min(1, 10 / engine.n_arms)
        if not engine.problem.utility_needs_theta:
            looks = engine.utility(tally.means)
            is_promising = (tally.counts > 0) & (looks > looks[tally.counts.argmax()])
            budget = jnp.log(tally.t + 1) / jnp.maximum(tally.counts, 1)
            hopes = engine.utility.extremes(*engine.family.interval(tally.means, budget))[1]
            is_hopeless = (tally.counts > 0) & (hopes < looks[tally.counts.argmax()])
            quota *= jnp.where(is_promising, _BOOST, jnp.where(is_hopeless, _CUT, 1))
        return tally.pulls + 1 <= quota

    @compiled
    def forced(
        self, engine: Engine, watch: Watch, tally: TallyArrays, allowed: Array, rng: Array
    ) -> tuple[Array, Watch]:
        """The arm that the guard insists on, or -1."""
        watch, rng = self._checked(engine, watch, tally), jax.random.fold_in(rng, 2**31)
        index = -tally.pulls
        if not engine.problem.utility_needs_theta:
            squares, spare = (x.sum() for x in check.scatter(engine, tally))
            draws = arm_draws(
                engine,
                tally,
                jnp.maximum(squares / jnp.maximum(spare, 1), 1),
                jax.random.fold_in(rng, 0),
            )
            index = jnp.where(tally.pulls > 0, draws, jnp.inf)
        due = allowed & self.due(engine, tally)
        arm = highest(
            jnp.where(due.any(), -tally.pulls, index), jnp.where(due.any(), due, allowed), rng
        )
        return jnp.where(due.any() | ~watch.fits, arm, -1), watch


@dataclass(frozen=True)
class Guarded(Wrapper):
    """Keeps a trickle of data on every arm, and drops the formulas while the model check fails.

    It then chooses by Thompson sampling on each arm alone, with σ raised to what the data show.

    Args:
        policy: The policy to follow while the formulas fit.
        trickle: An arm is owed `trickle` × √t pulls, less in proportion past 10 arms.
        level: The false-alarm rate of each check.
    """

    policy: Any = "ts-theta-c"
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
            + ("" if self.policy.name == Guarded.policy else f"-{self.policy.name}")
            + options
        )

    @property
    def _guard(self) -> _Guard:
        return _Guard(self.trickle, self.level)

    def init(self, engine: Engine) -> GuardedState:
        return GuardedState(self.policy.init(engine), Watch(np.True_, Stamp.never(engine.n_arms)))

    def due(self, engine: Engine, tally: TallyArrays) -> Array:
        """The arms that the trickle owes a pull."""
        return self._guard.due(engine, tally)

    def choose(
        self, engine: Engine, state: GuardedState, tally: TallyArrays, allowed: Array, rng: Any
    ) -> tuple[Array, GuardedState]:
        forced, watch = self._guard.forced(engine, state.watch, tally, allowed, rng)
        arm, inner = overruled(self.policy, forced, engine, state.inner, tally, allowed, rng)
        return arm, GuardedState(inner, watch)

    def recommend(self, engine: Engine, state: GuardedState, tally: TallyArrays) -> Array:
        trusted = self.policy.recommend(engine, state.inner, tally)
        return jnp.where(state.watch.fits, trusted, looks_best(engine, tally, True))
