"""What every kind of part tells about the θ at which all means lie in their bands."""

from typing import NamedTuple, Protocol, cast

import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import Array


class UtilityBounds(NamedTuple):
    """Bounds over a part's share of Θ̂. A part that cannot be exact errs toward keeping arms.

    Compiled code drops the work for any field that is not used.

    Attributes:
        possible: The arms that are best in the part somewhere.
        highest: Each arm's highest utility.
        peak: Each arm's highest utility where it is best.
        floor: The lowest utility of the part's best arm; inf if no θ is left.
    """

    possible: Array
    highest: Array
    peak: Array
    floor: Array


def united(each: UtilityBounds) -> UtilityBounds:
    """The bounds over a union of regions, from those of each region on a first axis."""
    return UtilityBounds(
        jnp.any(each.possible, 0), each.highest.max(0), each.peak.max(0), each.floor.min()
    )


class Lowered(Protocol):
    """A part as arrays. `cost` is a rough count of operations for one call of `bounds`."""

    is_exact: bool
    cost: float

    def bounds(self, low: Array, high: Array, available: Array | None = None) -> UtilityBounds:
        """The bounds on the utilities, for open bands from `low` to `high`.

        Only available arms can be best.
        """


def work(mask: np.ndarray) -> int:
    """The number of values that `most` looks at for this mask."""
    return int(len(mask) * mask.sum(1).max())


def most(values: Array, mask: np.ndarray, none: float) -> Array:
    """For each row of a sparse mask, the largest of the marked values; `none` if it marks none."""
    if not mask.any():
        return jnp.full(len(mask), none)
    columns = np.argsort(~mask, kind="stable")[:, : mask.sum(1).max()]
    # A short row repeats its first column, which leaves its largest value as it is.
    columns = np.where(np.take_along_axis(mask, columns, 1), columns, columns[:, :1]).T
    largest = values[columns].max(0)
    return largest if mask.any(1).all() else jnp.where(mask.any(1), largest, none)


def over_cells(is_met: Array, best: Array, lowest: Array, highest: Array) -> UtilityBounds:
    """The bounds over cells whose best arms are fixed. The arrays are arms by cells."""
    top = jnp.where(best, lowest, -jnp.inf).max(0)
    if isinstance(best, np.ndarray) and 8 * work(best) + 2_000 < best.size:
        possible = most(is_met, best, False)
    else:
        possible = cast(Array, (is_met & best).any(1))
    return UtilityBounds(
        possible,
        jnp.where(is_met, highest, -jnp.inf).max(1),
        jnp.where(is_met & best, highest, -jnp.inf).max(1),
        jnp.where(is_met, top, jnp.inf).min(),
    )


def rows_inside(means: np.ndarray, low: Array, high: Array) -> Array:
    """Which columns of an arms by points array lie inside all bands."""
    return cast(Array, ((low[:, None] < means) & (means < high[:, None])).all(0))
