"""A region that is the union of others."""

from abc import abstractmethod
from collections.abc import Sequence

from symbandit.analysis.region import Distance, Place, Region
from symbandit.calculus.cells import Stretch, merged
from symbandit.calculus.real import Real
from symbandit.notes import Note


class Union(Region):
    """A region that answers every question from the answers of its `members`."""

    @property
    @abstractmethod
    def members(self) -> Sequence[Region]:
        """The regions that it joins."""

    def _placed(self, member: int, place: Place | None) -> Place | None:
        """A member's place as one of the union."""
        return place

    def is_empty(self) -> bool:
        return all(region.is_empty() for region in self.members)

    def tops(self) -> Stretch:
        tops = [region.tops() for region in self.members if not region.is_empty()]
        low, high = min(top.low for top in tops), max(top.high for top in tops)
        has_low = any(top.has_low and top.low.same(low) for top in tops)
        has_high = any(top.has_high and top.high.same(high) for top in tops)
        return Stretch(low, high, has_low, has_high)

    def values(self, arm: int) -> list[Stretch]:
        return merged(stretch for region in self.members for stretch in region.values(arm))

    def nearest(self, arm: int, level: Real) -> Distance:
        distances = [region.nearest(arm, level) for region in self.members]
        i = min(range(len(distances)), key=lambda i: distances[i].high)
        lowest = min(distance.low for distance in distances)
        return Distance(lowest, distances[i].high, self._placed(i, distances[i].place))

    def some_place(self) -> Place | None:
        places = (self._placed(i, region.some_place()) for i, region in enumerate(self.members))
        return next(filter(None, places), None)

    def is_exact(self) -> bool:
        return all(region.is_exact() for region in self.members)

    def notes(self) -> list[Note]:
        return [note for region in self.members for note in region.notes()]
