"""Where a live experiment stands, and why."""

import numpy as np

from symbandit.data.records import to_tally
from symbandit.engine.engine import Engine
from symbandit.engine.tally import TallyArrays
from symbandit.evidence.bands import Bands
from symbandit.evidence.check import check
from symbandit.exact.display import Report, Rows
from symbandit.exact.product import Product
from symbandit.policies.competitive import Competitive
from symbandit.policies.guarded import Guarded
from symbandit.policies.policy import Policy, State
from symbandit.policies.wrapper import Wrapper

_SUSPECTS = 3


class Status(Report):
    """A look at an agent, whose `state` is that after a trial choice.

    Attributes:
        tally: What has been observed, and what is pending.
        confidence_set: Θ̂, of the policy's own kind, or else of the paper's bands.
        candidates: The available arms that are best among them somewhere in it.
        reasons: Why each other arm is out.
        check: The model check.
        uses_formulas: False while a guard chooses without them.
        owed: The arms that a guard's trickle owes a pull.
    """

    def __init__(
        self,
        engine: Engine,
        policy: Policy,
        state: State,
        arrays: TallyArrays,
        available: np.ndarray,
    ) -> None:
        self._problem = problem = engine.problem
        self._available = available
        self.tally = to_tally(problem.names, np.array(arrays[:4]))
        self._sets, self.uses_formulas = Competitive.sets, True
        self.owed: tuple[str, ...] = ()
        while isinstance(policy, Wrapper):
            if isinstance(policy, Competitive):
                self._sets = policy.sets
            if isinstance(policy, Guarded):
                self.uses_formulas = bool(state.watch.fits)
                self.owed = tuple(
                    problem.names[k] for k in np.flatnonzero(policy.due(engine, arrays) & available)
                )
            policy, state = policy.policy, state.inner
        self.confidence_set = self._sets.solve(problem, self.tally, available)
        self.candidates = self.confidence_set.candidates
        self.reasons = {
            name: self._reason(k)
            for k, name in enumerate(problem.names)
            if name not in self.candidates
        }
        self.check = check(problem, self.tally)

    def _reason(self, arm: int) -> str:
        problem, available = self._problem, self._available
        if not available[arm]:
            return "it is not available"
        if Product(problem, None, available).winning(arm).is_empty():
            return "it is best at no θ"
        if not isinstance(self._sets, Bands):
            return "where it is best, the data are too unlikely"
        bands = self._sets.exact_bands(problem, self.tally)
        fullest = sorted(bands, key=lambda k: -self.tally.counts[problem.names[k]])[:_SUSPECTS]
        for k in dict.fromkeys([*fullest, *{arm} & bands.keys()]):
            if Product(problem, {k: bands[k]}, available).winning(arm).is_empty():
                low, high = float(bands[k].low), float(bands[k].high)
                band = f"({low:.4g}, {high:.4g})"
                return f"where it is best, the mean of {problem.names[k]} is not in {band}"
        return "where it is best, no θ fits all the bands"

    def rows(self) -> Rows:
        tally = self.tally
        rows = [
            (
                *(name, count, tally.means.get(name), tally.pending.get(name)),
                f"out: {self.reasons[name]}" if name in self.reasons else "candidate",
            )
            for name, count in tally.counts.items()
        ]
        return [("arm", "count", "mean", "pending", "standing"), *rows]

    def remarks(self) -> list[str]:
        lines = [f"Confidence set: {self.confidence_set}", repr(self.check)]
        if self.confidence_set.is_empty:
            cause = (
                "one reward gives a band no width"
                if self.tally.t == 1
                else "no θ fits all the bands"
            )
            lines[0] = f"The confidence set is empty ({cause}), so every arm is a candidate."
        lines += [note for note in self.confidence_set.notes if note.startswith("Undecided")]
        if not self.uses_formulas:
            lines.append("The guard is choosing without the formulas until the check passes.")
        return lines
