"""What every kind of part tells about the θ at which all means lie in their bands."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import jax.numpy as jnp
import numpy as np

from symbandit.engine.backend import Array
from symbandit.exact.enclosure import Enclosure


class Reach(NamedTuple):
    """Bounds over a part's share of Θ̂. A part that cannot be exact errs toward keeping arms.

    Compiled code drops the work for any field that is not used.

    Attributes:
        possible: The arms that are best in the part somewhere.
        highest: Each arm's highest utility.
        peak: Each arm's highest utility where it is best.
        floor: The lowest utility of the part's best arm.
    """

    possible: Array
    highest: Array
    peak: Array
    floor: Array


class Lowered(Protocol):
    """A part as arrays. `cost` is a rough count of operations for one `reach`."""

    is_exact: bool
    cost: float

    def reach(self, low: Array, high: Array) -> Reach:
        """The bounds, for open bands from `low` to `high`."""

    def cover(self, knots: np.ndarray) -> Enclosure:
        """A coarse cover of the domain. One parameter is cut at the knots."""

    @property
    def values(self) -> Callable[[Array], tuple[Array, Array]]:
        """Each arm's mean and utility at points, which have the parameters on the first axis."""


def over_cells(is_met: Array, best: np.ndarray, lowest: Array, highest: Array) -> Reach:
    """The Reach from cells with fixed best arms. The arrays are arms by cells."""
    top = jnp.where(best, lowest, -jnp.inf).max(0)
    return Reach(
        (is_met & best).any(1),
        jnp.where(is_met, highest, -jnp.inf).max(1),
        jnp.where(is_met & best, highest, -jnp.inf).max(1),
        jnp.where(is_met, top, jnp.inf).min(),
    )


def rows_inside(means: np.ndarray, low: Array, high: Array) -> Array:
    """Which columns of an arms by points array lie inside all bands."""
    return ((low[:, None] < means) & (means < high[:, None])).all(0)
