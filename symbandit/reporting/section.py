"""Where one segment of an experiment stands, and what to do."""

import math
from typing import Any

import numpy as np
import pandas as pd

from symbandit.data import dates
from symbandit.data.names import Arm
from symbandit.data.statistics import Statistics
from symbandit.decision.comparison import chance
from symbandit.decision.decision import CHOOSE, MAY_CHOOSE, Decision, Question
from symbandit.decision.forecast import forecast
from symbandit.decision.verdict import GO_ON, STOP, STOP_UNSAFE
from symbandit.notes import Kind, without_kind
from symbandit.run.status import Status

MAX_DAYS = 730
_MOST_GROWTH = 1000


def traffic(rows: Statistics) -> float | None:
    """The pulls a day over the log's last week. Of bare dates, the last may be unfinished."""
    if not rows.has_times or not rows.counts.any():
        return None
    first, last = dates.busy_span(rows.times, rows.counts)
    times, counts = rows.times, rows.counts
    times, counts = (x[(first <= times) & (times <= last)] for x in (times, counts))
    days = np.floor(times / dates.DAY)
    if "recent" in rows.attrs or (rows.is_single and np.ptp(times % dates.DAY) > 3600):
        span = min(last - first, dates.WEEK)
        count, span = rows.attrs.get("recent", ((times > last - span).sum(), span))
        return float(count * dates.DAY / span) if span >= 3600 else None
    if np.ptp(days) < 1:
        return None
    # Weekly totals have one date a week, so the stretch begins at a date that the log has.
    earlier = np.unique(days)[:-1]
    first = earlier[min(np.searchsorted(earlier, days.max() - 7), len(earlier) - 1)]
    return float(counts[(days >= first) & (days < days.max())].sum() / (days.max() - first))


