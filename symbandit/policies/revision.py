"""A policy's caches expect a tally that only grows, but drift and late results revise it."""

import numpy as np

from symbandit._jax.cache import Cache
from symbandit.data.arrays import TallyArrays
from symbandit.policies.policy import State


def revised(state: State, tally: TallyArrays, is_revised: np.ndarray | bool) -> State:
    """The state without the caches whose tally could not have grown into this one.

    Each argument may have runs on its first axis. A run that was not revised keeps its caches.
    """
    if not np.any(is_revised):
        return state
    if isinstance(state, Cache):
        cache = state._replace(origin=np.asarray(state.origin))
        # The caches of stacked parts are on a second axis, and are dropped together.
        by_part = cache.origin.reshape(*np.shape(is_revised), -1, cache.origin.shape[-1])
        then = cache._replace(origin=by_part).tally
        columns = tally.counts, tally.sums, tally.squares, tally.freedom
        now = TallyArrays(*(np.expand_dims(column, -2) for column in columns))
        before, after = np.maximum(then.counts, 1), np.maximum(now.counts, 1)
        variance = now.squares / np.maximum(now.freedom, 1)
        room = variance * (16 * np.maximum(1 / before - 1 / after, 0) + 0.5 / before)
        has_moved = (then.counts > 0) & ((now.means - then.means) ** 2 > room)
        is_outdated = (has_moved | (now.counts < 0.75 * then.counts)).any((-2, -1)) & is_revised
        return cache.dropped(np.asarray(is_outdated))
    if not isinstance(state, tuple):
        return state
    parts = [revised(part, tally, is_revised) for part in state]
    return type(state)(*parts) if hasattr(state, "_fields") else tuple(parts)
