"""What a worker writes: assignments and rewards, each in one statement that is safe to repeat."""

import datetime
import numbers
import time
import uuid
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from symbandit.data import dates
from symbandit.data.names import identity
from symbandit.data.tally import MAX_REWARD
from symbandit.errors import InputError, quoted
from symbandit.problem.families.family import Family
from symbandit.serving.database import Database
from symbandit.serving.schema import ASSIGNMENTS, EXPERIMENT, REWARDS, SECOND, SHARES

MAX_NAME = 500
_PRESENT = 60
"""A time within so many seconds of the clock is the present."""
_UNIT, _TIME = sa.bindparam("key", type_=sa.Text), sa.bindparam("at", type_=sa.BigInteger)
_OFFER = ASSIGNMENTS.c.arm, ASSIGNMENTS.c.propensity, ASSIGNMENTS.c.segment
_ASSIGNED = sa.select(*_OFFER).where(ASSIGNMENTS.c.unit == _UNIT)
_RECORDED = sa.select(REWARDS.c.unit, REWARDS.c.reward).where(REWARDS.c.id == sa.bindparam("name"))


class Offer(NamedTuple):
    """What a unit was assigned.

    Attributes:
        arm: The name of its arm.
        propensity: The chance that it had of that arm.
        segment: Its segment; None if the problem has no segments.
    """

    arm: str
    propensity: float
    segment: str | None


def name_of(role: str, given: Any) -> str:
    """A unit or an id as text. The number 17 and the text "17" are the same."""
    if isinstance(given, bool) or not isinstance(given, str | numbers.Integral | uuid.UUID):
        raise InputError(f"The {role} must be text, a whole number or a UUID, not {quoted(given)}.")
    name = identity(given)
    if not 0 < len(name) <= MAX_NAME:
        raise InputError(f"The {role} has {len(name):,} characters. Give 1 to {MAX_NAME}.")
    if not name.isprintable() and any(c == "\0" or "\ud800" <= c <= "\udfff" for c in name):
        raise InputError(
            f"The {role} {quoted(name)} is not valid text. Decode it, or pass its hash."
        )
    return name


def reward_of(family: Family, given: Any) -> float:
    """A record's reward, if the family can give it."""
    if not isinstance(given, numbers.Real | Decimal | np.bool_):
        raise InputError(f"The reward must be a number, not {quoted(given)}.")
    if given != given or not -MAX_REWARD < given < MAX_REWARD:  # type: ignore[operator]
        raise InputError(
            f"The reward is {given!s:.60}. Give a finite number, or record nothing yet."
        )
    if family.impossible(1, float(given)):
        raise InputError(f"The reward is {given}. {family.rule}")
    return float(given)


def moment(given: Any, name: str = "time") -> int:
    """A time as the tables hold it; for None, the clock's."""
    if given is None:
        return time.time_ns() // 1000
    if type(given) is datetime.datetime:
        seconds = given.replace(tzinfo=given.tzinfo or datetime.UTC).timestamp()
    else:
        seconds = dates.moment(given, name)
    if dates.is_day_number(seconds) or seconds < 0:
        raise InputError(f"An experiment goes by the clock, so {given!r} is no time. Give a date.")
    offset = time.localtime(seconds).tm_gmtoff
    if offset and seconds % dates.DAY and dates.lacks_zone(given):
        # Only the present shows which of the two it is.
        present = [x for x in (seconds, seconds - offset) if abs(x - time.time()) < _PRESENT]
        if not present:
            raise InputError(
                f"{name}: {given} has no zone, so it could be this machine's time or UTC. Give it "
                "one, as datetime.now(datetime.UTC) does, or as in 2025-03-04T10:00:00+09:00."
            )
        seconds = present[0]
    return round(seconds * SECOND)


class Events:
    """The statements for one database."""

    def __init__(self, database: Database) -> None:
        self._database, published = database, SHARES.c
        share = (
            sa.select(_UNIT, published.segment, published.arm, published.share, _TIME)
            .where(published.publication == sa.select(EXPERIMENT.c.publication).scalar_subquery())
            .where(
                published.segment == sa.bindparam("group"), published.high > sa.bindparam("hash")
            )
            .order_by(published.high)
            .limit(sa.literal_column("1"))  # as a parameter, it makes PostgreSQL plan each time
        )
        values = sa.bindparam("name", type_=sa.Text), _UNIT, sa.bindparam("value", type_=sa.Double)
        record = sa.select(*values, _TIME).where(ASSIGNMENTS.c.unit == _UNIT)
        self._assign, self._record = (
            database.insert(table)
            .from_select(table.c, rows)
            .on_conflict_do_nothing()
            .returning(*back)
            for table, rows, back in (
                (ASSIGNMENTS, share, _OFFER),
                (REWARDS, record, [REWARDS.c.id]),
            )
        )

    def assign(self, unit: str, segment: str, hashed: int, when: int) -> Offer | None:
        """The unit's old arm, or else a new one; None if the segment has no shares."""
        values = {"key": unit, "group": segment, "hash": hashed, "at": when}
        rows = self._database.rows
        for arm, chance, first_segment in rows(self._assign, values) or rows(
            _ASSIGNED, {"key": unit}
        ):
            return Offer(arm, chance, first_segment or None)
        return None

    def record(self, unit: str, reward: float, name: str, when: int) -> bool:
        """Write a reward, and return whether the record is new."""
        rows = self._database.rows
        if rows(self._record, {"name": name, "key": unit, "value": reward, "at": when}):
            return True
        for old in rows(_RECORDED, {"name": name}):
            if tuple(old) != (unit, reward):
                raise InputError(
                    f'The id "{name}" has been recorded with the unit "{old.unit}" and the reward '
                    f"{old.reward:g}, and stays so. Give each event its own id."
                )
            return False
        raise InputError(
            f'The unit "{unit}" has no arm, so its reward was not recorded. Assign it first.'
        )
