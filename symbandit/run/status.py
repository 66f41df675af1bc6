"""Where a live experiment stands, and why."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from symbandit.analysis.display import Report, Rows
from symbandit.analysis.product import Product
from symbandit.data.arrays import TallyArrays
from symbandit.data.records import to_tally
from symbandit.decision.bars import Bars
from symbandit.decision.check import Check, check
from symbandit.decision.departures import Departures
from symbandit.inference.prior import stand_in_notes
from symbandit.inference.timeline import Usable
from symbandit.notes import Kind, merged, of_kind
from symbandit.policies.policy import Choice, Policy, Reason
from symbandit.policies.robust_thompson import RobustThompson
from symbandit.problem.problem import Problem
from symbandit.run.sample import Sample, sample
from symbandit.sets.bands import Bands
from symbandit.sets.confidence_set import ConfidenceSet

_SUSPECTS = 3
_WHY = {
    Reason.POLICY: "The policy {policy} picks it.",
    Reason.MIN_SHARE: "This round is set aside for its minimum share.",
    Reason.COHORT: "Its cohort is not full yet.",
}


class Status(Report):
    """Where an agent stands. It prints as a table with some sentences under it.

    Attributes:
        tally: The rewards that count. Those that are held back are pending.
        adjusted: The same with drift taken out, and effective counts. The rest is based on it.
        notes: A sentence each on rows that were held back, and on drift.
        next: The arm that `choose` would return now; None if the rules allow none.
        why: The reason for that arm, in a sentence.
        barred: Under rules, each barred arm with the rule that bars it.
        risks: If the rules have a limit, each arm's chance of a mean above it.
        allowed: Marks the available arms that no rule bars, or all of those if each is barred.
        recommended: Under rules, the best arm that has been tried and is not unsafe, or None.
    """

    def __init__(
        self,
        problem: Problem,
        policy: Policy,
        usable: Usable,
        available: np.ndarray,
        choice: Choice | None,
        bars: Bars | None,
    ) -> None:
        self.barred: dict[str, str] = {}
        self.risks: dict[str, float] = {}
        self.recommended: str | None = None
        self._problem, self.allowed, self.notes = problem, available, usable.notes
        if bars is not None:
            self._take(bars, available)
        self.tally, self.adjusted = (
            to_tally(problem.names, x) for x in (usable.logged, usable.cautious)
        )
        self._has_drift, pairs = usable.has_drift, problem.roster.pairs(available)
        self._shown = [problem.names[k] for k in pairs]
        self._sets = policy.kind_of_set or Bands()
        self._doubts = isinstance(policy, RobustThompson)
        self.next = None if choice is None else problem.roster.arm(int(choice.arm))
        why = "The rules allow no arm." if choice is None else _WHY[Reason(int(choice.reason))]
        self.why = why.format(policy=policy.name)
        self._is_over = choice is None

    def _take(self, bars: Bars, available: np.ndarray) -> None:
        """Note what the rules say."""
        problem, ruling = self._problem, bars.ruling
        self.barred, self.notes = bars.reasons(available), (*self.notes, *bars.notes)
        if problem.rules and problem.rules.limit is not None:
            pairs = problem.roster.pairs(available)
            self.risks = {problem.names[k]: float(ruling.assessment.risks[k]) for k in pairs}
        if (best := int(ruling.recommended(available))) >= 0:
            self.recommended = problem.roster.arm(best)
        if (available & ruling.allowed).any():
            self.allowed = np.asarray(available & ruling.allowed)

    @cached_property
    def check(self) -> Check:
        """The model check."""
        return check(self._problem, self.adjusted)

    @cached_property
    def confidence_set(self) -> ConfidenceSet:
        """The values of θ that the data allow: the policy's kind of set, or else `Bands`."""
        return self._sets.solve(self._problem, self.adjusted, self.allowed)

    @property
    def candidates(self) -> tuple[str, ...]:
        """The arms that may be given, and are best among those somewhere in the confidence set."""
        return () if self._is_over else self.confidence_set.candidates

    @cached_property
    def reasons(self) -> dict[str, str]:
        """For each arm that is no candidate, why it is out."""
        pairs = zip(self._problem.roster.pairs(self.allowed), self._shown, strict=True)
        return {
            x: self.barred.get(x) or self._reason(k) for k, x in pairs if x not in self.candidates
        }

    @cached_property
    def draws(self) -> Sample:
        """Draws from the default policy's posterior, whichever policy the agent has.

        If the rewards scatter more than a stated σ allows, they count for so much less.
        """
        tally = self._problem.records(self.adjusted).arrays
        worth = self.check.sigma_ratio**-2 if "sigma" in self.check.faults else 1.0
        return sample(self._problem, TallyArrays(*(worth * x for x in np.array(tally[:5]))))

    @cached_property
    def departures(self) -> Departures:
        """How well the formulas hold, and which arms depart from them."""
        draws = self.draws
        return Departures.of(
            self._problem.names, draws.true - draws.means, draws.spread, self.check
        )

    def assumptions(self) -> list[str]:
        """A sentence on each thing that the `draws` assume in place of what was stated."""
        wider = ["The intervals take sigma from the data."] * ("sigma" in self.check.faults)
        return [*wider, *stand_in_notes(self._problem)]

    def _reason(self, arm: int) -> str:
        problem, available = self._problem, self.allowed
        if not available[arm]:
            is_retired = problem.roster.arm(arm) in problem.roster.retired
            return "it is retired" if is_retired else "it is not available"
        if Product(problem, None, available).winning(arm).is_empty():
            return "it is best at no θ"
        if not isinstance(self._sets, Bands):
            return "where it is best, the data are too unlikely"
        bands = self._sets.exact_bands(problem, self.adjusted)
        fullest = sorted(bands, key=lambda k: -self.tally.counts[problem.names[k]])[:_SUSPECTS]
        for k in dict.fromkeys([*fullest, *{arm} & bands.keys()]):
            if Product(problem, {k: bands[k]}, available).winning(arm).is_empty():
                low, high = float(bands[k].low), float(bands[k].high)
                band = f"({low:.4g}, {high:.4g})"
                return f"where it is best, the mean of {problem.names[k]} is not in {band}"
        return "where it is best, no θ fits all the bands"

    def rows(self) -> Rows:
        tally, standing = self.tally, {name: f"out: {why}" for name, why in self.reasons.items()}
        standing |= {name: f"barred: {why}" for name, why in self.barred.items()}
        columns: dict[str, Mapping[str, object]] = {"count": tally.counts, "mean": tally.means}
        columns |= {"without drift": self.adjusted.means} if self._has_drift else {}
        columns |= {"pending": tally.pending} if tally.pending else {}
        if self.risks:
            columns["above limit"] = {name: f"{risk:.1%}" for name, risk in self.risks.items()}
        columns["standing"] = dict.fromkeys(self._shown, "candidate") | standing
        rows = [(name, *(own.get(name) for own in columns.values())) for name in self._shown]
        return [("arm", *columns), *rows]

    def remarks(self) -> list[str]:
        last = f"Next: {self.next or 'none'}. {self.why}"
        ending = [f"If the trial ended now, it would recommend {self.recommended}."]
        return [*self.findings(), *self.notes, *ending * bool(self.recommended), last]

    def findings(self) -> list[str]:
        """The sentences on the confidence set, the check and the formulas."""
        lines = [f"Confidence set: {self.confidence_set}", repr(self.check), repr(self.departures)]
        if self.confidence_set.is_empty:
            cause = (
                "one reward gives a band no width"
                if self.tally.t == 1
                else "no θ fits all the bands"
            )
            lines[0] = f"The confidence set is empty ({cause}), so every arm is a candidate."
        lines += merged(of_kind(self.confidence_set.notes, Kind.UNDECIDED))
        lines += self.assumptions()
        if self._doubts and any(
            self.allowed[self._problem.names.index(x)] for x in self.reasons.keys() - self.barred
        ):
            lines.append("An arm that is out may still be tried, in case its formula is wrong.")
        return lines
