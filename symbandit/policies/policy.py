"""What a policy is, and what a choice says of itself."""

import dataclasses
import functools
from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import Array, Scalar, unless_all
from symbandit._jax.cache import frozen
from symbandit._jax.keys import as_key
from symbandit._jax.programs import jit
from symbandit.data.arrays import TallyArrays
from symbandit.sets.confidence_set import Sets
from symbandit.sets.engine import Engine

State = Any
"""Whatever a policy's `init` returns. Only that policy looks inside."""

Rng = Any
"""A JAX key for a traceable policy, and a NumPy Generator for any other."""

View = Any
"""The engine, or the part of it that a built-in policy's `view` gives."""

F = TypeVar("F", bound=Callable[..., Any])


class Reason(IntEnum):
    """What made a choice."""

    POLICY = 0
    MIN_SHARE = 1
    COHORT = 2


class Choice(NamedTuple):
    """An arm, and why it was chosen.

    Attributes:
        arm: Its index.
        reason: A `Reason`.
        is_pruned: Whether a confidence set ruled out an available arm.
    """

    arm: Array
    reason: Array | int = int(Reason.POLICY)
    is_pruned: Array | bool = False

    def unless(self, forced: Array, reason: Array | int) -> "Choice":
        """The `forced` arm for that reason, or this choice if it is -1."""
        return self._replace(
            arm=jnp.where(forced < 0, self.arm, forced),
            reason=jnp.where(forced < 0, self.reason, reason + 0),
        )


Sampler = Callable[[TallyArrays, Array], Choice]
"""A choice from a tally that differs only in its pending pulls, and a key."""


class Policy:
    """A rule that picks an arm. Only `choose` is required, and inheriting is optional.

    A policy keeps all that it learns in the state that it returns. It is compiled only if it
    declares `traceable = True`; then `rng` is a JAX key. Otherwise it runs in an ordinary
    loop on NumPy arrays, and `rng` is a NumPy Generator.
    """

    traceable: bool = False
    uses_prior: bool = False
    reads_squares: bool = False
    ignores_pending: bool = False
    """Whether choices between two rewards are independent, once each arm has been pulled."""
    short = ""

    def __init_subclass__(cls) -> None:
        if "traceable" not in vars(cls) and vars(cls).keys() & {"choose", "update"}:
            cls.traceable = False

    @property
    def name(self) -> str:
        """The label in results."""
        if not self.is_built_in:
            return type(self).__name__
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        changed = [f"{f.name}={v}" for f in fields if (v := getattr(self, f.name)) != f.default]
        return self.short + (f"({', '.join(changed)})" if changed else "")

    @property
    def is_built_in(self) -> bool:
        """Whether the policy is all symbandit's own, and so cannot change once it is compiled."""
        return type(self).__module__.startswith("symbandit.")

    @property
    def learns(self) -> bool:
        """Whether `update` does anything."""
        return type(self).update is not Policy.update

    def view(self, engine: View) -> View:
        """What a built-in needs of the engine, and takes in its place. A view is its own view.

        A view that holds the settings as data is compiled once for all their values.
        """
        return engine

    def init(self, engine: Engine) -> State:
        """The state before the first round."""
        return None

    def choose(
        self, engine: Engine, state: State, tally: TallyArrays, allowed: Array, rng: Rng
    ) -> tuple[Array, State]:
        """The index of an arm that `allowed` marks, and the new state."""
        raise NotImplementedError

    @property
    def kind_of_set(self) -> Sets | None:
        """The confidence sets by which the policy rules out arms."""
        return None

    def decide(
        self, engine: Engine, state: State, tally: TallyArrays, allowed: Array, rng: Rng
    ) -> tuple[Choice, State]:
        """The arm that `choose` takes, as a `Choice` with its reason; and the new state."""
        arm, state = self.choose(engine, state, tally, allowed, rng)
        return Choice(arm), state

    def sampler(
        self, engine: Engine, state: State, tally: TallyArrays, allowed: Array, rng: Array
    ) -> tuple[Sampler, State]:
        """For a built-in: `decide` with all that the rewards fix done once; and the state."""
        if jax.tree.leaves(state):
            _, state = self.decide(engine, state, tally, allowed, rng)
        return lambda tally, rng: self.decide(engine, frozen(state), tally, allowed, rng)[0], state

    def shares(self, state: State) -> np.ndarray | None:
        """For a built-in: each arm's chance in the choice that left this state, if it is known."""
        return None

    def update(
        self,
        engine: Engine,
        state: State,
        tally: TallyArrays,
        arm: Array | int,
        reward: Scalar,
        rng: Rng,
    ) -> State:
        """The state after a reward, which `tally` already includes."""
        return state

    def recommend(self, engine: Engine, state: State, tally: TallyArrays) -> Array:
        """The arm that looks best."""
        return looks_best(engine, tally, True)

    def best(self, engine: View, state: State, tally: TallyArrays, among: Array) -> Array:
        """The arm to name among some: that of `recommend`, or else the one that looks best."""
        arm = self.recommend(engine, state, tally)
        if unless_all(among) is None:
            return arm
        return jnp.where(jnp.asarray(among)[arm], arm, looks_best(engine, tally, among))


def looks_best(engine: Engine, tally: TallyArrays, among: Array | bool) -> Array:
    """The arm whose observed mean has the highest utility; failing that, the most pulled.

    An arm with under a tenth of the leader's pulls is passed over: its mean may be luck.
    """
    score = tally.counts if engine.problem.utility_needs_theta else engine.utility(tally.means)
    is_tried = 10 * tally.counts >= jnp.where(among, tally.counts, 0).max()
    return jnp.where(among & is_tried, jnp.maximum(score, -1e300), -jnp.inf).argmax()


def overruled(
    policy: Policy,
    forced: Array,
    reason: Array | int,
    engine: Engine,
    state: State,
    tally: TallyArrays,
    allowed: Array,
    rng: Rng,
) -> tuple[Choice, State]:
    """The policy's choice, or the `forced` arm unless that is -1.

    A user's policy may keep a record of its choices, so it is made to take that arm itself.
    """
    if not policy.is_built_in:
        xp = jnp if policy.traceable else np
        allowed = xp.where(forced < 0, allowed, np.arange(len(allowed)) == forced)
    choice, state = policy.decide(engine, state, tally, allowed, rng)
    return choice.unless(forced, reason), state


def compiled(method: F) -> F:
    """Compile a built-in's method of (engine, ...), also for callers that run in a plain loop."""
    traced = jit("soon", 2)(method)

    @functools.wraps(method)
    def call(self: Any, engine: View, *args: Any) -> Any:
        return traced(self, self.view(engine), *map(as_key, args))

    return cast(F, call)
