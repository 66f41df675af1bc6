"""A verdict that results which are still to come cannot overturn."""

from dataclasses import replace

import jax
import numpy as np

from symbandit.bayes.dispersion import cautious
from symbandit.calculus.arrays import NUMPY
from symbandit.data.arrays import TallyArrays
from symbandit.engine.backend import in_float64
from symbandit.engine.engine import Engine
from symbandit.evidence.check import examine
from symbandit.evidence.verdict import GO_ON, STOP, STOP_IF_MODEL_HOLDS, Stopping, Verdict
from symbandit.timing.timeline import Timeline, Usable

_STRENGTH = {GO_ON: 0, STOP_IF_MODEL_HOLDS: 1, STOP: 2}
_SDS = 3


@in_float64
def verdict(rule: Stopping, engine: Engine, timeline: Timeline, available: np.ndarray) -> Verdict:
    """The strongest that some first periods give, however their pending rows turn out.

    Each such verdict is one that the complete data of those periods would give too.
    """
    found: list[Verdict] = []
    roster, is_withheld = engine.problem.roster, False
    for cut in timeline.cuts:
        usable = timeline.usable if cut == timeline.cut else timeline.before(cut)
        own = rule.verdict(engine, usable.cautious, available)
        if own.arm is not None and usable.overtaken.any():
            arm = roster.pairs(available)[roster.arms.index(own.arm)]
            worst = rule.verdict(engine, _at_worst(engine, usable, arm), available)
            if worst.arm != own.arm:
                is_withheld = True
                continue
            own = replace(worst, text=f"{worst.text} The pending rows are too few to overturn it.")
        found.append(replace(own, notes=usable.notes))
        if own.answer == STOP:
            break
    best = max(found, key=lambda own: _STRENGTH[own.answer])
    if best.arm is not None:
        return best
    if is_withheld:
        pending = timeline.before(timeline.cuts[0]).overtaken.sum()
        cause = f"The results so far name an arm, but the {pending:,.0f} pending could overturn it."
        best = replace(best, text=f"{found[-1].text} {cause}")
    return replace(best, notes=timeline.usable.notes)


def _at_worst(engine: Engine, usable: Usable, winner: int) -> TallyArrays:
    """With the pending rows as bad as they can be for the winner, and as good for the others.

    Where rewards have no bound, they are three standard deviations from the arm's mean.
    """
    tally, family, problem = usable.cautious, engine.family, engine.problem
    pending, means = usable.overtaken * (tally.counts > 0), tally.means
    dispersion = cautious(problem.noise, tally, NUMPY).value
    reach = _SDS * np.sqrt(dispersion * family.variance(NUMPY, means))
    low, high = (
        end if np.isfinite(end) else means + side * reach
        for side, end in zip((-1, 1), family.link[:2], strict=True)
    )
    sums = tally.sums + pending * (low + np.linspace(0, 1, 17)[:, None] * (high - low))
    theta = examine(engine, tally)[0].theta if problem.utility_needs_theta else np.zeros(0)
    counts = tally.counts + pending
    payoffs = jax.vmap(lambda own: engine.payoffs(own, theta))(sums / np.maximum(counts, 1))
    arms = np.arange(engine.n_arms)
    chosen = np.where(arms == winner, np.argmin(payoffs, 0), np.argmax(payoffs, 0))
    return tally._replace(counts=counts, sums=sums[chosen, arms])
