"""A subset of one part's domain. Every kind of part answers the same questions about it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple, Self

import sympy as sp

from symbandit.calculus.cells import Stretch
from symbandit.calculus.real import Real
from symbandit.notes import Note

INFINITY, MINUS_INFINITY = Real.of(sp.oo), Real.of(-sp.oo)


class Place(NamedTuple):
    """Values of a part's parameters; as a limit from below if `side` is -1, from above if 1."""

    values: tuple[sp.Basic, ...]
    side: int = 0


class Distance(NamedTuple):
    """A least distance, which lies between `low` and `high`, and a place where it is `high`."""

    low: Real
    high: Real
    place: Place | None


NOWHERE = Distance(INFINITY, INFINITY, None)


class Region(ABC):
    """A subset of a part's domain.

    Arms are numbered within the part. "Top" is the utility of the part's best arm.
    """

    @abstractmethod
    def within(self, bands: Mapping[int, Stretch]) -> Self:
        """The subset where these arms' means lie in their bands."""

    @abstractmethod
    def where_best(self, arm: int) -> Self:
        """The subset where the arm is best in its part, or ties."""

    @abstractmethod
    def with_top(self, values: Stretch) -> Self:
        """The subset where the top lies in a stretch."""

    @abstractmethod
    def is_empty(self) -> bool:
        """Whether the region is surely empty. One that is undecided counts as not empty."""

    @abstractmethod
    def tops(self) -> Stretch:
        """A stretch that holds all tops of a region that is not empty; the least, if exact."""

    @abstractmethod
    def values(self, arm: int) -> list[Stretch]:
        """The means that the arm takes on the region, in their order; more, if it is not exact."""

    @abstractmethod
    def nearest(self, arm: int, level: Real) -> Distance:
        """How near the arm's mean comes to a level."""

    @abstractmethod
    def some_place(self) -> Place | None:
        """A point of the region, if one is found."""

    @abstractmethod
    def to_set(self) -> sp.Set:
        """The region as a SymPy set."""

    @abstractmethod
    def is_exact(self) -> bool:
        """Whether the answers are decided, and the set is written without rounding."""

    def notes(self) -> list[Note]:
        """Notes on what is undecided or approximate."""
        return []
