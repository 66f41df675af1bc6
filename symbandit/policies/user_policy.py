"""A user's own object as a policy."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any, Protocol, TypeAlias

import jax
import numpy as np

from symbandit._jax.backend import Array, Scalar
from symbandit.data.arrays import TallyArrays
from symbandit.errors import InputError
from symbandit.policies.policy import Policy, Rng, State
from symbandit.sets.engine import Engine


class Chooser(Protocol):
    """All that a policy of one's own must have. `Policy` lists the optional methods."""

    def choose(
        self, engine: Engine, state: State, tally: TallyArrays, allowed: Array, rng: Rng, /
    ) -> tuple[Any, State]: ...


PolicyLike: TypeAlias = str | Chooser
"""A policy, or the short form of a built-in one."""

Policies: TypeAlias = PolicyLike | Iterable[PolicyLike] | Mapping[str, PolicyLike]
"""One policy or several, which a mapping labels."""


class UserPolicy(Policy):
    """A user's object, with defaults for the methods that it lacks."""

    def __init__(self, chooser: Chooser) -> None:
        self.chooser = chooser
        for method in ("init", "choose", "update", "recommend"):
            names = list(inspect.signature(getattr(Policy, method)).parameters)
            try:
                inspect.signature(getattr(chooser, method, lambda *_: None)).bind(*names[1:])
            except TypeError:
                raise InputError(f"{self.name}.{method} must take ({', '.join(names)}).") from None
        self.traceable = getattr(chooser, "traceable", False) is True
        self.uses_prior, self.reads_squares = getattr(chooser, "uses_prior", True), True

    @property
    def name(self) -> str:
        return str(getattr(self.chooser, "name", type(self.chooser).__name__))

    @property
    def is_built_in(self) -> bool:
        return False

    @property
    def learns(self) -> bool:
        return hasattr(self.chooser, "update")

    def init(self, engine: Engine) -> State:
        return self.chooser.init(engine) if hasattr(self.chooser, "init") else None

    def choose(
        self, engine: Engine, state: State, tally: TallyArrays, allowed: Array, rng: Rng
    ) -> tuple[Array, State]:
        allowed = allowed if self.traceable else np.array(allowed)
        try:
            returned = self.chooser.choose(engine, state, tally, allowed, rng)
        except jax.errors.JAXTypeError as error:
            raise InputError(
                f"{self.name} says traceable = True, but its choose is not JAX code. "
                "Remove that line, or use jax.numpy and no Python branches on arrays."
            ) from error
        if not (isinstance(returned, tuple) and len(returned) == 2):
            raise InputError(
                f"{self.name}.choose must return (arm index, state), not {returned!r}."
            )
        arm, _ = returned
        if not self.traceable:
            is_index = np.ndim(arm) == 0 and np.asarray(arm).dtype.kind in "iu"
            if not (is_index and 0 <= arm < len(allowed) and allowed[arm]):
                raise InputError(
                    f"{self.name}.choose returned {arm!r}. It must return the index of an allowed "
                    f"arm, here one of {np.flatnonzero(allowed).tolist()}."
                )
        return returned

    def update(
        self,
        engine: Engine,
        state: State,
        tally: TallyArrays,
        arm: Array | int,
        reward: Scalar,
        rng: Rng,
    ) -> State:
        if not hasattr(self.chooser, "update"):
            return state
        new = self.chooser.update(engine, state, tally, arm, reward, rng)
        if new is None and state is not None:
            raise InputError(f"{self.name}.update returned nothing. It must return the state.")
        return new

    def recommend(self, engine: Engine, state: State, tally: TallyArrays) -> Array:
        return getattr(self.chooser, "recommend", super().recommend)(engine, state, tally)
