"""Costly work that is done again only when the tally has moved far enough."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax import keys
from symbandit._jax.backend import Array, refresh
from symbandit.data.arrays import TallyArrays

_BLANK, _SAVED, _BUILT, _DUE = 0, 1, 2, 3


class Cache(NamedTuple):
    """A value, and the tally and random key that it was built from.

    A saved agent keeps only that origin, and the value is built again when it is next needed.
    `origin` is one vector, since each array that enters compiled code costs time: the stage, the
    key's two words, and the counts, sums, squares and degrees of freedom.
    """

    value: Any
    origin: Array

    @classmethod
    def blank(cls, value: Any, arms: int) -> "Cache":
        """A cache that has not been built yet. `value` only gives the shapes."""
        return cls(value, np.r_[_BLANK, np.zeros(2 + 4 * arms)])

    @property
    def tally(self) -> TallyArrays:
        """The rewards seen when the value was built. Runs and parts may be on the first axes."""
        fields = self.origin[..., 3:].reshape(*self.origin.shape[:-1], 4, -1)
        return TallyArrays(*(fields[..., i, :] for i in range(4)))

    @property
    def key(self) -> Array:
        """The random key that the value was built with."""
        return keys.from_words(self.origin[1:3])

    def saved(self) -> list[Any] | None:
        """The origin, if there is one. Caches that are stacked are all blank or all built."""
        origin = np.asarray(self.origin)
        return None if (origin[..., 0] == _BLANK).all() else origin[..., 1:].tolist()

    def restored(self, saved: list[Any] | None) -> "Cache":
        """This blank cache with a saved origin."""
        if saved is None:
            return self
        origin = np.insert(np.array(saved, float), 0, _SAVED, axis=-1)
        return self._replace(origin=origin.reshape(self.origin.shape))

    def dropped(self, is_dropped: np.ndarray) -> "Cache":
        """This cache, made blank again in the marked runs."""
        marks = is_dropped.reshape(is_dropped.shape + (1,) * (self.origin.ndim - is_dropped.ndim))
        return self._replace(origin=np.where(marks, _BLANK, self.origin))

    def replaced(self, value: Any, is_changed: Array) -> "Cache":
        """This cache with a value that holds other inputs.

        If those inputs have changed, the value will be built again from the same origin.
        """
        stage = jnp.where(is_changed, jnp.minimum(self.origin[0], _SAVED), self.origin[0])
        return self._replace(value=value, origin=jnp.asarray(self.origin).at[0].set(stage))

    def differs_from(self, other: "Cache") -> Array:
        """Whether the two were built from different tallies or keys."""
        return (self.origin[1:] != other.origin[1:]).any()

    def is_stale(self, is_outdated: Array) -> Array:
        """Whether the value has to be built: it is outdated, or not there."""
        return is_outdated | (self.origin[0] != _BUILT)

    def dated(self, is_outdated: Array, tally: TallyArrays, rng: Array | None) -> "Cache":
        """This cache with the origin to build from: its own unless outdated, or the present."""
        words = np.zeros(2) if rng is None else jax.random.key_data(rng)
        columns = tally.counts, tally.sums, tally.squares, tally.freedom
        now = jnp.concatenate([words, *columns], dtype=float)
        keeps_origin = (self.origin[0] != _BLANK) & ~is_outdated
        return self._replace(origin=jnp.r_[_BUILT, jnp.where(keeps_origin, self.origin[1:], now)])

    def current(
        self,
        tally: TallyArrays,
        is_outdated: Array,
        build: Callable[[Any, TallyArrays, Array], Any],
        rng: Array | None = None,
    ) -> "Cache":
        """The cache for this tally. `build` takes the old value, a tally and a key."""

        def renew(old: Cache) -> Cache:
            new = old.dated(is_outdated, tally, rng)
            return new._replace(value=build(old.value, new.tally, new.key))

        return refresh(self.is_stale(is_outdated), renew, self)


class Frozen(Cache):
    """A cache that only notes when it is due, so that code which reads it is small and quick."""

    def current(self, tally: TallyArrays, is_outdated: Array, *_: Any) -> Cache:
        stage = jnp.where(self.is_stale(is_outdated), _DUE, _BUILT)
        return self._replace(origin=jnp.asarray(self.origin).at[0].set(stage))


def _is_cache(node: object) -> bool:
    return isinstance(node, Cache)


def frozen(state: Any) -> Any:
    """A built-in policy's state, which holds nothing but caches, with each of them `Frozen`."""
    return jax.tree.map(Frozen._make, state, is_leaf=_is_cache)


def is_due(state: Any) -> Array:
    """Whether a frozen cache would have been built again."""
    stages = [cache.origin[..., 0] for cache in jax.tree.leaves(state, _is_cache)]
    return jnp.array([(stage == _DUE).any() for stage in stages], bool).any()
