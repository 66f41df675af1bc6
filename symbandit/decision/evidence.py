"""All that one look at the data knows. The decisions of all segments share it."""

from functools import cached_property

import numpy as np

from symbandit.calculus.arrays import NUMPY
from symbandit.data.names import Arm
from symbandit.data.statistics import to_tally
from symbandit.decision.bars import Bars
from symbandit.decision.check import Check, check
from symbandit.decision.comparison import Comparison
from symbandit.decision.departures import Departures
from symbandit.decision.late import settled_verdict
from symbandit.decision.verdict import Stopping, Verdict
from symbandit.inference.dispersion import excess_scatter
from symbandit.inference.posterior import Sample, working_posterior
from symbandit.inference.prior import stand_in_notes
from symbandit.inference.timeline import Timeline
from symbandit.notes import Kind, Note
from symbandit.problem.problem import Problem


class Evidence:
    """The data that count, with the posterior and the check that follow from them.

    Attributes:
        problem: The problem.
        bars: What a trial's rules say; None without rules.
        usable: The tallies of the rows that are not held back.
        total: The tally of all rows. Those that are younger than the window are pending.
        tally: The rewards that count, as they were logged.
        adjusted: The same with drift taken out, and effective counts. The rest is based on it.
        notes: Sentences on how the log was read, on what is held back, and on drift.
    """

    def __init__(
        self, problem: Problem, timeline: Timeline, bars: Bars | None, notes: tuple[Note, ...]
    ) -> None:
        self.problem, self.bars, self._timeline = problem, bars, timeline
        self.usable, self.total = timeline.usable, timeline.total
        self.tally = to_tally(problem.names, self.usable.logged)
        self.adjusted = to_tally(problem.names, self.usable.cautious)
        self.notes = *notes, *self.usable.notes, *(bars.notes if bars else ())

    @cached_property
    def sample(self) -> Sample:
        """Draws from the working posterior, which is also that of the default policy."""
        return working_posterior(self.problem).sample(self.usable.cautious)

    @cached_property
    def check(self) -> Check:
        """The model check."""
        return check(self.problem, self.adjusted)

    @cached_property
    def departures(self) -> Departures:
        """How well the formulas hold, and which arms depart from them."""
        draws, tally, spread = self.sample
        model = working_posterior(self.problem).model
        counted = np.flatnonzero(model.counted(tally.counts > 0))
        errors = np.asarray(draws.mean - draws.formula)[:, counted]
        return Departures.of([self.problem.names[k] for k in counted], errors, spread, self.check)

    def assumptions(self) -> list[Note]:
        """A sentence on each thing that the draws assume in place of what was stated."""
        is_wider = excess_scatter(self.problem.noise, self.usable.cautious, NUMPY) > 1
        wider = Note(Kind.ASSUMED, "The intervals take sigma from the data.")
        return [*[wider] * bool(is_wider), *stand_in_notes(self.problem)]

    def allowed(self, available: np.ndarray) -> np.ndarray:
        """Marks the available arms that no rule bars, which may be none."""
        return available if self.bars is None else np.asarray(available & self.bars.ruling.allowed)

    def in_the_running(self, available: np.ndarray) -> np.ndarray:
        """The arms to compare: those that are allowed, or all the available ones if none is."""
        return allowed if (allowed := self.allowed(available)).any() else available

    def recommended(self, available: np.ndarray) -> int | None:
        """Under rules, the best available arm that has been tried and is not unsafe, if any."""
        best = -1 if self.bars is None else int(self.bars.ruling.recommended(available))
        return None if best < 0 else best

    def comparison(self, available: np.ndarray, baseline: Arm | None) -> Comparison:
        """The arms of the available ones' segment, side by side."""
        utilities, running = np.asarray(self.sample.draws.utility), self.in_the_running(available)
        return Comparison.of(self.problem, utilities, self.tally, running, baseline)

    def verdict(self, stopping: Stopping, available: np.ndarray) -> Verdict:
        """Whether the experiment may stop, allowing for pending results and a trial's rules."""
        if self.bars is not None and (unsafe := self.bars.unsafe(available)):
            return unsafe
        verdict = settled_verdict(stopping, self.problem, self._timeline, available)
        return verdict if self.bars is None else self.bars.upheld(verdict, available)
