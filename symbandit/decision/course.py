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
from symbandit.data.statistics import Statistics
from symbandit.decision import safety
from symbandit.decision.bars import Bars, why_stopped
from symbandit.decision.safety import Assessment, Trial
from symbandit.notes import Kind, Note
from symbandit.problem.problem import Problem

_EVERY_COHORT, _GROWTH = 1_000, 1.01
"""After so many cohorts, a stop is judged each time that the patients have grown by this factor."""

_NO_ORDER = Note(
    Kind.ASSUMED,
    "Totals by arm have no order, so the highest arm that was given counts as the current one, and "
    "its mean as that of the latest cohort. Give a row for each patient or cohort.",
)


def as_patients(rows: Statistics, is_placed: bool = True) -> Statistics:
    """Rows as a course keeps them: each with an id or "", and a place of NaN if it has no order."""
    places, ids = np.full(len(rows), 0 if is_placed else np.nan), rows.ids or [""] * len(rows)
    return replace(rows, places=places, labels=np.array(ids, object), log=None)


def _in_order(problem: Problem, rows: Statistics) -> Statistics:
    """The rows of a log from the first patient to the last.

    One total for each arm has no order. There an arm whose cohort is open comes last, and the
    others rise.
    """
    rows = rows.at(rows.counts > 0)
    if rows.has_times:
        is_newest_first = rows.times[0] > rows.times[-1] and (np.diff(rows.times) <= 0).all()
        patients = as_patients(rows).at(slice(None, None, -1 if is_newest_first else 1))
        return patients.at(np.argsort(patients.times, kind="stable"))
    finished = rows.arms[~rows.is_blank]
    is_one_total_each = len(np.unique(finished)) == len(finished) and not rows.is_single
    is_one_cohort_each = rows.log is not None and (rows.counts <= problem.cohort).all()
    if is_one_cohort_each or not is_one_total_each:
        return as_patients(rows)
    is_open = rows.by_cell.pulls[rows.arms] % problem.cohort > 0
    patients = as_patients(rows, is_placed=len(np.unique(rows.arms)) < 2)
    return patients.at(np.lexsort([rows.arms, is_open]))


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
    patients: Statistics
    stops: dict[int, str] = field(default_factory=dict)
    judged: int = 0

    @classmethod
    def empty(cls, problem: Problem) -> "Course":
        """The course before the first patient."""
        return cls(problem, as_patients(problem.statistics(None)))

    def treated(self, arms: list[int]) -> "Course":
        """The course after more patients on these arms, whose results are to come."""
        new = Statistics.from_table(
            self.problem.names, [(k, 1, np.nan, 0, 0, -np.inf, 0) for k in arms]
        )
        return self.told(as_patients(new), np.zeros(len(self.problem.names)))

    def observed(self, rows: Statistics, newly_treated: np.ndarray) -> "Course":
        """The course after rows, in which `newly_treated` patients by arm were not pending."""
        answered = np.asarray(rows.by_cell.pulls - newly_treated)
        return self.told(_in_order(self.problem, rows), answered)

    def told(self, new: Statistics, answered: np.ndarray) -> "Course":
        """The course after rows, whose first take the places of `answered` pending patients by arm.

        A row with the id of a pending one takes that one's place, and any other the oldest.
        """
        old, answered = self.patients, np.array(answered)
        old_ids, new_ids = old.labels, new.labels
        assert old_ids is not None and new_ids is not None
        counts, places = old.counts.copy(), len(old.arms) + np.arange(len(new.arms), dtype=float)
        pending = np.flatnonzero(np.isnan(old.sums)).tolist()
        by_id = {old_ids[row]: row for row in pending if old_ids[row]}
        queues: dict[int, deque[int]] = defaultdict(deque)
        for row in sorted(pending, key=lambda row: bool(old_ids[row])):
            queues[old.arms[row]].append(row)
        answers = np.flatnonzero(answered[new.arms] > 0).tolist()
        for i in sorted(answers, key=lambda i: new_ids[i] not in by_id):
            arm, unplaced = new.arms[i], new.counts[i]
            queue = deque([by_id[new_ids[i]]]) if new_ids[i] in by_id else queues[arm]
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
        placed = replace(new, places=np.where(places < len(old), 0, new.places))
        joined = replace(old, counts=counts).joined(placed)
        rows = np.argsort(np.r_[np.arange(len(old.arms)), places], kind="stable")
        rows = rows[joined.counts[rows] > 0]
        # A row that has no time stays behind the rows that came before it.
        times = joined.times[rows]
        times = np.where(times > -np.inf, times, np.maximum.accumulate(times))
        return self._with(joined, rows[np.argsort(times, kind="stable")])

    def cancelled(self, dropouts: np.ndarray) -> "Course":
        """The course without `dropouts` pending patients of each arm, the oldest first."""
        patients = replace(self.patients, counts=self.patients.counts.copy())
        for arm in np.flatnonzero(dropouts):
            is_pending = (patients.arms == arm) & np.isnan(patients.sums)
            remaining = np.maximum(patients.counts[is_pending].cumsum() - dropouts[arm], 0)
            patients.counts[is_pending] = np.diff(remaining, prepend=0)
        return self._with(patients, np.flatnonzero(patients.counts > 0))

    def _with(self, patients: Statistics, rows: np.ndarray) -> "Course":
        unmoved = np.cumprod(rows == np.arange(len(rows))).sum()
        return replace(self, patients=patients.at(rows), judged=min(self.judged, int(unmoved)))

    def _cohorts(self) -> Iterator[tuple[int, Cohorts]]:
        """The number of each segment that has patients, and its cohorts."""
        patients = self.patients
        size, segments = self.problem.cohort, patients.arms // len(self.problem.cells.arms)
        for segment in np.unique(segments).tolist():
            rows = np.flatnonzero(segments == segment)
            arms, counts, sums = (x[rows] for x in (patients.arms, patients.counts, patients.sums))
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
        full = (
            series.last_rows[series.results >= np.maximum(series.sizes, size)] for series in cohorts
        )
        ends = np.unique(np.concatenate([np.zeros(0, int), *full]))
        if len(ends) > _EVERY_COHORT:
            growth = np.log(patients.counts.cumsum()[ends]) // np.log(_GROWTH)
            ends = ends[(np.arange(len(ends)) < _EVERY_COHORT) | (np.diff(growth, prepend=0) > 0)]
        ends = ends[(ends >= self.judged) & (ends < len(patients.arms) - 1)]
        ends = ends[~np.isnan(patients.places[ends])]
        stretches = np.searchsorted(ends, np.arange(len(patients.arms)))
        table = patients.by_group(stretches, len(ends) + 1)
        results = TallyArrays(*np.zeros((4, len(self.problem.names))))
        columns = table.counts, table.sums, table.squares, table.freedom
        for i in range(len(ends)):
            results = results.merged(TallyArrays(*(np.asarray(x)[i] for x in columns)))
            yield results

    def _stopped_by(self, assessment: Assessment) -> dict[int, str]:
        ended = safety.stops(
            safety.safety_of(self.problem), safety.untreated(self.problem, assessment)
        )
        return {
            segment: why_stopped(self.problem, assessment, segment)
            for segment in np.flatnonzero(ended).tolist()
        }

    def judge(self, results: TallyArrays) -> tuple["Course", Trial]:
        """The course with any stop that these results bring, and where the trial then stands."""
        problem, by_segment, stops = self.problem, dict(self._cohorts()), self.stops
        for earlier in self._earlier_results([*by_segment.values()]):
            stops = self._stopped_by(safety.assessed(problem, earlier)) | stops
        assessment = safety.assessed(problem, results)
        stops = self._stopped_by(assessment) | stops

        segments = np.arange(len(problem.cells.segments) or 1)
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
        rules = safety.safety_of(self.problem)
        return bool(safety.is_too_toxic(rules, recent.arms, recent.results, recent.sums).any())

    def bars(self, results: TallyArrays) -> tuple["Course", Bars]:
        """The course with any stop that these results bring, and the ruling for the user."""
        course, trial = self.judge(results)
        is_guessed = any(
            np.isnan(self.patients.places[x.last_rows[-1]]) for _, x in self._cohorts()
        )
        ruling = safety.ruling(safety.safety_of(self.problem), trial)
        return course, Bars(self.problem, ruling, course.stops, (_NO_ORDER,) * is_guessed)

    def stops_in(self, revised: Problem) -> dict[int, str]:
        """The stops that hold for a revised problem: all, if it has the same first arm."""
        old, new = self.problem.cells, revised.cells
        if old.arms[old.active.argmax()] != new.arms[new.active.argmax()]:
            return {}
        names, places = old.segments or ("",), new.segments or ("",)
        return {places.index(names[i]): why for i, why in self.stops.items() if names[i] in places}

    def to_json(self) -> dict[str, Any]:
        """The course as JSON values. A pending sum and an unknown time are null."""
        numbers = self.patients.table[:, :6]
        rows = np.where(np.isfinite(numbers), numbers, None).tolist()  # type: ignore[call-overload]
        rest = zip((self.patients.places == 0).tolist(), self.patients.ids or [], strict=True)
        return {
            "patients": [[*row, *more] for row, more in zip(rows, rest, strict=True)],
            "stops": [*self.stops.items()],
        }

    @classmethod
    def from_json(cls, problem: Problem, saved: Mapping[str, Any]) -> "Course":
        """Read what `to_json` wrote."""
        rows = np.array(saved["patients"], object).reshape(-1, 8)
        read = Statistics.from_table(problem.names, rows[:, :7])
        if not np.isin(rows[:, 0].astype(float), np.arange(len(problem.names))).all():
            raise ValueError("a patient has no arm")
        times, places = np.nan_to_num(read.times, nan=-np.inf), np.where(read.places, 0, np.nan)
        patients = replace(read, times=times, places=places, labels=rows[:, 7])
        return cls(problem, patients, {int(segment): str(why) for segment, why in saved["stops"]})
