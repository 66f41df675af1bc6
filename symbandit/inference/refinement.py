"""A cover of one part's domain by cells, made finer where one run's tally needs it.

Each step halves a fixed number of the most urgent cells, so no array changes its shape. The work is
done on a table with a column for each cell: its low corner, its high corner, its tag, its measures.
"""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

import jax
import jax.numpy as jnp

from symbandit._jax.backend import Array, Scalar, while_loop
from symbandit.analysis.enclosure import Enclosure

_MOST_HALVINGS = 1100
"""So many take the widest range of floats down to a width below 1."""


@runtime_checkable
class Divisible(Protocol):
    """A part whose cells can be halved. A cell is its `low` and `high` corners and a `tag`."""

    def enclose(
        self, low: Array, high: Array, tag: Array, weights: Scalar, available: Array | None = None
    ) -> Enclosure:
        """The bounds on some cells. `weights` says by arm how much a change of mean matters."""

    def halve(self, low: Array, high: Array, tag: Array) -> tuple[Array, Array, Array]:
        """Cut each cell in two, and return the corners and tags of the halves."""


def refine(
    part: Divisible,
    first: Enclosure,
    weights: Array,
    measure: Callable[[Enclosure], Array],
    urgency: Callable[[Array, Array], Array],
    size: tuple[int, int],
    dispensable: Callable[[Array], Array] | None = None,
) -> tuple[Enclosure, Array]:
    """Halve the most urgent cells again and again. Returns the cover and its real cells' mask.

    Args:
        part: The part.
        first: The cover to start from.
        weights: As in `Divisible.enclose`.
        measure: Some numbers for each cell, with the cells on the last axis.
        urgency: From all the measures and the step's number, a score for each cell. Spare
            slots measure NaN. The work ends early when no score is above -inf.
        size: The most steps, and the cells halved in each.
        dispensable: From all the measures, marks cells that may be dropped. Past the most steps,
            the work goes on in their slots for as long as there are enough of them.
    """
    steps, width = size
    dimension, count = first.low.shape
    measure_rows = slice(2 * dimension + 1, None)

    def columns(cells: Enclosure) -> jax.Array:
        return jnp.vstack([cells.low, cells.high, cells.axis, measure(cells)])

    def cells_of(table: Array) -> tuple[Array, Array, Array]:
        return table[:dimension], table[dimension : 2 * dimension], table[2 * dimension].astype(int)

    def scores(table: Array, step: Array) -> Array:
        low, high, _ = cells_of(table)
        urgencies = urgency(table[measure_rows], step)
        is_open = (low < high).any(0) & (urgencies > -jnp.inf)
        # top_k is only fast in 32 bits, so the scores are taken from their largest.
        relative = jnp.clip(urgencies - jnp.where(is_open, urgencies, -jnp.inf).max(), -1e30, 0)
        closed = jnp.where(
            jnp.isnan(table[-1]), -jnp.inf, jnp.where((low < high).any(0), -2e30, -3e30)
        )
        return jnp.where(is_open, jnp.nan_to_num(relative), closed).astype(jnp.float32)

    def reusable(table: Array) -> Array:
        assert dispensable is not None
        return dispensable(table[measure_rows])

    def halve(carry: tuple[Array, jax.Array, Array]) -> tuple[Array, jax.Array, Array]:
        step, table, ranks = carry
        _, chosen = jax.lax.top_k(ranks, width)
        slots = count + step * width + jnp.arange(width)
        if dispensable is not None:
            _, reused = jax.lax.top_k(reusable(table).astype(jnp.float32), width)
            slots = jnp.where(step < steps, slots, reused)
        halves = columns(part.enclose(*part.halve(*cells_of(table[:, chosen])), weights))
        table = table.at[:, chosen].set(halves[:, :width], unique_indices=True)
        table = table.at[:, slots].set(halves[:, width:], unique_indices=True)
        return step + 1, table, scores(table, step + 1)

    def goes_on(carry: tuple[Array, jax.Array, Array]) -> Array:
        step, table, ranks = carry
        has_room = step < steps
        if dispensable is not None:
            has_room |= (step < _MOST_HALVINGS) & (reusable(table).sum() >= width)
        return has_room & (ranks.max() > -1.5e30)

    table = columns(first)
    point = first.centre[:, 0]  # a spare slot holds a single point, which loosens no bound
    spare = table[:, :1].at[measure_rows].set(jnp.nan)
    spare = spare.at[: 2 * dimension, 0].set(jnp.r_[point, point])
    table = jnp.hstack([table, jnp.repeat(spare, steps * width, axis=1)])
    start = jnp.array(0)
    done, table, _ = while_loop(goes_on, halve, (start, table, scores(table, start)))
    is_real = jnp.arange(table.shape[1]) < count + done * width
    return part.enclose(*cells_of(table), weights), is_real
