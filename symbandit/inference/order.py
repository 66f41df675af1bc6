"""The order of the means, which dose finding takes as known even if its curve is not.

Ranks and means are arrays of segments by arms. Each segment has an order of its own.
"""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import Array, while_loop
from symbandit.inference.misfit import prior_means
from symbandit.inference.model import model_of
from symbandit.problem.problem import Problem

T = TypeVar("T")
_MOST_TRIES = 64


def ranks_of(problem: Problem) -> np.ndarray | None:
    """Each cell's place among its segment's means, if the utility aims at a target.

    The place is NaN where the prior's draws do not agree on it, and the whole is None if they
    agree in no segment. Retired arms have a place only if that spoils no other's.
    """
    if not model_of(problem).has_target:
        return None
    ranks, is_active = np.full(problem.cells.shape, np.nan), problem.cells.active
    for segment, means in enumerate(prior_means(problem).reshape(*ranks.shape, -1)):
        for arms in (np.flatnonzero(is_active), np.arange(len(is_active))):
            ranks_by_draw = means[arms].argsort(0, kind="stable").argsort(0)
            rising = arms[np.argsort(ranks_by_draw.mean(1))]
            steps = np.diff(means[rising], axis=0)
            if (steps >= 0).all() and steps.any(1).all():
                ranks[segment, rising] = np.arange(len(rising))
    return None if np.isnan(ranks).all() else ranks


def inversions(ranks: Array, means: Array) -> Array:
    """By segment, the number of pairs of means that are out of order."""
    is_lower, is_higher = ranks[..., None] < ranks[:, None], means[..., None] > means[:, None]
    return (is_lower & is_higher).sum((1, 2))


def in_order(draw: Callable[[Array], T], faults: Callable[[T], Array], rng: Array) -> T:
    """Draw again and again until a draw has no faults, or else keep the one with the fewest.

    If `faults` has an entry for each segment, so have the draws, and each keeps its own best.
    """

    def attempt(carry: tuple[Array, Array, T]) -> tuple[Array, Array, T]:
        tries, fewest, best = carry
        new = draw(jax.random.fold_in(rng, tries))
        count = faults(new)
        is_better = (count < fewest).reshape(count.shape + (1,) * count.ndim)
        best = jax.tree.map(lambda x, y: jnp.where(is_better, x, y), new, best)
        return tries + 1, jnp.minimum(count, fewest), best

    def goes_on(carry: tuple[Array, Array, T]) -> Array:
        tries, fewest, _ = carry
        return (fewest > 0).any() & (tries < _MOST_TRIES)

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(draw, rng))
    start = 0, jnp.full_like(faults(blank), 2**30), blank
    _, _, best = while_loop(goes_on, attempt, start)
    return best
