"""Where the arms lie along their settings, and a few of them that are spread over the range.

Places are an array of arms by settings, for NumPy and JAX alike. An arm that has no settings has
the place NaN.
"""

from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from symbandit.calculus.arrays import Array

_FAR = 100.0


def in_ranges(xp: ModuleType, places: "Array", among: "Array") -> "Array":
    """The places as shares of the range that the marked arms span, in each setting."""
    is_used = among[:, None] & ~xp.isnan(places)
    low = xp.where(is_used, places, xp.inf).min(0)
    width = xp.where(is_used, places, -xp.inf).max(0) - low
    shares: Array = (places - xp.where(width > 0, low, 0)) / xp.where(width > 0, width, xp.inf)
    return shares


def distances(xp: ModuleType, places: "Array", others: "Array") -> "Array":
    """From each place to each of the others. A missing place is far from all, even from itself."""
    between: Array = xp.sqrt(((places[:, None] - others) ** 2).sum(-1))
    return xp.where(between < _FAR, between, _FAR)


def spread_out(xp: ModuleType, places: "Array", among: "Array", first: Any, count: int) -> "Array":
    """So many of the marked arms, from the `first` on, each the farthest from those before it.

    If there are too few, the last places hold arms that came before.
    """
    chosen, nearest = [first], xp.where(among, xp.inf, -1.0)
    for _ in range(count - 1):
        to_latest = distances(xp, places, places[chosen[-1]][None])[:, 0]
        nearest = xp.minimum(
            nearest, xp.where(xp.arange(len(places)) == chosen[-1], -0.5, to_latest)
        )
        chosen.append(nearest.argmax())
    arms: Array = xp.stack(chosen)
    return arms
