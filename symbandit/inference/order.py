"""The order of the means, which dose finding takes as known even if its curve is not."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import Array, while_loop
from symbandit._jax.programs import kept
from symbandit.inference.misfit import prior_means
from symbandit.sets.engine import Engine

T = TypeVar("T")
_MOST_TRIES = 64


@kept
def ladder(engine: Engine) -> np.ndarray | None:
    """The arms by rising mean, if the utility aims at a target and all prior draws agree."""
    if engine.problem.utility_needs_theta or not engine.utility.has_target:
        return None
    means = prior_means(engine)
    order = np.argsort(means.argsort(0, kind="stable").argsort(0).mean(1))
    steps = np.diff(means[order], axis=0)
    return order if (steps >= 0).all() and steps.any(1).all() else None


def in_order(
    engine: Engine, draw: Callable[[Array], T], means: Callable[[T], Array], rng: Array
) -> T:
    """A draw whose means are in the ladder's order, by rejection; any draw if there is no ladder.

    Where the data speak against that order, it is the try with the fewest pairs out of it.
    """
    if (order := ladder(engine)) is None:
        return draw(rng)

    def attempt(carry: tuple[Array, Array, T]) -> tuple[Array, Array, T]:
        tries, fewest, best = carry
        new = draw(jax.random.fold_in(rng, tries))
        rising = means(new)[order]
        faults = jnp.triu(rising[:, None] > rising).sum()
        best = jax.tree.map(lambda x, y: jnp.where(faults < fewest, x, y), new, best)
        return tries + 1, jnp.minimum(faults, fewest), best

    start = 0, len(order) ** 2, jax.tree.map(jnp.zeros_like, jax.eval_shape(draw, rng))
    return while_loop(lambda c: (c[1] > 0) & (c[0] < _MOST_TRIES), attempt, start)[2]
