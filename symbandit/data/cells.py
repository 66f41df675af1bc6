"""The arms and segments of an experiment, and which arms can be given."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from symbandit.data.names import Among, Arm, Names, several
from symbandit.errors import InputError, listing

FLOOR = 0.05
"""By default, each active arm is served at least an even part of this share of the traffic."""


@dataclass(frozen=True)
class Roster:
    """With segments, each pair of an arm and a segment is an arm of the problem.

    The pairs are numbered segment by segment, and named like "9.99 (US)".
    """

    arms: tuple[str, ...]
    segments: tuple[str, ...] = ()
    retired: tuple[str, ...] = ()

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Of the pairs; or of the arms, if there are no segments."""
        return tuple(f"{arm} ({own})" for own in self.segments for arm in self.arms) or self.arms

    @cached_property
    def finder(self) -> Names:
        """Finds an arm's number within any segment."""
        return Names(self.arms)

    @cached_property
    def _segment_finder(self) -> Names:
        return Names(self.segments, "segment")

    @cached_property
    def active(self) -> np.ndarray:
        """Marks the arms that are not retired."""
        return ~np.isin(self.arms, self.retired)

    def retiring(self, arms: Among) -> "Roster":
        """With these arms retired, and no others."""
        try:
            found = sorted({self.finder.index(arm) for arm in several(arms) if arm is not None})
        except InputError as error:
            raise InputError(f"retired: {error} A retired arm keeps its formula.") from None
        if len(found) == len(self.arms):
            raise InputError("Every arm is retired. Leave at least one.")
        return replace(self, retired=tuple(self.arms[k] for k in found))

    def to_dict(self) -> dict[str, Any]:
        """The keys of a saved problem."""
        pairs = {"arms": [*self.arms], "segments": [*self.segments]}
        return ({"pairs": pairs} if self.segments else {}) | (
            {"retired": [*self.retired]} if self.retired else {}
        )

    def start(self, segment: Arm | None, mark: str | None = None) -> int:
        """The number of the segment's first pair."""
        if segment is None and self.segments:
            raise InputError(f"The model has segments. Name one of: {listing(self.segments)}.")
        if segment is not None and not self.segments:
            raise InputError(f'The model has no segments, so "{segment}" is none. Leave it out.')
        return 0 if segment is None else self._segment_finder.index(segment, mark) * len(self.arms)

    def index(self, arm: Arm, segment: Arm | None) -> int:
        """The number of an arm's pair in a segment."""
        return self.start(segment) + self.finder.index(arm)

    def pairs(self, available: np.ndarray) -> range:
        """The numbers of all the pairs in the segment of those that are available."""
        start = int(available.argmax()) // len(self.arms) * len(self.arms)
        return range(start, start + len(self.arms))

    def arm(self, pair: int) -> str:
        """The name of a pair's arm."""
        return self.arms[pair % len(self.arms)]

    def available(self, among: Among = None, segment: Arm | None = None) -> np.ndarray:
        """Marks the segment's pairs whose arms are `among` those named, and not retired."""
        start, found = self.start(segment), np.zeros(len(self.names), bool)
        own = self.active if among is None else self.active & self.finder.mask(among)
        if among is not None and not own.any():
            raise InputError("Every arm in among is retired. Name one that is not.")
        found[start : start + len(own)] = own
        return found
