"""Costly work that is done again only when the tally has moved far enough."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit.data.arrays import TallyArrays
from symbandit.engine import keys
from symbandit.engine.backend import Array, refresh

_BLANK, _SAVED, _BUILT = 0, 1, 2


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
        """Before any use. `value` gives the shapes."""
        return cls(value, np.r_[_BLANK, np.zeros(2 + 4 * arms)])

    @property
    def tally(self) -> TallyArrays:
        """The rewards seen when the value was built."""
        return TallyArrays(*self.origin[3:].reshape(4, -1))

    def saved(self) -> list[float] | None:
        """The origin, if there is one."""
        stage, *origin = np.asarray(self.origin).tolist()
        return None if stage == _BLANK else origin

    def restored(self, saved: list[float] | None) -> "Cache":
        """This blank cache with a saved origin."""
        if saved is None:
            return self
        return self._replace(origin=np.array([_SAVED, *saved], float).reshape(self.origin.shape))

    def current(
        self,
        tally: TallyArrays,
        is_outdated: Array,
        build: Callable[[Any, TallyArrays, Array], Any],
        rng: Array | None = None,
    ) -> "Cache":
        """The cache for this tally. `build` takes the old value, a tally and a key.

        A restored cache that is not outdated is built again from its origin.
        """

        def renew(old: Cache, is_kept: Array, tally: TallyArrays, rng: Array | None) -> Cache:
            words = np.zeros(2) if rng is None else jax.random.key_data(rng)
            now = jnp.concatenate([words, *tally[:3], tally.freedom], dtype=float)
            new = old._replace(origin=jnp.r_[_BUILT, jnp.where(is_kept, old.origin[1:], now)])
            return new._replace(value=build(old.value, new.tally, keys.from_words(new.origin[1:3])))

        is_kept = (self.origin[0] != _BLANK) & ~is_outdated
        return refresh(~is_kept | (self.origin[0] == _SAVED), renew, self, is_kept, tally, rng)
