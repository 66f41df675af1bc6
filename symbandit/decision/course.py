"""The course of a trial: its patients in the order of their treatment, and where that leaves it.

Patients who get one dose in a row are cut into cohorts from the start of that run. An agent and a
log with the same patients have the same course, and so the same ruling.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from symbandit.data.arrays import TallyArrays
from symbandit.data.records import Records
from symbandit.decision import safety
from symbandit.decision.bars import Bars, why_stopped
from symbandit.decision.safety import Assessment, Trial
from symbandit.notes import Kind, Note
from symbandit.problem.problem import Problem
from symbandit.sets.engine import engine_of

_EVERY_COHORT, _GROWTH = 1_000, 1.01
"""After so many cohorts, a stop is judged each time that the patients have grown by this factor."""

_NO_ORDER = Note(
    Kind.ASSUMED,
    "Totals by arm have no order, so the highest arm that was given counts as the current one, and "
    "its mean as that of the latest cohort. Give a row for each patient or cohort.",
)


class Patients(NamedTuple):
    """Rows of one patient or of several with one dose. A row's sum is NaN while it is pending.

    Attributes:
        times: When the row was treated; -inf if that is not known.
        is_placed: False for one of several totals that came without an order.
        ids: The row's id, or "".
    """

    arms: np.ndarray
    counts: np.ndarray
    sums: np.ndarray
    squares: np.ndarray
    dof: np.ndarray
    times: np.ndarray
    is_placed: np.ndarray
    ids: np.ndarray

    @classmethod
    def of(cls, records: Records, is_placed: bool = True) -> "Patients":
        """The rows of some records, as they stand."""
        size = len(records.arms)
        return cls(
            *(records.arms, records.counts, records.sums, records.squares, records.dof),
            np.full(size, -np.inf) if records.times is None else records.times,
            np.full(size, is_placed),
            np.array(records.ids or [""] * size, object),
        )

    def at(self, rows: np.ndarray | slice) -> "Patients":
        """Some of the rows."""
        return Patients(*(column[rows] for column in self))


def _in_order(problem: Problem, records: Records) -> Patients:
    """The rows of a log from the first patient to the last.

    One total for each arm has no order. There an arm whose cohort is open comes last, and the
    others rise.
    """
    records = records.where(records.counts > 0)
    if (times := records.times) is not None:
        is_newest_first = len(times) > 1 and times[0] > times[-1] and (np.diff(times) <= 0).all()
        patients = Patients.of(records).at(slice(None, None, -1 if is_newest_first else 1))
        return patients.at(np.argsort(patients.times, kind="stable"))
    finished = records.arms[~np.isnan(records.sums)]
    is_one_total_each = len(np.unique(finished)) == len(finished) and not records.has_rows
    is_one_cohort_each = records.log is not None and (records.counts <= problem.cohort).all()
    if is_one_cohort_each or not is_one_total_each:
        return Patients.of(records)
    is_open = records.arrays.pulls[records.arms] % problem.cohort > 0
    patients = Patients.of(records, is_placed=len(np.unique(records.arms)) < 2)
    return patients.at(np.lexsort([records.arms, is_open]))


class Cohorts(NamedTuple):
    """One segment's cohorts in their order.

    Attributes:
        arms: The arm of each.
        sizes: Its patients so far.
        results: The number of those whose result is in.
        sums: The sum of those results. A row of totals counts evenly toward each of its cohorts.
        last_rows: The number of the row that holds its last patient.
    """

    arms: np.ndarray
    sizes: np.ndarray
    results: np.ndarray
    sums: np.ndarray
    last_rows: np.ndarray


@dataclass(frozen=True)
class Course:
    """A trial's patients, and the stops that they have led to.

    Attributes:
        stops: For the number of each segment whose trial has ended, the sentence that says why.
        judged: The cohorts that end within so many first rows have been judged as they now stand.
    """

    problem: Problem
    patients: Patients
    stops: dict[int, str] = field(default_factory=dict)
    judged: int = 0

    @classmethod
    def empty(cls, problem: Problem) -> "Course":
        """Before the first patient."""
        return cls(problem, Patients.of(problem.records(None)))

    def treated(self, arms: list[int]) -> "Course":
        """After more patients, whose results are to come."""
        ones, zeros = np.ones(len(arms)), np.zeros(len(arms))
        new = Records(self.problem.names, np.array(arms, int), ones, zeros + np.nan, zeros, zeros)
        return self.told(Patients.of(new), np.zeros(len(self.problem.names)))

    def observed(self, records: Records, newly_treated: np.ndarray) -> "Course":
        """After records, of which so many patients of each arm are new. The rest were pending."""
        answered = np.asarray(records.arrays.pulls - newly_treated)
        return self.told(_in_order(self.problem, records), answered)

    def told(self, new: Patients, answered: np.ndarray) -> "Course":
        """After rows, the first of which take the places of so many pending patients of each arm.

        A row with the id of a pending one takes that one's place, and any other the oldest.
        """
        old, answered = self.patients, np.array(answered)
        counts, places = old.counts.copy(), len(old.arms) + np.arange(len(new.arms), dtype=float)
        pending = np.flatnonzero(np.isnan(old.sums)).tolist()
        by_id = {old.ids[row]: row for row in pending if old.ids[row]}
        queues: dict[int, deque[int]] = defaultdict(deque)
        for row in sorted(pending, key=lambda row: bool(old.ids[row])):
            queues[old.arms[row]].append(row)
        answers = np.flatnonzero(answered[new.arms] > 0).tolist()
        for i in sorted(answers, key=lambda i: new.ids[i] not in by_id):
            arm, unplaced = new.arms[i], new.counts[i]
            queue = deque([by_id[new.ids[i]]]) if new.ids[i] in by_id else queues[arm]
            while queue and min(unplaced, answered[arm]) > 0:
                row = queue[0]
                taken = min(unplaced, answered[arm], counts[row])
                counts[row] -= taken
                answered[arm] -= taken
                unplaced -= taken
                if not unplaced:
                    places[i] = row - 0.5
                if not counts[row]:
                    queue.popleft()
        is_placed = new.is_placed | (places < len(old.arms))
        parts = old._replace(counts=counts), new._replace(is_placed=is_placed)
        joined = Patients(*map(np.concatenate, zip(*parts, strict=True)))
        rows = np.argsort(np.r_[np.arange(len(old.arms)), places], kind="stable")
        rows = rows[joined.counts[rows] > 0]
        # A row that has no time stays behind the rows that came before it.
        times = joined.times[rows]
        times = np.where(times > -np.inf, times, np.maximum.accumulate(times))
        return self._with(joined, rows[np.argsort(times, kind="stable")])

    def cancelled(self, dropouts: np.ndarray) -> "Course":
        """Without so many pending patients of each arm, the oldest first."""
        patients = self.patients._replace(counts=self.patients.counts.copy())
        for arm in np.flatnonzero(dropouts):
            is_pending = (patients.arms == arm) & np.isnan(patients.sums)
            kept = np.maximum(patients.counts[is_pending].cumsum() - dropouts[arm], 0)
            patients.counts[is_pending] = np.diff(kept, prepend=0)
        return self._with(patients, np.flatnonzero(patients.counts > 0))

    def _with(self, patients: Patients, rows: np.ndarray) -> "Course":
        unmoved = np.cumprod(rows == np.arange(len(rows))).sum()
        return replace(self, patients=patients.at(rows), judged=min(self.judged, int(unmoved)))

    def _cohorts(self) -> Iterator[tuple[int, Cohorts]]:
        """The number of each segment that has patients, and its cohorts."""
        size, segments = self.problem.cohort, self.patients.arms // len(self.problem.roster.arms)
        for segment in np.unique(segments).tolist():
            rows = np.flatnonzero(segments == segment)
            arms, counts, sums = (column[rows] for column in self.patients[:3])
            treated = np.r_[0, counts.cumsum()]
            starts_run = np.diff(arms, prepend=-1) != 0
            run_start = np.maximum.accumulate(treated[:-1] * starts_run)
            # Within a row of many patients, only its last cohorts are told apart from the rest.
            whole = run_start + (treated[1:] - run_start) // size * size
            inner = np.r_[whole, np.maximum(whole - size, run_start), run_start]
            edges = np.unique(np.r_[inner, treated[-1]])
            results, totals = (
                np.diff(np.interp(edges, treated, np.r_[0, values.cumsum()]))
                for values in (counts * ~np.isnan(sums), np.nan_to_num(sums))
            )
            last = np.searchsorted(treated[1:], edges[1:])
            yield segment, Cohorts(arms[last], np.diff(edges), results, totals, rows[last])

    def open_cohort(self, allowed: np.ndarray) -> tuple[int, int]:
        """The allowed arm whose cohort is not full, and the places in it; else -1 and 0."""
        for _, cohorts in self._cohorts():
            places = int(-cohorts.sizes[-1] % self.problem.cohort)
            if places and allowed[cohorts.arms[-1]]:
                return int(cohorts.arms[-1]), places
        return -1, 0

    def _earlier_results(self, cohorts: list[Cohorts]) -> Iterator[TallyArrays]:
        """The results up to each cohort that is full, has all its results, and is not judged."""
        patients, size = self.patients, self.problem.cohort
        full = (own.last_rows[own.results >= np.maximum(own.sizes, size)] for own in cohorts)
        ends = np.unique(np.concatenate([np.zeros(0, int), *full]))
        if len(ends) > _EVERY_COHORT:
            growth = np.log(patients.counts.cumsum()[ends]) // np.log(_GROWTH)
            ends = ends[(np.arange(len(ends)) < _EVERY_COHORT) | (np.diff(growth, prepend=0) > 0)]
        ends = ends[(ends >= self.judged) & (ends < len(patients.arms) - 1)]
        ends = ends[patients.is_placed[ends]]
        stretches = np.searchsorted(ends, np.arange(len(patients.arms)))
        table = Records(self.problem.names, *patients[:5]).by_group(stretches, len(ends) + 1)
        results = TallyArrays(*np.zeros((4, len(self.problem.names))))
        for i in range(len(ends)):
            results = results.merged(TallyArrays(*(np.asarray(x)[i] for x in table[:4])))
            yield results

    def _stopped_by(self, assessment: Assessment) -> dict[int, str]:
        ended = safety.stops(engine_of(self.problem), safety.untreated(self.problem, assessment))
        return {
            segment: why_stopped(self.problem, assessment, segment)
            for segment in np.flatnonzero(ended).tolist()
        }

    def standing(self, results: TallyArrays) -> tuple["Course", Trial]:
        """Where the trial stands with these results; and the course, which keeps any stop."""
        problem, by_segment, stops = self.problem, dict(self._cohorts()), self.stops
        for earlier in self._earlier_results([*by_segment.values()]):
            stops = self._stopped_by(safety.assessed(problem, earlier)) | stops
        assessment = safety.assessed(problem, results)
        stops = self._stopped_by(assessment) | stops

        segments = np.arange(len(problem.roster.segments) or 1)
        current = [cohorts.arms[-1] for cohorts in by_segment.values()]
        toxic = [segment for segment, cohorts in by_segment.items() if self._was_toxic(cohorts)]
        trial = Trial(
            assessment,
            np.isin(np.arange(len(problem.names)), current),
            np.isin(segments, toxic),
            np.isin(segments, [*stops]),
        )
        return replace(self, stops=stops, judged=len(self.patients.arms)), trial

    def _was_toxic(self, cohorts: Cohorts) -> bool:
        """Whether the last cohort with all its results was too toxic, or any later one so far."""
        is_closed = cohorts.sizes >= self.problem.cohort
        is_closed[:-1] = True
        latest = np.flatnonzero(is_closed & (cohorts.results == cohorts.sizes)).max(initial=0)
        recent = Cohorts(*(column[latest:] for column in cohorts))
        engine = engine_of(self.problem)
        return bool(safety.is_too_toxic(engine, recent.arms, recent.results, recent.sums).any())

    def bars(self, results: TallyArrays) -> tuple["Course", Bars]:
        """The same as a ruling for the user."""
        course, trial = self.standing(results)
        is_guessed = any(not self.patients.is_placed[x.last_rows[-1]] for _, x in self._cohorts())
        ruling = safety.ruling(engine_of(self.problem), trial)
        return course, Bars(self.problem, ruling, course.stops, (_NO_ORDER,) * is_guessed)

    def stops_in(self, revised: Problem) -> dict[int, str]:
        """The stops that hold for a revised problem: all, if it has the same first arm."""
        old, new = self.problem.roster, revised.roster
        if old.arms[old.active.argmax()] != new.arms[new.active.argmax()]:
            return {}
        names, places = old.segments or ("",), new.segments or ("",)
        return {places.index(names[i]): why for i, why in self.stops.items() if names[i] in places}

    def to_json(self) -> dict[str, Any]:
        """A pending sum and an unknown time are null."""
        numbers = np.array(self.patients[:6], float).T
        rows = np.where(np.isfinite(numbers), numbers, None).tolist()  # type: ignore[call-overload]
        rest = zip(self.patients.is_placed.tolist(), self.patients.ids.tolist(), strict=True)
        return {
            "patients": [[*row, *more] for row, more in zip(rows, rest, strict=True)],
            "stops": [*self.stops.items()],
        }

    @classmethod
    def from_json(cls, problem: Problem, saved: Mapping[str, Any]) -> "Course":
        """Read what `to_json` wrote."""
        rows = np.array(saved["patients"], object).reshape(-1, len(Patients._fields)).T
        arms, *numbers, times = rows[:6].astype(float)
        if not np.isin(arms, np.arange(len(problem.names))).all():
            raise ValueError("a patient has no arm")
        times = np.nan_to_num(times, nan=-np.inf)
        patients = Patients._make(
            [arms.astype(int), *numbers, times, rows[6].astype(bool), rows[7]]
        )
        return cls(problem, patients, {int(segment): str(why) for segment, why in saved["stops"]})
