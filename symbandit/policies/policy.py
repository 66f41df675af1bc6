"""What a policy is, and how a user's own object becomes one."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np

from symbandit.engine.backend import Array
from symbandit.engine.engine import Engine
from symbandit.engine.keys import as_key
from symbandit.engine.tally import TallyArrays
from symbandit.errors import InputError

State = Any
F = TypeVar("F", bound=Callable[..., Any])


class Policy:
    """A rule that picks an arm. Only `choose` is required, and inheriting is optional.

    A policy keeps all that it learns in the state that it returns. It is compiled only if it
    declares `traceable = True`; then `rng` is a JAX key. Otherwise it runs in an ordinary
    loop on NumPy arrays, and `rng` is a NumPy Generator.
    """

    traceable: bool = False
    uses_prior: bool = False
    reads_squares: bool = False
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

    def init(self, engine: Engine) -> State:
        """The state before the first round."""
        return None

    def choose(
        self, engine: Engine, state: State, tally: TallyArrays, allowed: Array, rng: Any
    ) -> tuple[Array, State]:
        """The index of an arm that `allowed` marks, and the new state."""
        raise NotImplementedError

    def update(
        self, engine: Engine, state: State, tally: TallyArrays, arm: Array, reward: Array, rng: Any
    ) -> State:
        """The state after a reward, which `tally` already includes."""
        return state

    def recommend(self, engine: Engine, state: State, tally: TallyArrays) -> Array:
        """The arm that looks best."""
        return looks_best(engine, tally, True)

    def pruned(self, state: State) -> Array:
        """The number of choices so far in which a confidence set ruled out an arm."""
        return 0.0


def looks_best(engine: Engine, tally: TallyArrays, among: Array) -> Array:
    """The arm whose observed mean has the highest utility; failing that, the most pulled.

    An arm with under a tenth of the leader's pulls is passed over: its mean may be luck.
    """
    score = tally.counts if engine.problem.utility_needs_theta else engine.utility(tally.means)
    is_tried = 10 * tally.counts >= jnp.where(among, tally.counts, 0).max()
    return jnp.where(among & is_tried, jnp.maximum(score, -1e300), -jnp.inf).argmax()


def overruled(
    policy: Policy,
    forced: Array,
    engine: Engine,
    state: State,
    tally: TallyArrays,
    allowed: Array,
    rng: Any,
) -> tuple[Array, State]:
    """The policy's choice, or the `forced` arm unless that is -1.

    A user's policy may keep a record of its choices, so it is made to take that arm itself.
    """
    if not policy.is_built_in:
        xp = jnp if policy.traceable else np
        only = xp.where(forced < 0, allowed, np.arange(engine.n_arms) == forced)
        return policy.choose(engine, state, tally, only, rng)
    arm, state = policy.choose(engine, state, tally, allowed, rng)
    return jnp.where(forced < 0, arm, forced), state


class Own(Policy):
    """A user's object, with defaults for the methods that it lacks."""

    def __init__(self, own: Any) -> None:
        self.own = own
        for method in ("init", "choose", "update", "recommend"):
            names = list(inspect.signature(getattr(Policy, method)).parameters)
            try:
                inspect.signature(getattr(own, method, lambda *_: None)).bind(*names[1:])
            except TypeError:
                raise InputError(f"{self.name}.{method} must take ({', '.join(names)}).") from None
        self.traceable = getattr(own, "traceable", False) is True
        self.uses_prior, self.reads_squares = getattr(own, "uses_prior", True), True

    @property
    def name(self) -> str:
        return str(getattr(self.own, "name", type(self.own).__name__))

    @property
    def is_built_in(self) -> bool:
        return False

    @property
    def learns(self) -> bool:
        return hasattr(self.own, "update")

    def init(self, engine: Engine) -> State:
        return self.own.init(engine) if hasattr(self.own, "init") else None

    def choose(
        self, engine: Engine, state: State, tally: TallyArrays, allowed: Array, rng: Any
    ) -> tuple[Array, State]:
        allowed = allowed if self.traceable else np.array(allowed)
        try:
            found = self.own.choose(engine, state, tally, allowed, rng)
        except jax.errors.JAXTypeError as error:
            raise InputError(
                f"{self.name} says traceable = True, but its choose is not JAX code. "
                "Remove that line, or use jax.numpy and no Python branches on arrays."
            ) from error
        if not (isinstance(found, tuple) and len(found) == 2):
            raise InputError(f"{self.name}.choose must return (arm index, state), not {found!r}.")
        arm = found[0]
        if not self.traceable:
            is_index = np.ndim(arm) == 0 and np.asarray(arm).dtype.kind in "iu"
            if not (is_index and 0 <= arm < len(allowed) and allowed[arm]):
                raise InputError(
                    f"{self.name}.choose returned {arm!r}. It must return the index of an allowed "
                    f"arm, here one of {np.flatnonzero(allowed).tolist()}."
                )
        return found

    def update(
        self, engine: Engine, state: State, tally: TallyArrays, arm: Array, reward: Array, rng: Any
    ) -> State:
        if not self.learns:
            return state
        new = self.own.update(engine, state, tally, arm, reward, rng)
        if new is None and state is not None:
            raise InputError(f"{self.name}.update returned nothing. It must return the state.")
        return new

    def recommend(self, engine: Engine, state: State, tally: TallyArrays) -> Array:
        return getattr(self.own, "recommend", super().recommend)(engine, state, tally)


def compiled(method: F) -> F:
    """Compile a built-in's method of (engine, ...), also for callers that run in a plain loop."""
    traced = jax.jit(method, static_argnums=(0, 1), inline=True)

    @functools.wraps(method)
    def call(self: Any, engine: Engine, *args: Any) -> Any:
        return traced(self, engine, *map(as_key, args))

    return cast(F, call)
