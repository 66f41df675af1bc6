"""Skips the search for candidates while the bands stay near where it was last made."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit.engine.backend import Array, refresh
from symbandit.engine.engine import Engine

_WORTH_IT = 2_500
_OUTER_MARGIN = 0.02


class Memo(NamedTuple):
    """`possible` stands while each band's edges stay between `least` and `most`."""

    least: Array
    most: Array
    margin: Array
    possible: Array


def blank(engine: Engine) -> Memo | None:
    """A memo that holds nothing, or None where the search is cheaper than the memo."""
    if sum(part.cost for part in engine.parts) < _WORTH_IT:
        return None
    edges = np.zeros((2, engine.n_arms))
    return Memo(edges + 1, edges, np.float64(0.1), np.ones(engine.n_arms, bool))


def possible(
    engine: Engine, memo: Memo | None, low: Array, high: Array
) -> tuple[Array, Memo | None]:
    """`engine.possible`, and the memo for the next round.

    Wider bands allow more arms. So where narrower and wider bands give one answer, it holds
    for all between. An engine that gives outer sets anyway just answers for wider bands.
    """
    if memo is None:
        return engine.possible(low, high), None

    def renew(old: Memo, edges: Array) -> Memo:
        half = (edges[1] - edges[0]) / 2
        outward = np.array([[-1], [1]]) * jnp.where(jnp.isfinite(half), half, 0)
        if all(part.is_exact for part in engine.parts):
            tried = edges + old.margin * outward * np.array([-1, 0, 1])[:, None, None]
            inner, found, outer = jax.vmap(lambda edges: engine.possible(*edges))(tried)
            holds = (inner == outer).all()
            inner, outer = jnp.where(holds, tried[0], edges), jnp.where(holds, tried[2], edges)
            margin = jnp.clip(old.margin * jnp.where(holds, 1.5, 0.25), 1e-6, 0.3)
        else:
            inner, outer = edges - _OUTER_MARGIN * outward, edges + _OUTER_MARGIN * outward
            found, margin = engine.possible(*outer), old.margin
        return Memo(jnp.minimum(inner, outer), jnp.maximum(inner, outer), margin, found)

    edges = jnp.stack([low, high])
    memo = refresh(((edges < memo.least) | (memo.most < edges)).any(), renew, memo, edges)
    return memo.possible, memo
