"""A verdict that results which are still to come cannot overturn."""

from dataclasses import replace

import jax
import numpy as np

from symbandit._jax.backend import in_float64
from symbandit.calculus.arrays import NUMPY
from symbandit.data.arrays import TallyArrays
from symbandit.decision.check import examine
from symbandit.decision.verdict import GO_ON, Stopping, Verdict, verdict
from symbandit.inference.dispersion import cautious
from symbandit.inference.model import model_of
from symbandit.inference.timeline import Timeline, Usable
from symbandit.problem.problem import Problem

_SDS = 3


@in_float64
def settled_verdict(
    rule: Stopping, problem: Problem, timeline: Timeline, available: np.ndarray
) -> Verdict:
    """The verdict on the rows that count, if it stands however the pending ones turn out.

    Failing that, more periods may give one that stands, or fewer the same. Each is a verdict
    that the complete data of those periods would give too.
    """
    cells, usable = problem.cells, timeline.usable
    plain = replace(verdict(rule, problem, usable.cautious, available), notes=usable.notes)
    for cut in timeline.cuts:
        if cut < timeline.cut and plain.arm is None:
            break
        seen = usable if cut == timeline.cut else timeline.before(cut)
        at_cut = plain if seen is usable else verdict(rule, problem, seen.cautious, available)
        if at_cut.arm is None or (cut < timeline.cut and at_cut.arm != plain.arm):
            continue
        if not seen.overtaken.any():
            return replace(at_cut, notes=seen.notes)
        winner = cells.beside(available)[cells.arms.index(at_cut.arm)]
        worst = verdict(rule, problem, _at_worst(problem, seen, winner), available)
        if worst.arm == at_cut.arm:
            text = f"{worst.text} The pending rows are too few to overturn it."
            return replace(worst, text=text, notes=seen.notes)
    if plain.arm is None:
        return plain
    cause = f"the {usable.overtaken.sum():,.0f} pending could overturn it"
    return Verdict(
        GO_ON, None, (), f"Go on: the results name an arm, but {cause}.", "", plain.notes
    )


def _at_worst(problem: Problem, usable: Usable, winner: int) -> TallyArrays:
    """The tally with the pending rows at their worst for the winner, and their best for the rest.

    Where rewards have no bound, they are three standard deviations from the arm's mean.
    """
    tally, family, model = usable.cautious, problem.noise.family, model_of(problem)
    pending, means = usable.overtaken * (tally.counts > 0), tally.means
    dispersion = cautious(problem.noise, tally, NUMPY).value
    half_width = _SDS * np.sqrt(dispersion * family.variance(NUMPY, means))
    low, high = (
        end if np.isfinite(end) else means + side * half_width
        for side, end in zip((-1, 1), (family.link.low, family.link.high), strict=True)
    )
    sums = tally.sums + pending * (low + np.linspace(0, 1, 17)[:, None] * (high - low))
    theta = examine(problem, tally)[0].theta if problem.utility_needs_theta else np.zeros(0)
    counts = tally.counts + pending
    payoffs = jax.vmap(lambda means: model.payoffs(means, theta))(sums / np.maximum(counts, 1))
    arms = np.arange(model.n_arms)
    chosen = np.where(arms == winner, np.argmin(payoffs, 0), np.argmax(payoffs, 0))
    return tally._replace(counts=counts, sums=sums[chosen, arms])
