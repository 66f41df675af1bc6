"""An experiment's results out of SQL: a row for each unit, or totals by period."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sqlalchemy as sa

from symbandit.data.dates import DAY, WEEK, busy_span
from symbandit.problem.problem import Problem
from symbandit.serving.database import Database
from symbandit.serving.schema import ASSIGNMENTS, REWARDS, SECOND

_UNITS, _RECORDS = ASSIGNMENTS.c, REWARDS.c
_KEYS = ["segment", "arm", "period", "is_young"]
_AT_ONCE = 100_000
_CLOCK_ERROR = 300
"""The seconds by which a record may precede its assignment, since servers' clocks differ."""
_DATE_ERROR = 1.5 * DAY
"""The same for a date without a time of day, which stands for that whole day in any zone."""


def _whole(number: float) -> Any:
    """A whole number as text, since PostgreSQL cannot group by an expression with parameters."""
    return sa.literal_column(str(round(number)), sa.BigInteger)


class View(NamedTuple):
    """The results as of `now`. If that `is_past`, later assignments and records are left out."""

    database: Database
    problem: Problem
    now: int
    is_past: bool

    def _known(self, time: Any) -> Any:
        return time <= _whole(self.now) if self.is_past else sa.true()

    @property
    def _counts(self) -> Any:
        """Joins a unit to those of its records that count."""
        is_counted = (_RECORDS.unit == _UNITS.unit) & self._known(_RECORDS.time)
        is_bare_date = _RECORDS.time % _whole(DAY * SECOND) == _whole(0)
        early = sa.case(
            (is_bare_date, _whole(_DATE_ERROR * SECOND)), else_=_whole(_CLOCK_ERROR * SECOND)
        )
        is_counted &= _RECORDS.time >= _UNITS.time - early
        if window := self.problem.window:
            is_counted &= _RECORDS.time <= _UNITS.time + _whole(window * SECOND)
        return is_counted

    @property
    def _reward(self) -> Any:
        """The sum of a unit's records, but no more than a reward can be."""
        total, most = sa.func.sum(_RECORDS.reward), self.problem.noise.family.link.high
        return total if np.isinf(most) else sa.case((total > most, float(most)), else_=total)

    @property
    def _closed(self) -> int:
        """The window has closed on the units that were assigned up to this time."""
        return self.now - round((self.problem.window or 0) * SECOND)

    def _as_log(self, frame: pd.DataFrame, *roles: str) -> pd.DataFrame:
        frame["time"] = frame["time"].to_numpy(np.int64).astype("datetime64[us]")
        frame = frame if self.problem.cells.segments else frame.drop(columns="segment")
        frame.index = pd.RangeIndex(1, len(frame) + 1)
        roles = (*roles, "time", *["segment"] * ("segment" in frame))
        frame.attrs = {"source": self.database.name, "roles": [*roles], "now": self.now / SECOND}
        frame.attrs["cumulative"] = False
        return frame

    def log(self) -> pd.DataFrame:
        """A row for each unit, in the order of the assignments."""
        reward = sa.select(self._reward).where(self._counts).scalar_subquery()
        columns = _UNITS.arm, _UNITS.segment, _UNITS.unit, reward, _UNITS.propensity, _UNITS.time
        names = ["arm", "segment", "id", "reward", "propensity", "time"]
        with self.database.live_connection() as connection:
            result = connection.execute(sa.select(*columns).where(self._known(_UNITS.time)))
            blocks = [pd.DataFrame(rows, columns=names) for rows in result.partitions(_AT_ONCE)]
        frame = pd.concat(blocks or [pd.DataFrame(columns=names)])
        frame = frame.astype({"reward": float, "propensity": float}).sort_values(
            "time", kind="stable"
        )
        if self.problem.window:
            frame["reward"] = frame["reward"].mask(
                frame["reward"].isna() & (frame["time"] <= self._closed), 0
            )
        return self._as_log(frame, "id")

    def _grouped(self, origin: float) -> Any:
        """The sums by period in one statement, which sees units and records at the same moment."""
        period, closed = _whole((self.problem.period or DAY) * SECOND), _whole(self._closed)

        def keys(table: Any) -> list[Any]:
            is_young = [table.time > closed] if self.problem.window else []
            return [table.segment, table.arm, table.time // period, *is_young]

        def by_key(table: Any, kind: int, sums: Any, squares: Any) -> Any:
            steady = [] if self.problem.window else [sa.false()]
            ends = sa.func.min(table.time), sa.func.max(table.time)
            selected = sa.select(
                *keys(table), *steady, _whole(kind), sa.func.count(), sums, squares, *ends
            )
            return selected.group_by(*keys(table))

        columns, nothing = (_UNITS.segment, _UNITS.arm, _UNITS.time), sa.cast(sa.null(), sa.Double)
        # Rewards are taken from one of them, so that their squares do not cancel.
        earned = sa.select(*columns, (self._reward - origin).label("reward"))
        earned = earned.select_from(REWARDS.join(ASSIGNMENTS, self._counts))
        by_unit = (
            earned.where(self._known(_UNITS.time)).group_by(_RECORDS.unit, *columns).subquery().c
        )
        return sa.union_all(
            by_key(_UNITS, 0, nothing, nothing).where(self._known(_UNITS.time)),
            by_key(
                by_unit,
                1,
                sa.func.sum(by_unit.reward),
                sa.func.sum(by_unit.reward * by_unit.reward),
            ),
        )

    def totals(self) -> pd.DataFrame:
        """By period, arm and segment: a row of results, and one of the units that are pending."""
        first = self.database.rows(sa.select(self._reward).group_by(_RECORDS.unit).limit(1))
        origin = float(first[0][0]) if first else 0.0
        names = [*_KEYS, "kind", "count", "sum", "squares", "first", "last"]
        frame = pd.DataFrame(self.database.rows(self._grouped(origin)), columns=names)
        frame = frame.astype(dict.fromkeys(names[-6:], float) | {"is_young": bool}).set_index(_KEYS)
        units = frame[frame["kind"] == 0]
        earned = frame[frame["kind"] == 1].reindex(units.index).fillna(0)

        count, seen = units["count"], earned["count"]
        sums = earned["sum"] + origin * seen
        squares = (earned["squares"] - earned["sum"] ** 2 / seen.clip(lower=1)).clip(lower=0)
        if self.problem.window:  # the others have 0
            squares += sums**2 / seen.clip(lower=1) * (1 - seen / count)
            seen = count.mask(units.index.get_level_values("is_young").to_numpy(bool), 0)
        sd = (squares / (seen - 1).where(seen > 1)) ** 0.5
        last = units["last"] if self.problem.window else earned["last"]
        results = pd.DataFrame({"count": seen, "sum": sums, "sd": sd, "time": last})
        pending = pd.DataFrame(
            {"count": count - seen, "sum": np.nan, "sd": np.nan, "time": units["first"]}
        )
        log = pd.concat([results, pending]).reset_index().drop(columns=["period", "is_young"])
        log = log[log["count"] > 0].sort_values(["time", "segment", "arm"], kind="stable")
        log = self._as_log(log[["arm", "segment", "count", "sum", "sd", "time"]])
        if len(units):
            counts = units["count"].to_numpy()
            starts, ends = (busy_span(units[end].to_numpy(), counts) for end in ("first", "last"))
            log.attrs["recent"] = self._recent(starts[0], min(ends[1], self.now))
        return log

    def _recent(self, first: float, last: float) -> tuple[int, float]:
        """The units of the last week and the seconds that they took, which totals do not show."""
        first = max(first, last - WEEK * SECOND)
        within = (_UNITS.time > _whole(first)) & (_UNITS.time <= _whole(last))
        count = self.database.rows(sa.select(sa.func.count()).where(within))[0][0]
        return int(count), float(last - first) / SECOND
