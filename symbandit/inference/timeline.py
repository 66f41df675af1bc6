"""Which rows can be trusted while results are late, and their tally once drift is taken out."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from symbandit.data import dates
from symbandit.data.arrays import TallyArrays
from symbandit.data.statistics import Statistics
from symbandit.inference.drift import Drift, Steady, drift
from symbandit.inference.periods import sliced, summed
from symbandit.notes import Kind, Note
from symbandit.problem.problem import Problem

FEW = 20
"""So many pending rows are taken for dropouts, which do not sway a choice."""
_LEVEL, _LEVEL_BY_ORDER = 0.01, 0.001
_MATERIAL = 0.05


class Usable(NamedTuple):
    """The rows before some period. All later ones count as pending.

    Attributes:
        logged: Their tally as it was logged.
        tally: Their tally with drift taken out, for a choice.
        cautious: That tally with cautious counts, for sets, checks, posteriors and verdicts.
        overtaken: By arm, the pending rows among them that a later result has overtaken.
        notes: A sentence each on what was held back, and on drift.
    """

    logged: TallyArrays
    tally: TallyArrays
    cautious: TallyArrays
    overtaken: np.ndarray
    notes: tuple[Note, ...]

    @property
    def has_drift(self) -> bool:
        """Whether levels were fitted."""
        return self.tally is not self.logged


class Timeline:
    """A tally for each period, with each period's start; -inf where there is only an order.

    `young` are the pulls by arm that a window still holds back, and are in no period. Of the
    pending pulls, so many are `unlogged`: choices that no row has told of, whose place is a guess.
    """

    def __init__(
        self,
        problem: Problem,
        table: TallyArrays,
        starts: np.ndarray,
        young: np.ndarray | float = 0,
        notes: Sequence[str] = (),
        unlogged: float = 0,
    ) -> None:
        self._is_young, self._codes = np.zeros(0, bool), np.zeros(0, int)
        self.problem, self.table, self.starts, self._notes = problem, table, starts, [*notes]
        self._unlogged = unlogged
        self._results = np.asarray(table.counts).sum(1)
        self._pulls = np.asarray(table.pulls).sum(0) + young
        self._end = int(np.flatnonzero(self._results).max(initial=-1)) + 1
        self._late = np.asarray(table.waiting)[: self._end].sum(1)

    @classmethod
    def of(
        cls, problem: Problem, rows: Statistics, now: float, unlogged: Statistics | None = None
    ) -> "Timeline":
        """The timeline of the rows at the time `now`. `unlogged` are choices with no row yet."""
        is_young, names, notes = rows.is_young(problem.window, now), problem.names, []
        young = np.bincount(rows.arms[is_young], rows.counts[is_young], len(names))
        if problem.window and young.any():
            notes.append(
                f"Held back: {_rows(young.sum())} younger than the window of "
                f"{dates.in_words(problem.window)}, as of {dates.label(now)}."
            )
        elif problem.window and len(rows) and not rows.has_times:
            notes.append(
                "The data have no time, so the window has no effect. Name the time column."
            )
        rows = closed(problem, rows.bare.at(~is_young))
        rows = rows if unlogged is None else rows.joined(unlogged)
        periods, guessed = rows.periods(problem.period), unlogged.counts.sum() if unlogged else 0
        timeline = cls(problem, rows.by_period(periods), periods.starts, young, notes, guessed)
        timeline._is_young, timeline._codes = is_young, periods.of_rows[: (~is_young).sum()]
        return timeline

    @property
    def is_held(self) -> np.ndarray:
        """Marks those of the rows given to `of` that are too young, or come after the `cut`."""
        marks = self._is_young.copy()
        marks[~self._is_young] = self._codes >= self.cut
        return marks

    def _beyond(self, pending: int) -> int:
        """The first period by whose end more than so many rows are overtaken."""
        return int(np.searchsorted(self._late.cumsum(), pending, side="right"))

    @property
    def cuts(self) -> list[int]:
        """Where a verdict may cut, from after all periods down to before any gap."""
        return sorted({self._end, self.cut, self._beyond(FEW), self._beyond(0)}, reverse=True)

    @cached_property
    def cut(self) -> int:
        """The period from which on the results show the bias of coming early, and are left out."""
        first, end, late, results = self._beyond(FEW), self._end, self._late, self._results
        if first == end:
            return end
        start = _steepest(late, results[:end], 1)
        if late[start:].sum() > max(results[start:].sum(), FEW):
            # A policy has to go on learning, even if most of its choices are never answered.
            is_guess = 2 * self._unlogged > late[start:].sum()
            end = end if is_guess and results[:start].sum() < results[start:].sum() else start

        def share(periods: slice) -> float:
            return float(late[periods].sum() / max((late[periods] + results[periods]).sum(), 1))

        overall_odds = late[:end].sum() / max(results[:end].sum(), 1)
        start = _steepest(late[:end], results[:end], overall_odds)
        has_risen = share(slice(start, end)) > max(4 * share(slice(start)), _MATERIAL)
        if start and has_risen and late[start:end].sum() > FEW:
            steady = Steady(self.problem.noise, sliced(self.table, slice(end)))
            if steady.is_testable and steady.score(np.array([0, start])).p_value < _LEVEL:
                end = start
        if first < end and share(slice(first, end)) > _MATERIAL:
            later = summed(sliced(self.table, slice(first, end)))
            if not later.squares.any() and len(np.unique(later.means[later.counts > 0])) == 1:
                return first
        return end

    @cached_property
    def usable(self) -> Usable:
        """The data before the `cut`, on which a choice, a set, a check and a posterior rest."""
        return self.before(self.cut)

    @property
    def total(self) -> TallyArrays:
        """The results of all periods as they were logged. Young rows are pending."""
        return self._with_the_rest(summed(sliced(self.table, slice(self._end))))

    def _with_the_rest(self, tally: TallyArrays) -> TallyArrays:
        return tally._replace(pending=self._pulls - tally.counts)

    def before(self, cut: int) -> Usable:
        """The usable data of the periods before period number `cut`."""
        table, notes = sliced(self.table, slice(cut)), [*self._notes]
        level = _LEVEL if np.isfinite(self.starts).any() else _LEVEL_BY_ORDER
        # A trial gives its doses one after the other, so drift would explain away their effect.
        may_drift = self.problem.rules is None or self.problem.period is not None
        drift_fit = drift(self.problem.noise, table, level) if may_drift else None
        logged = summed(table)
        overtaken, logged = np.asarray(logged.waiting), self._with_the_rest(logged)
        if left_out := self._results[cut:].sum():
            notes.append(self._held_back(cut, left_out))
        elif overtaken.sum() > FEW:
            notes.append(
                f"{_rows(overtaken.sum())} are pending among the results, which may bias them."
            )
        if may_drift and np.isfinite(self.starts).any() and _is_split(table):
            notes.append(
                "Some arms were only given after the others had ended, so drift in between would "
                "pass for a difference."
            )
        held_back = tuple(Note(Kind.HELD_BACK, sentence) for sentence in notes)
        if drift_fit is None:
            return Usable(logged, logged, logged, overtaken, held_back)
        tally, cautious = (
            x._replace(pending=logged.pending) for x in (drift_fit.tally, drift_fit.cautious)
        )
        return Usable(logged, tally, cautious, overtaken, (*held_back, self._drifted(drift_fit)))

    def _held_back(self, cut: int, results: float) -> str:
        since = f" from {dates.label(self.starts[cut])} on" if np.isfinite(self.starts[cut]) else ""
        remedy = (
            "the window needs a row with a time for every pull"
            if self.problem.window
            else "if those will never come, remove them, or state a window"
        )
        return (
            f"Held back: {_rows(results)} with a result{since}, since they overtook "
            f"{_rows(self._late[cut:].sum())} still pending, and early results are a biased "
            f"sample; {remedy}."
        )

    def _drifted(self, drift_fit: Drift) -> Note:
        ends = drift_fit.levels.argmin(), drift_fit.levels.argmax()
        starts = self.starts[drift_fit.firsts[[*ends]]]
        low, high = (
            f"{drift_fit.levels[i]:.3g}"
            + (f" ({dates.label(start)})" if np.isfinite(start) else "")
            for i, start in zip(ends, starts, strict=True)
        )
        periods = "periods" if np.isfinite(starts).all() else "blocks of rows"
        return Note(
            Kind.DRIFT,
            f"Drift: for the same mix of arms the mean reward ranges from {low} to {high}, so arms "
            f"are compared within {periods}.",
        )


def closed(problem: Problem, rows: Statistics) -> Statistics:
    """The rows once a window has closed on them, which may turn their blanks to 0."""
    return rows.with_zeros() if problem.blanks_become_zero else rows


def _steepest(late: np.ndarray, results: np.ndarray, odds: float) -> int:
    """The period from which the pending rows most exceed those odds against the results."""
    excess = np.cumsum((late - odds * results)[::-1])[::-1]
    return int(excess.argmax()) if len(excess) else 0


def _is_split(table: TallyArrays) -> bool:
    """Whether there is a moment that no arm has data on both sides of, though others do on each."""
    is_given = np.asarray(table.counts > 0)
    is_given = is_given[is_given.any(1)]
    has_begun, goes_on = is_given.cumsum(0) > 0, is_given[::-1].cumsum(0)[::-1] > 0
    return not (has_begun[:-1] & goes_on[1:]).any(1).all()


def _rows(count: float) -> str:
    return f"{count:,.0f} row{'' if count == 1 else 's'}"
