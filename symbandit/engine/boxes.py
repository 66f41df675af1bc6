"""Several parameters in any formulas: an outer set by branch and bound."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from symbandit.engine.backend import JAX, Array
from symbandit.engine.reach import Reach
from symbandit.engine.values import Values
from symbandit.exact.box_region import first_cover
from symbandit.exact.enclosure import Enclosure, encloser
from symbandit.problem.parts import Boxes

_AT_ONCE = 32

Score = Callable[[Enclosure], tuple[Array, Array]]
"""Upper bounds of some quantities on each box, and their values at its centre."""


class LoweredBoxes:
    """A fixed cover settles most arms. Boxes that leave one open are halved, up to a budget."""

    is_exact = False
    cost = 1e5

    def __init__(self, part: Boxes) -> None:
        self.values = Values(part)
        self._part, self._enclose = part, encloser(part)
        self._steps = 24 if len(part.params) <= 2 else 96

    def cover(self, knots: np.ndarray) -> Enclosure:
        """The boxes that refinement starts from."""
        return first_cover(self._part, 7)

    def enclose(self, low: Array, high: Array, tag: Array, weights: Array) -> Enclosure:
        """Interval bounds on boxes."""
        return self._enclose(JAX, low, high, weights)

    def halve(self, low: Array, high: Array, tag: Array) -> tuple[Array, Array, Array]:
        """Twice as many boxes. A box's tag is the axis to cut."""
        return *self._enclose.axes.split(jnp, low, high, tag), jnp.tile(tag, 2)

    def reach(self, low: Array, high: Array) -> Reach:
        """The bounds, for open bands from `low` to `high`."""

        def is_best(boxes: Enclosure) -> tuple[Array, Array]:
            does = boxes.payoffs == boxes.payoffs.max(0)
            return jnp.where(boxes.possible, 0.0, -jnp.inf), jnp.where(does, 0.0, -jnp.inf)

        def extent(boxes: Enclosure) -> tuple[Array, Array]:
            bound = jnp.vstack([boxes.payoff_high, -boxes.payoff_low.max(0)])
            return bound, jnp.vstack([boxes.payoffs, -boxes.payoffs.max(0)])

        possible = self._most(is_best, low, high) == 0
        extremes = self._most(extent, low, high)
        highest = extremes[:-1]
        return Reach(possible, highest, jnp.where(possible, highest, -jnp.inf), -extremes[-1])

    def _most(self, score: Score, low: Array, high: Array) -> Array:
        """Upper bounds of the scores over the θ inside the bands."""
        weights = 1 / jnp.maximum(high - low, 1e-300)
        weights = weights / (weights.max() + 1e-300) + 0.1
        low, high = low[:, None], high[:, None]

        def survey(boxes: Enclosure, is_real: Array, found: Array) -> tuple[Array, Array]:
            """The scores seen at points so far, and the boxes as columns: bounds, axis, ends."""
            may = ((low < boxes.mean_high) & (boxes.mean_low < high)).all(0) & is_real
            does = ((low < boxes.means) & (boxes.means < high)).all(0) & is_real
            bound, value = score(boxes)
            found = jnp.maximum(found, jnp.where(does, value, -jnp.inf).max(1))
            columns = [jnp.where(may, bound, -jnp.inf), boxes.axis, boxes.low, boxes.high]
            return found, jnp.vstack(columns)

        def push(queue: Array, tail: Array, columns: Array, found: Array) -> tuple[Array, Array]:
            is_open = (columns[: len(found)] > found[:, None]).any(0)
            (order,) = jnp.nonzero(is_open, size=len(is_open), fill_value=0)
            queue = jax.lax.dynamic_update_slice_in_dim(queue, columns.T[order], tail, 0)
            return queue, tail + is_open.sum()

        def halve(carry: tuple[Array, ...]) -> tuple[Array, ...]:
            steps, head, tail, queue, found = carry
            chosen = jax.lax.dynamic_slice_in_dim(queue, head, _AT_ONCE).T[len(found) :]
            lower, upper = jnp.split(chosen[1:], 2)
            halves = self._enclose.axes.split(jnp, lower, upper, chosen[0])
            is_real = jnp.tile(head + jnp.arange(_AT_ONCE) < tail, 2)
            found, columns = survey(self._enclose(JAX, *halves, weights), is_real, found)
            head = jnp.minimum(head + _AT_ONCE, tail)
            queue, tail = push(queue, tail, columns, found)
            return steps + 1, head, tail, queue, found

        found, columns = survey(first_cover(self._part), True, -jnp.inf)
        size = columns.shape[1] + 2 * _AT_ONCE * (self._steps + 1)
        queue, tail = push(jnp.zeros((size, len(columns))), jnp.array(0), columns, found)
        _, head, tail, queue, found = jax.lax.while_loop(
            lambda c: (c[0] < self._steps) & (c[1] < c[2]),
            halve,
            (0, jnp.array(0), tail, queue, found),
        )
        is_waiting = (head <= jnp.arange(size)) & (jnp.arange(size) < tail)
        return jnp.maximum(
            found, jnp.where(is_waiting[:, None], queue[:, : len(found)], -jnp.inf).max(0)
        )
