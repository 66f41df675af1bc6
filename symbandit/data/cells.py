"""The cells of an experiment: each arm in each segment, with its settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from symbandit.data.names import Among, Arm, Names, several
from symbandit.data.places import in_ranges, spread_out
from symbandit.errors import InputError, listing

FLOOR = 0.05
"""By default, the arms that `spread` marks each get at least an even part of this share."""

MANY_ARMS = 20
"""Of more arms than these, only a few are shown or have a floor."""

_SPREAD = 5, 9
"""So many arms stand for many along one setting, and along several."""

Columns = Mapping[str, tuple[float | None, ...]]
"""Settings by name, each with a value for every arm or for every segment."""


@dataclass(frozen=True)
class Cells:
    """The rows of an experiment. They are numbered segment by segment, and named like "9.99 (US)".

    Without segments, the cells are the arms. Whatever concerns only some cells, such as a segment,
    the arms that are available or those that a rule allows, is a mask over them.

    Attributes:
        arms: The arms' names.
        segments: The segments' names, if there are any.
        retired: The arms whose data count, but which are never chosen.
        settings: The settings of the formula that the arms share; None for an arm with its own.
        segment_settings: The settings that the segments give to that formula.
        ranges: The ends of the settings that may take any value between them.
    """

    arms: tuple[str, ...]
    segments: tuple[str, ...] = ()
    retired: tuple[str, ...] = ()
    settings: Columns = field(default_factory=dict, compare=False)
    segment_settings: Columns = field(default_factory=dict, compare=False)
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict, compare=False)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The name of each cell."""
        pairs = (f"{arm} ({segment})" for segment in self.segments for arm in self.arms)
        return tuple(pairs) or self.arms

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of segments and of arms. A problem without segments counts as one."""
        return len(self.segments) or 1, len(self.arms)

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

    @cached_property
    def places(self) -> np.ndarray:
        """The settings as an array of arms by settings, with NaN for those that an arm lacks."""
        return np.array([*self.settings.values()], float).reshape(-1, len(self.arms)).T

    @cached_property
    def has_place(self) -> np.ndarray:
        """Marks the arms that have settings."""
        return np.asarray((~np.isnan(self.places)).any(1))

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The settings, if their values are the arms' names, which a log may then have."""
        sizes = {self.arms[k].count(", ") + 1 for k in np.flatnonzero(self.has_place)}
        return tuple(self.settings) if sizes == {len(self.settings)} else ()

    def spread(self, among: np.ndarray, most: int = MANY_ARMS) -> np.ndarray:
        """Marks the arms that stand for some: all of at `most` so many, else a few over the range.

        An arm with no settings always stands for itself.
        """
        on_curve = among & self.has_place
        if on_curve.sum() <= most:
            return among
        shares, count = in_ranges(np, self.places, on_curve), _SPREAD[len(self.settings) > 1]
        corner = np.where(on_curve, shares.sum(1), np.inf).argmin()
        chosen = spread_out(np, shares, on_curve, corner, count)
        return np.asarray((among & ~on_curve) | np.isin(np.arange(len(among)), chosen))

    def retiring(self, arms: Among) -> "Cells":
        """The same cells with these arms retired, and no others."""
        try:
            numbers = sorted({self.finder.index(arm) for arm in several(arms) if arm is not None})
        except InputError as error:
            raise InputError(f"retired: {error} A retired arm keeps its formula.") from None
        if len(numbers) == len(self.arms):
            raise InputError("Every arm is retired. Leave at least one.")
        return replace(self, retired=tuple(self.arms[k] for k in numbers))

    def only(self, kept: list[int]) -> "Cells":
        """Some of the cells, as the arms of a problem without segments.

        Those of one segment keep the names and the settings of their arms.
        """
        segments = {k // len(self.arms) for k in kept}
        names = [*map(self.arm if len(segments) == 1 else self.names.__getitem__, kept)]
        retired = [name for name, k in zip(names, kept, strict=True) if self.arm(k) in self.retired]
        cells = Cells(tuple(names), retired=tuple(retired))
        if len(segments) > 1:
            return cells
        arms, settings = [k % len(self.arms) for k in kept], self.settings_of_segment(*segments)
        return replace(
            cells,
            settings={name: tuple(x[k] for k in arms) for name, x in self.settings.items()},
            segment_settings={name: (value,) for name, value in settings.items()},
        )

    def to_dict(self) -> dict[str, Any]:
        """The keys of a saved problem."""
        pairs = {"arms": [*self.arms], "segments": [*self.segments]}
        return ({"pairs": pairs} if self.segments else {}) | (
            {"retired": [*self.retired]} if self.retired else {}
        )

    def start(self, segment: Arm | None, mark: str | None = None) -> int:
        """The number of the segment's first cell."""
        if segment is None and self.segments:
            raise InputError(f"The model has segments. Name one of: {listing(self.segments)}.")
        if segment is not None and not self.segments:
            raise InputError(f'The model has no segments, so "{segment}" is none. Leave it out.')
        return 0 if segment is None else self._segment_finder.index(segment, mark) * len(self.arms)

    def index(self, arm: Arm, segment: Arm | None) -> int:
        """The number of an arm's cell in a segment."""
        return self.start(segment) + self.finder.index(arm)

    def in_segment(self, number: int) -> range:
        """The numbers of the cells in the segment with this number."""
        return range(number * len(self.arms), (number + 1) * len(self.arms))

    def beside(self, available: np.ndarray) -> range:
        """The numbers of all the cells in the segment of those that are available."""
        return self.in_segment(int(available.argmax()) // len(self.arms))

    def arm(self, cell: int) -> str:
        """The name of a cell's arm."""
        return self.arms[cell % len(self.arms)]

    def settings_of_segment(self, number: int) -> dict[str, Any]:
        """The settings that the segment with this number gives."""
        return {name: values[number] for name, values in self.segment_settings.items()}

    def settings_of(self, cell: int) -> dict[str, Any]:
        """The settings of a cell's arm and of its segment."""
        segment, arm = divmod(cell, len(self.arms))
        of_arm = {name: values[arm] for name, values in self.settings.items()}
        return of_arm | self.settings_of_segment(segment)

    def available(self, among: Among = None, segment: Arm | None = None) -> np.ndarray:
        """Marks the segment's cells whose arms are `among` those named, and not retired."""
        start, is_available = self.start(segment), np.zeros(len(self.names), bool)
        arms = self.active if among is None else self.active & self.finder.mask(among)
        if among is not None and not arms.any():
            raise InputError("Every arm in among is retired. Name one that is not.")
        is_available[start : start + len(arms)] = arms
        return is_available
