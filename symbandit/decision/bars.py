"""What a trial's ruling means for its user: the doses that are left, and the reasons in words."""

from typing import NamedTuple

import numpy as np

from symbandit.decision.dose_order import dose_order
from symbandit.decision.safety import OWN_PATIENTS, OWN_RISK, Assessment, Bar, Ruling
from symbandit.decision.verdict import GO_ON, STOP_UNSAFE, Verdict
from symbandit.errors import InputError
from symbandit.notes import Note
from symbandit.problem.problem import Problem


def _by_formula(problem: Problem, assessment: Assessment, arm: int) -> str:
    assert problem.rules is not None
    return (
        f"above the limit of {problem.rules.limit:g} with a chance of {assessment.risks[arm]:.1%}"
    )


def _by_own_results(problem: Problem, assessment: Assessment, arm: int) -> str:
    assert problem.rules is not None
    return (
        f"its own {assessment.counts[arm]:,.0f} results put it above the limit of "
        f"{problem.rules.limit:g} with a chance of {assessment.own_risks[arm]:.1%}"
    )


def why_stopped(problem: Problem, assessment: Assessment, segment: int) -> str:
    """The sentence on a segment's trial that this assessment has ended."""
    rules, order = problem.rules, dose_order(problem)
    assert rules is not None and rules.stop is not None
    offset = segment * len(problem.cells.arms)
    first, name = offset + order.first, problem.names[offset + order.first]
    if assessment.risks[first] > rules.stop:
        return (
            f"Stop, unsafe: the mean of the first arm, {name}, is "
            f"{_by_formula(problem, assessment, first)}, and the rules stop at "
            f"{100 * rules.stop:g}%."
        )
    if assessment.counts[first] >= OWN_PATIENTS and assessment.own_risks[first] > OWN_RISK:
        return (
            f"Stop, unsafe: the first arm is {name}, and "
            f"{_by_own_results(problem, assessment, first)}."
        )
    return f"Stop, unsafe: the first arm, {name}, lies above a retired one that is unsafe."


class Bars(NamedTuple):
    """A ruling as the user sees it.

    Attributes:
        problem: The problem.
        ruling: The rule that bars each dose.
        stops: For the number of each segment whose trial has ended, the sentence that says why.
        notes: Sentences on what had to be assumed.
    """

    problem: Problem
    ruling: Ruling
    stops: dict[int, str]
    notes: tuple[Note, ...] = ()

    def _reason(self, arm: int) -> str:
        problem, rules, assessment = self.problem, self.problem.rules, self.ruling.assessment
        assert rules is not None
        order, dose = dose_order(problem), arm % len(problem.cells.arms)
        match Bar(int(self.ruling.bars[arm])):
            case Bar.START:
                return "no cohort is complete yet, and the trial begins at another arm (start)"
            case Bar.MAX_STEP:
                return f"it is more than {rules.max_step} above the current arm (max_step)"
            case Bar.UNPROVEN_STEP:
                return (
                    f"it is more than {rules.max_step} above every arm with a completed cohort "
                    "(max_step)"
                )
            case Bar.TOXIC_COHORT:
                return (
                    f"the latest cohort's mean was above {order.too_toxic[dose]:g}, so the next "
                    "does not go higher"
                )
            case Bar.LIMIT:
                key, chance = ("stop", rules.stop) if dose == order.first else ("risk", rules.risk)
                return (
                    f"its mean is {_by_formula(problem, assessment, arm)}, and {key} allows "
                    f"{100 * (chance or 0):g}% (limit)"
                )
            case Bar.ABOVE_UNSAFE:
                return "it lies above an arm that is unsafe (limit)"
            case Bar.OWN_RESULTS:
                return f"{_by_own_results(problem, assessment, arm)} (limit)"
        return "the trial has stopped as unsafe (stop)"

    def reasons(self, arms: np.ndarray) -> dict[str, str]:
        """For each of the marked arms that is barred, the rule and its figures."""
        barred = np.flatnonzero(arms & ~self.ruling.allowed).tolist()
        return {self.problem.names[arm]: self._reason(arm) for arm in barred}

    def unsafe(self, available: np.ndarray) -> Verdict | None:
        """The verdict, if the rules have ended the trial of the available arms' segment."""
        text = self.stops.get(int(available.argmax()) // len(self.problem.cells.arms))
        return None if text is None else Verdict(STOP_UNSAFE, None, (), text)

    def upheld(self, verdict: Verdict, available: np.ndarray) -> Verdict:
        """The verdict, unless it names an arm that is barred."""
        if verdict.arm is None:
            return verdict
        cells = self.problem.cells
        name = self.problem.names[cells.beside(available)[cells.arms.index(verdict.arm)]]
        if (why := self.reasons(available).get(name)) is None:
            return verdict
        text = f"Go on: {name} has the best utility, but {why}. Use among to compare the others."
        return Verdict(GO_ON, None, (), text, notes=verdict.notes)

    def permitted(self, available: np.ndarray) -> np.ndarray:
        """Marks the available arms that are not barred, and refuses to go on if there is none."""
        if (allowed := np.asarray(available & self.ruling.allowed)).any():
            return allowed
        if verdict := self.unsafe(available):
            raise InputError(f"The rules allow no arm. {verdict.text}")
        name, why = next(iter(self.reasons(available).items()))
        raise InputError(
            f'The rules allow none of the available arms. "{name}" is barred because {why}. '
            "Make another arm available."
        )
