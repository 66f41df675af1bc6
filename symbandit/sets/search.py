"""Branch and bound over the θ inside the bands, for questions that no table or program settles.

A cell waits in a queue while one of its upper bounds passes the best score seen at a point inside
the bands. When the budget ends, the bounds of the waiting cells count too, so the answer is an
outer one. The queue has a row for each cell: its bounds, its tag, and its two corners.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from symbandit._jax.backend import Array, Scalar, while_loop
from symbandit.analysis.enclosure import Enclosure
from symbandit.inference.refinement import Divisible
from symbandit.sets.utility_bounds import UtilityBounds

_AT_ONCE = 32

Score = Callable[[Enclosure], tuple[Array, Array]]
"""Upper bounds of some quantities on each cell, and their values at its centre."""


def searched(
    part: Divisible,
    first: tuple[Enclosure, Array | bool],
    bands: tuple[Array, Array],
    available: Array | None,
    steps: int,
) -> UtilityBounds:
    """Outer bounds, from halving the cells that leave an answer open.

    Args:
        part: The part.
        first: The cells to start from, and the mask of those that count.
        bands: The lower and upper edges of the open bands.
        available: The arms that are in the running; None for all.
        steps: The budget: so many times, some cells are halved.
    """
    lower_edges, upper_edges = bands
    weights = 1 / jnp.maximum(upper_edges - lower_edges, 1e-300)
    weights = weights / (weights.max() + 1e-300) + 0.1
    low, high = (edge[:, None] for edge in bands)

    def is_best(cells: Enclosure) -> tuple[Array, Array]:
        is_best_at_centre = cells.possible & (cells.payoffs == cells.payoffs.max(0))
        return jnp.where(cells.possible, 0.0, -jnp.inf), jnp.where(is_best_at_centre, 0.0, -jnp.inf)

    def extent(cells: Enclosure) -> tuple[Array, Array]:
        bound = jnp.vstack([cells.payoff_high, -cells.payoff_low.max(0)])
        return bound, jnp.vstack([cells.payoffs, -cells.payoffs.max(0)])

    def most(score: Score) -> Array:
        def look(cells: Enclosure, is_real: Array | bool, best_seen: Scalar) -> tuple[Array, Array]:
            """The scores seen at points so far, and the cells as columns: bounds, tag, ends."""
            may_be_inside = ((low < cells.mean_high) & (cells.mean_low < high)).all(0) & is_real
            centre_is_inside = ((low < cells.means) & (cells.means < high)).all(0) & is_real
            bound, value = score(cells)
            best_seen = jnp.maximum(best_seen, jnp.where(centre_is_inside, value, -jnp.inf).max(1))
            columns = [jnp.where(may_be_inside, bound, -jnp.inf), cells.axis, cells.low, cells.high]
            return best_seen, jnp.vstack(columns)

        def halve(carry: tuple[Array, ...]) -> tuple[Array, ...]:
            step, head, tail, queue, best_seen = carry
            chosen = jax.lax.dynamic_slice_in_dim(queue, head, _AT_ONCE).T[len(best_seen) :]
            lower, upper = jnp.split(chosen[1:], 2)
            halves = part.halve(lower, upper, chosen[0].astype(int))
            is_real = jnp.tile(head + jnp.arange(_AT_ONCE) < tail, 2)
            best_seen, columns = look(part.enclose(*halves, weights, available), is_real, best_seen)
            head = jnp.minimum(head + _AT_ONCE, tail)
            queue, tail = _push(queue, tail, columns, best_seen)
            return step + 1, head, tail, queue, best_seen

        def goes_on(carry: tuple[Array, ...]) -> Array:
            step, head, tail, _, _ = carry
            return (step < steps) & (head < tail)

        best_seen, columns = look(*first, -jnp.inf)
        size = columns.shape[1] + 2 * _AT_ONCE * (steps + 1)
        queue, tail = _push(jnp.zeros((size, len(columns))), jnp.array(0), columns, best_seen)
        start = 0, jnp.array(0), tail, queue, best_seen
        _, head, tail, queue, best_seen = while_loop(goes_on, halve, start)
        is_waiting = (head <= jnp.arange(size)) & (jnp.arange(size) < tail)
        open_bounds = jnp.where(is_waiting[:, None], queue[:, : len(best_seen)], -jnp.inf)
        return jnp.maximum(best_seen, open_bounds.max(0))

    possible, extremes = most(is_best) == 0, most(extent)
    highest = extremes[:-1]
    return UtilityBounds(possible, highest, jnp.where(possible, highest, -jnp.inf), -extremes[-1])


def _push(queue: Array, tail: Array, columns: Array, best_seen: Array) -> tuple[Array, Array]:
    """Queue the cells whose bounds pass what has been seen."""
    is_open = (columns[: len(best_seen)] > best_seen[:, None]).any(0)
    (order,) = jnp.nonzero(is_open, size=columns.shape[1], fill_value=0)
    queue = jax.lax.dynamic_update_slice_in_dim(queue, columns.T[order], tail, 0)
    return queue, tail + is_open.sum()
