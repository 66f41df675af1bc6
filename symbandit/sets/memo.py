"""Skips the search for candidates while the bands stay near where it was last made."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import Array, Scalar
from symbandit._jax.cache import Cache
from symbandit.data.arrays import TallyArrays
from symbandit.sets.engine import Engine

_WORTH_IT = 2_500
_OUTER_MARGIN = 0.02


class Memo(NamedTuple):
    """The mask `possible`, which holds while each band's edges stay between `least` and `most`."""

    least: Array
    most: Array
    margin: Scalar
    possible: Array


def blank(engine: Engine) -> Cache | None:
    """A memo that holds nothing, or None where the search is cheaper than the memo."""
    if sum(part.cost for part in engine.parts) < _WORTH_IT:
        return None
    edges = np.zeros((2, engine.n_arms))
    return Cache.blank(
        Memo(edges + 1, edges, np.float64(0.1), np.ones(engine.n_arms, bool)), engine.n_arms
    )


def possible(
    engine: Engine,
    memo: Cache | None,
    tally: TallyArrays,
    bands: Callable[[TallyArrays], tuple[Array, Array]],
) -> tuple[Array, Cache | None]:
    """`engine.possible` for the tally's bands, and the memo for the next round.

    Wider bands allow more arms. So where narrower and wider bands give one answer, it holds
    for all between. An engine that gives outer sets anyway just answers for wider bands.
    """
    if memo is None:
        return engine.possible(*bands(tally)), None

    is_exact = all(part.is_exact for part in engine.parts)

    def outward(tally: TallyArrays) -> tuple[Array, Array]:
        """The edges, and each one's step away from the observed mean."""
        edges = jnp.stack(bands(tally))
        return edges, jnp.where(jnp.isfinite(edges), edges - tally.means, 0)

    def renew(old: Memo, tally: TallyArrays, _: Array) -> Memo:
        edges, steps = outward(tally)
        margin: Scalar
        if is_exact:
            tried = edges + old.margin * steps * np.array([-1, 0, 1])[:, None, None]
            inner, candidates, outer = jax.vmap(lambda edges: engine.possible(*edges))(tried)
            holds = (inner == outer).all()
            inner, outer = jnp.where(holds, tried[0], edges), jnp.where(holds, tried[2], edges)
            margin = jnp.clip(old.margin * jnp.where(holds, 1.5, 0.25), 1e-6, 0.3)
        else:
            inner, outer = edges - _OUTER_MARGIN * steps, edges + _OUTER_MARGIN * steps
            candidates, margin = engine.possible(*outer), old.margin
        return Memo(jnp.minimum(inner, outer), jnp.maximum(inner, outer), margin, candidates)

    least, most = memo.value.least, memo.value.most
    if not is_exact:  # the answer depends on where the memo was made, which its origin gives
        then, steps = outward(memo.tally)
        slack = _OUTER_MARGIN * jnp.abs(steps)
        least, most = then - slack, then + slack
    edges = jnp.stack(bands(tally))
    memo = memo.current(tally, ((edges < least) | (most < edges)).any(), renew)
    return memo.value.possible, memo
