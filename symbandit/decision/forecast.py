"""How much longer an experiment will take, from futures that are played out in steps.

Each future takes a draw of the posterior as the truth. Its traffic follows Thompson sampling, with
the floor of `Experiment.update`. The posterior of the contenders' means is carried along as a
normal law with the draws' covariance, which keeps what the formulas tie together.
"""

from typing import NamedTuple

import jax
import numpy as np

from symbandit._jax.backend import Array, in_float64
from symbandit._jax.programs import jit
from symbandit.calculus.arrays import NUMPY
from symbandit.calculus.stack import Stack
from symbandit.data.arrays import TallyArrays
from symbandit.data.cells import FLOOR
from symbandit.decision.verdict import Judge, Scope, Stopping, judge_of
from symbandit.inference.dispersion import UNKNOWN, estimate, excess_scatter
from symbandit.inference.posterior import Sample
from symbandit.problem.formula import MEAN
from symbandit.problem.problem import Problem

LEVELS = 0.1, 0.5, 0.9
_FUTURES, _DRAWS, _CONTENDERS = 200, 128, 48
_GROWTH, _MOST_EVENTS = 1.2, 1e15


class Forecast(NamedTuple):
    """The further pulls, at the `LEVELS` of the futures; infinite where they pass the horizon.

    Attributes:
        verdict: Until the verdict is "stop".
        loss: Until the leader's expected loss is small enough.
    """

    verdict: tuple[float, ...]
    loss: tuple[float, ...]


@jit("soon", 1)
def _stops(judge: Judge, tallies: TallyArrays, available: Array, is_open: Array) -> Array:
    def stops(future: tuple[TallyArrays, Array]) -> Array:
        tally, is_wanted = future
        return judge.without_formulas(tally, available, is_wanted) >= 0

    return jax.lax.map(stops, (tallies, is_open))


@in_float64
def forecast(
    whole: Problem,
    sample: Sample,
    among: np.ndarray,
    stopping: Stopping,
    max_loss: float,
    steps: tuple[float, float],
) -> Forecast | None:
    """The forecast for the segment of some arms.

    `steps` are the least step and the horizon, in pulls. There is no forecast if the data do not
    yet show how rewards scatter or how large they are, or if the utility needs θ.
    """
    least_step, horizon = steps
    scope = Scope.of(whole, np.asarray(sample.tally.counts > 0), among, borrows=False)
    problem, judge, rng = scope.problem, judge_of(stopping, scope), np.random.default_rng(0)
    tally, available, family = sample.tally.at(scope.cells), among[scope.cells], whole.noise.family
    true = np.asarray(sample.draws.mean)[:, scope.cells]
    dispersion = estimate(problem.noise, tally, NUMPY).value * np.ones(len(available))
    dispersion *= excess_scatter(problem.noise, tally, NUMPY)
    if problem.utility_needs_theta or dispersion.max() >= UNKNOWN or not tally.counts.any():
        return None
    payoffs = np.where(available, np.asarray(sample.draws.utility)[:, scope.cells], -np.inf)
    gains = np.maximum(payoffs - payoffs[:, payoffs.mean(0).argmax(), None], 0).mean(0)
    arms = np.lexsort([-payoffs.mean(0), -gains, payoffs.mean(0) < payoffs.mean(0).max()])
    arms = arms[: min(_CONTENDERS, available.sum())]
    utility, size = Stack([problem.utilities[k] for k in arms], [MEAN]), len(arms)

    truths = family.inside(NUMPY, true[rng.choice(len(true), _FUTURES)])
    if family.link.low == 0 and not truths.max() * horizon < _MOST_EVENTS:
        return None
    noise = dispersion * family.variance(NUMPY, truths) * np.ones_like(truths)
    spread = np.cov(true[:, arms].T).reshape(size, size)
    spread += 1e-9 * np.diag(spread).max() * np.eye(size) + 1e-300 * np.eye(size)
    precision = np.tile(np.linalg.inv(spread), (_FUTURES, 1, 1))
    centre, evidence = true[:, arms].mean(0), np.zeros((_FUTURES, size))
    normals = rng.standard_normal((size, _DRAWS // 2))
    normals = np.hstack([normals, -normals])

    has_floor = problem.cells.spread(available)
    columns = tally.counts, tally.sums, tally.squares, tally.freedom
    tallies = TallyArrays(*(np.tile(x, (_FUTURES, 1)) for x in columns))
    times, done = np.full((2, _FUTURES), np.inf), np.zeros(())
    while done <= horizon and np.isinf(times).any():
        stops = _stops(judge, tallies, available, np.isinf(times[0]))  # on another core, meanwhile
        covariance = np.linalg.inv(precision)
        try:
            root = np.linalg.cholesky(covariance)
        except np.linalg.LinAlgError:  # some means are vaguer than others by many powers of ten
            return None
        means = centre[:, None] + covariance @ evidence[..., None] + root @ normals
        with np.errstate(all="ignore"):
            drawn = utility.rowwise(NUMPY, family.inside(NUMPY, means).swapaxes(0, 1))
        drawn = np.nan_to_num(drawn, nan=-1e150)
        loss = drawn.max(0).mean(-1) - drawn.mean(-1).max(0)
        if not done:  # the normal law, and the arms that are left out, miss a part of the loss
            full_loss = payoffs.max(1).mean() - payoffs.mean(0).max()
            scale = np.clip(full_loss / max(loss[0], 1e-300), 0.5, 2)
        is_met = stops, scale * loss < max_loss
        times = np.where(np.isinf(times) & np.array(is_met), done, times)

        shares = np.zeros_like(truths)
        shares[:, arms] = (drawn.argmax(0)[..., None] == np.arange(size)).mean(1)
        shares = np.maximum(shares, FLOOR * has_floor / has_floor.sum()) * available
        step = least_step * np.ceil((_GROWTH - 1) * (done + 0.1 * tally.t) / least_step)
        counts = np.round(
            step * shares / shares.sum(1, keepdims=True) + rng.random(truths.shape) - 0.5
        )
        sums = family.total(NUMPY, rng, np.maximum(counts, 1), truths, dispersion) * (counts > 0)
        tallies = tallies.merged(TallyArrays(counts, sums, np.maximum(counts - 1, 0) * noise))
        weights = 1 / np.maximum(noise[:, arms], 1e-6 * noise.max() + 1e-300)
        precision += (counts[:, arms] * weights)[..., None] * np.eye(size)
        evidence += (sums[:, arms] - counts[:, arms] * centre) * weights
        done = done + step
    to_verdict, to_small_loss = np.quantile(times, LEVELS, axis=1, method="nearest").T.tolist()
    return Forecast(tuple(to_verdict), tuple(to_small_loss))
