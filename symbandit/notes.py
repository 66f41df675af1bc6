"""Notes to the user. A note is a sentence, and carries what it is about as data."""

from collections.abc import Iterable
from enum import Enum, auto
from typing import Any, Self

from symbandit.errors import listing


class Kind(Enum):
    """What a note is about."""

    READING = auto()
    """How a log was read."""
    HELD_BACK = auto()
    """Results that do not count yet, or that pending ones may bias."""
    DRIFT = auto()
    """Levels in time, which a reader of the rows as they were logged can ignore."""
    ASSUMED = auto()
    """What stands in for something that the user has not stated."""
    UNDECIDED = auto()
    """What the exact analysis could not settle."""
    RESOLUTION = auto()
    """How fine an outer set is."""


class Note(str):
    """A sentence with its `kind`. In `wording`, {arms} stands for any `arms` that it is about."""

    kind: Kind
    wording: str
    arms: tuple[str, ...]

    def __new__(cls, kind: Kind, wording: str, arms: tuple[str, ...] = ()) -> Self:
        names = listing(f'"{arm}"' for arm in arms)
        note = super().__new__(cls, wording.replace("{arms}", names) if arms else wording)
        note.kind, note.wording, note.arms = kind, wording, arms
        return note

    def __reduce__(self) -> tuple[Any, ...]:
        return Note, (self.kind, self.wording, self.arms)


def of_kind(notes: Iterable[Note], kind: Kind) -> tuple[Note, ...]:
    """The notes of one kind."""
    return tuple(note for note in notes if note.kind is kind)


def without_kind(notes: Iterable[Note], kind: Kind) -> tuple[Note, ...]:
    """The notes of all other kinds."""
    return tuple(note for note in notes if note.kind is not kind)


def merged(notes: Iterable[Note]) -> list[Note]:
    """One note for all those that say the same of different arms."""
    arms: dict[tuple[Kind, str], tuple[str, ...]] = {}
    for note in notes:
        arms[note.kind, note.wording] = arms.get((note.kind, note.wording), ()) + note.arms
    return [Note(kind, wording, names) for (kind, wording), names in arms.items()]