class Section:
    """One segment's part of a report: its decision, put in words, and the time that is left.

    Attributes:
        status: The agent's status for this segment.
        verdict: Whether the experiment may stop.
        comparison: The arms side by side.
        action: What to do: "stop-unsafe", "choose", "may-choose" or "go-on".
        choice: The arm to choose if the experiment ended now; None if a trial's rules leave none.
        per_day: This segment's pulls a day, if they are known.
    """

    def __init__(self, status: Status, segment: Arm | None, question: Question) -> None:
        self.status, self._question, self._problem = status, question, status.evidence.problem
        self._of = "" if segment is None else f" for {segment}"
        self._available = self._problem.cells.available(question.among, segment)
        decision = Decision.of(status.evidence, question, self._available)
        self.verdict, self.comparison = decision.verdict, decision.comparison
        self._is_safe = decision.is_safe
        self.action, self.choice = decision.action, decision.choice
        everything, cells = status.evidence.total, self._problem.cells.beside(self._available)
        share = everything.pulls[cells].sum() / max(everything.pulls.sum(), 1)
        self.per_day = (question.per_day and question.per_day * float(share)) or None
        self._pending = float(everything.waiting[cells].sum())
        self._left: dict[str, tuple[float, ...]] | None = None

    @property
    def left(self) -> dict[str, tuple[float, ...]]:
        """The days until the "verdict" and until the "loss" is small; pulls if `per_day` is None.

        Each has its 10%, 50% and 90% points, which are infinite past the horizon.
        """
        if self._left is None:  # Python 3.11's cached_property would let one thread in at a time
            self._left = self._forecast()
        return self._left

    def _forecast(self) -> dict[str, tuple[float, ...]]:
        question, problem, day = self._question, self._problem, self.per_day
        reached: dict[str, tuple[float, ...]] = {"loss": (0, 0, 0)} if self._is_safe else {}
        if self.verdict.answer == STOP:
            return {"verdict": (0, 0, 0)} | reached
        sample = self.status.evidence.sample
        so_far = float(sample.tally.counts[problem.cells.beside(self._available)].sum())
        pulls = not problem.rules and forecast(
            problem,
            sample,
            self._available,
            question.stopping,
            question.max_loss * self.comparison.lead.unit,
            (max(day, 1), MAX_DAYS * day) if day else (1, _MOST_GROWTH * so_far),
        )
        if not pulls:
            return {}
        # Results flow only once the window has closed on the pulls that are being made now.
        wait = max((problem.window or 0) / dates.DAY - self._pending / day, 0) if day else 0
        left = {
            goal: tuple(float(np.ceil(max(x / (day or 1), 1) + wait - 1e-9)) for x in points)
            for goal, points in pulls._asdict().items()
        }
        return left | reached

    def _range(self, key: str) -> str:
        low, middle, high = (float(f"{x:.2g}") for x in self.left[key])
        unit = "days" if self.per_day else "rounds"
        beyond = (
            f"{MAX_DAYS} more days" if self.per_day else f"{_MOST_GROWTH:,} times the data so far"
        )
        if math.isinf(low):
            return f"over {beyond}"
        if math.isinf(middle):
            return f"{low:,.0f} more {unit} at best, and probably over {beyond}"
        if math.isinf(high):
            return f"about {middle:,.0f} more {unit} ({low:,.0f} at best, and perhaps far longer)"
        unit = unit.removesuffix("s") if middle == 1 else unit
        return f"about {middle:,.0f} more {unit}" + f" ({low:,.0f} to {high:,.0f})" * (low < high)

    @property
    def _small(self) -> str:
        whole = "its utility" if self.comparison.lead.is_positive else "the range of the utilities"
        return f"{100 * self._question.max_loss:g}% of {whole}"

    @property
    def headline(self) -> str:
        """What to do, in a sentence."""
        comparison, arm, action = self.comparison, self.choice, self.action
        if action == STOP_UNSAFE:
            return (
                f"Stop the trial{self._of}: even the first arm is too likely to be above the limit."
            )
        if self.status.next is None:
            return f"Make another arm available{self._of}: the rules bar all that are."
        if arm is None and comparison.table["count"].any():
            return f"Keep going{self._of}: no available arm has been tried and found safe."
        if arm is None or not (comparison.table["count"].any() or self.status.recommended):
            return f"Keep going{self._of}: no result counts yet."
        if action == GO_ON and self._problem.rules:
            return f"Keep going: if the trial ended now, it would recommend {arm}."
        row: pd.Series = comparison.table.loc[arm]
        lift, low, high = (comparison.lift(row[key]) for key in ("lift", "lift_low", "lift_high"))
        gain = f"a lift of {lift} ({low} to {high}) over {comparison.baseline}"
        among = " of the available arms" * (self._question.among is not None)
        odds = f"{chance(row['p_best'])} likely to be best{among}"
        where = comparison.where_best()
        but = "" if arm == comparison.baseline else f", with {gain}"
        if action == CHOOSE:
            margin = self._question.margin
            within = f"within {margin:g} of " * bool(margin)
            return f"Choose {arm}: it is {within}the best{among}{but}."
        if action == MAY_CHOOSE:
            loss = f"the expected loss from choosing it is under {self._small}"
            if where:
                return f"You can choose {arm} now{but}: {loss}, and {where}."
            return f"You can choose {arm} now: it is {odds}{but}, and {loss}."
        wait = f"; a safe choice should take {self._range('loss')}" if self.left else ""
        if where:
            return f"Keep going: {arm} leads{but}, and {where}{wait}."
        return f"Keep going: {arm} leads and is {odds}{but}{wait}."

    def rulings(self) -> list[str]:
        """Sentences on the arms that a trial's rules bar, and on the risks of the others."""
        barred, risks = self.status.barred, self.status.risks
        others = ", ".join(f"{x:.1%} for {name}" for name, x in risks.items() if name not in barred)
        lines = [f"{name} is barred: {why}." for name, why in barred.items()]
        return lines + [f"The chance of a mean above the limit is {others}."] * bool(others)

    def verdict_notes(self) -> list[str]:
        """Sentences on the rows that the verdict holds back, where those are not the status's."""
        notes = without_kind(self.verdict.notes, Kind.DRIFT)
        return [note for note in notes if note not in self.status.notes]

    def outlook(self) -> list[str]:
        """Sentences on the time that is left."""
        if not self.left or self.action == CHOOSE:
            return []
        opening = f"At {float(f'{self.per_day:.3g}'):,.12g} a day, a" if self.per_day else "A"
        lines = [f"{opening} verdict that needs no formula should take {self._range('verdict')}."]
        if self._is_safe:
            lines.append(
                "You need not wait for it: a verdict asks for proof, however little is at stake."
            )
        else:
            lines.append(
                f"A safe choice, with an expected loss under {self._small}, should take "
                f"{self._range('loss')}."
            )
        return lines

    def to_dict(self) -> dict[str, Any]:
        """The decision's part of the JSON."""
        comparison, unit = self.comparison, "days" if self.per_day else "rounds"
        points = ("low", "median", "high")
        ruled = ("barred", "risks", "recommended") if self._problem.rules else ()
        return {key: getattr(self.status, key) for key in ruled} | {
            "headline": self.headline,
            "action": self.action,
            "choice": self.choice,
            "baseline": comparison.baseline,
            "best_setting": {name: x._asdict() for name, x in comparison.best_setting.items()},
            "lift": "relative" if comparison.is_relative else "difference",
            "arms": comparison.table.to_dict("index"),
            "verdict": vars(self.verdict),
            "per_day": self.per_day,
            f"{unit}_left": {k: dict(zip(points, x, strict=True)) for k, x in self.left.items()},
        }
