"""What to do in one segment, and with which arm. Every door ranks the arms by this."""

from dataclasses import dataclass

import numpy as np

from symbandit._jax.backend import in_float64
from symbandit.data.names import Among, Arm
from symbandit.decision.comparison import Comparison
from symbandit.decision.evidence import Evidence
from symbandit.decision.verdict import GO_ON, STOP, STOP_UNSAFE, Stopping, Verdict
from symbandit.errors import number

CHOOSE, MAY_CHOOSE = "choose", "may-choose"


@dataclass(frozen=True)
class Question:
    """What the reader asks, with the arguments of `report`."""

    baseline: Arm | None = None
    per_day: float | None = None
    max_loss: float = 0.01
    delta: float = 0.05
    margin: float = 0
    among: Among = None

    def __post_init__(self) -> None:
        number("max_loss", self.max_loss, 0, 1)
        number("per_day", 1 if self.per_day is None else self.per_day, 0, 1e12)

    @property
    def stopping(self) -> Stopping:
        """What the verdict is to promise."""
        return Stopping(self.delta, self.margin)


@dataclass(frozen=True)
class Decision:
    """The answer to a question about one segment.

    Attributes:
        comparison: By arm, the utility, the lift, the chance of being best and the expected loss.
        verdict: Whether there is proof of the best arm.
        is_safe: Whether there are data, and the leader's expected loss is as small as was asked.
        action: "stop-unsafe", "choose", "may-choose" or "go-on".
        choice: The cell to choose if the experiment ended now; None if a trial's rules leave none.
    """

    comparison: Comparison
    verdict: Verdict
    is_safe: bool
    action: str
    choice: str | None

    @classmethod
    @in_float64
    def of(cls, evidence: Evidence, question: Question, available: np.ndarray) -> "Decision":
        """Decide among the available arms, which are all of one segment."""
        problem, verdict = evidence.problem, evidence.verdict(question.stopping, available)
        comparison = evidence.comparison(available, question.baseline)
        has_data = bool(comparison.table["count"].any())
        is_safe = has_data and comparison.lead.is_safe(question.max_loss)
        if verdict.answer == STOP:
            assert verdict.arm is not None
            cell = problem.cells.beside(available)[problem.cells.arms.index(verdict.arm)]
            return cls(comparison, verdict, is_safe, CHOOSE, problem.names[cell])
        if not problem.rules:
            action = MAY_CHOOSE if is_safe else GO_ON
            return cls(comparison, verdict, is_safe, action, comparison.leader)
        best = evidence.recommended(available)
        action = STOP_UNSAFE if verdict.answer == STOP_UNSAFE else GO_ON
        choice = None if best is None else problem.names[best]
        return cls(comparison, verdict, is_safe, action, choice)
