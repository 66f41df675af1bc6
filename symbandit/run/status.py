"""Where a live experiment stands, and why."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from symbandit.analysis.display import Printable, Rows
from symbandit.analysis.product import Product
from symbandit.decision.check import Check
from symbandit.decision.departures import Departures
from symbandit.decision.evidence import Evidence
from symbandit.notes import Kind, merged, of_kind
from symbandit.policies.information_directed import InformationDirected
from symbandit.policies.policy import Choice, Policy, Reason
from symbandit.policies.posterior_thompson import RobustThompson
from symbandit.sets.bands import Bands
from symbandit.sets.confidence_set import ConfidenceSet

_SUSPECTS = 3
_WHY = {
    Reason.POLICY: "The policy {policy} picks it.",
    Reason.MIN_SHARE: "This round is set aside for its minimum share.",
    Reason.COHORT: "Its cohort is not full yet.",
}


class Status(Printable):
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
        self, evidence: Evidence, policy: Policy, available: np.ndarray, choice: Choice | None
    ) -> None:
        self._evidence, self._problem = evidence, evidence.problem
        problem, bars = evidence.problem, evidence.bars
        in_segment = problem.cells.beside(available)
        self.tally, self.adjusted, self.notes = evidence.tally, evidence.adjusted, evidence.notes
        self.allowed, best = evidence.in_the_running(available), evidence.recommended(available)
        self.recommended = None if best is None else problem.cells.arm(best)
        self.barred = bars.reasons(available) if bars else {}
        self.risks: dict[str, float] = {}
        if bars and problem.rules and problem.rules.limit is not None:
            risks = bars.ruling.assessment.risks
            self.risks = {problem.names[k]: float(risks[k]) for k in in_segment}
        self._shown = [problem.names[k] for k in in_segment]
        self._sets = policy.kind_of_set or Bands()
        self._doubts = isinstance(policy, InformationDirected | RobustThompson)
        self.next = None if choice is None else problem.cells.arm(int(choice.arm))
        why = "The rules allow no arm." if choice is None else _WHY[Reason(int(choice.reason))]
        self.why = why.format(policy=policy.name)
        self._is_over = choice is None

    @property
    def evidence(self) -> Evidence:
        """All that the data say, which the statuses of all segments share."""
        return self._evidence

    @property
    def check(self) -> Check:
        """The model check."""
        return self._evidence.check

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
        pairs = zip(self._problem.cells.beside(self.allowed), self._shown, strict=True)
        return {
            x: self.barred.get(x) or self._reason(k) for k, x in pairs if x not in self.candidates
        }

    @property
    def departures(self) -> Departures:
        """How well the formulas hold, and which arms depart from them."""
        return self._evidence.departures

    def _reason(self, arm: int) -> str:
        problem, available = self._problem, self.allowed
        if not available[arm]:
            is_retired = problem.cells.arm(arm) in problem.cells.retired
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
        tally, exclusions = self.tally, {name: f"out: {why}" for name, why in self.reasons.items()}
        exclusions |= {name: f"barred: {why}" for name, why in self.barred.items()}
        columns: dict[str, Mapping[str, object]] = {"count": tally.counts, "mean": tally.means}
        columns |= {"without drift": self.adjusted.means} if self._evidence.usable.has_drift else {}
        columns |= {"pending": tally.pending} if tally.pending else {}
        if self.risks:
            columns["above limit"] = {name: f"{risk:.1%}" for name, risk in self.risks.items()}
        columns["standing"] = dict.fromkeys(self._shown, "candidate") | exclusions
        rows = [(name, *(column.get(name) for column in columns.values())) for name in self._shown]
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
        lines += self._evidence.assumptions()
        if self._doubts and any(
            self.allowed[self._problem.names.index(x)] for x in self.reasons.keys() - self.barred
        ):
            lines.append("An arm that is out may still be tried, in case its formula is wrong.")
        return lines
