"""Runs a policy that is not traceable: an ordinary loop, on the compiled loop's reward noise."""

from functools import lru_cache, partial

import jax
import numpy as np

from symbandit.engine import keys
from symbandit.engine.backend import Array
from symbandit.engine.keys import Streams
from symbandit.study.job import Job, Outcome, Report
from symbandit.study.rewards import Kinds, Pool, Source, delivered, reward

_AHEAD = 1024
_delivered = jax.jit(delivered, static_argnums=(0, 1))


@partial(jax.jit, static_argnums=0)
def _rewards(kinds: Kinds, source: Source, pool: Pool, stream: Array, start: Array) -> Array:
    """What every arm would earn in each of the next rounds."""

    def one(t: Array, arm: Array) -> Array:
        return reward(kinds, source, pool, arm, jax.random.fold_in(stream, t))

    every = jax.vmap(jax.vmap(one, (None, 0)), (0, None))
    return every(start + np.arange(_AHEAD), np.arange(len(source.means)))


def _play(job: Job, lane: int, report: Report) -> Outcome:
    setup, run, horizon = job.setup, int(job.runs[lane]), int(job.checkpoints[-1])
    step, policy, available = setup.step, setup.policy, np.array(setup.available)
    source, streams = jax.tree.map(lambda x: x[lane], job.source), Streams.of(job.seed, run)

    @lru_cache(maxsize=1)
    def rewards(block: int) -> np.ndarray:
        return np.asarray(_rewards(setup.kinds, source, job.pool, streams.reward, block * _AHEAD))

    rng, state, tally = keys.generator(job.seed, run), policy.init(step.engine), setup.no_data
    stops = setup.stopping.init(step.engine) if setup.stopping else None
    order, pulls, pruned, checkpoints = [], [], 0, set(job.checkpoints.tolist())
    for t in range(horizon):
        if t % setup.cohort == 0:
            choice, state = step.choose(state, tally, available, streams, t, rng)
            arm, pruned = int(choice.arm), pruned + bool(choice.is_pruned)
        order.append((t, arm))
        tally = tally.chosen(arm) if setup.batch > 1 else tally
        if (t + 1) % setup.batch == 0 or t + 1 == horizon:
            if setup.batch > 1 and not policy.learns:
                args = setup.kinds, setup.batch, source, job.pool, tally, streams.reward
                tally, order = jax.device_get(_delivered(*args)), []
            for when, pulled in order:
                earned = rewards(when // _AHEAD)[when % _AHEAD, pulled]
                tally = tally.observed(pulled, earned)
                state = policy.update(step.engine, state, tally, pulled, earned, rng)
            order.clear()
            if setup.stopping and stops:
                stops = setup.stopping.watch(step.engine, setup.available, stops, tally)
        if t + 1 in checkpoints:
            pulls.append(tally.pulls)
        if (t + 1) % _AHEAD == 0 or t + 1 == horizon:
            report(t % _AHEAD + 1)
    found = np.asarray(stops.found) if stops else None
    return Outcome(
        np.array(pulls), np.array(pruned), np.asarray(setup.recommend(state, tally)), found
    )


def run(job: Job, report: Report) -> Outcome:
    """Play the job's runs to the horizon, one after the other."""
    outcomes = [_play(job, lane, report) for lane in range(len(job.runs))]
    stacked: Outcome = jax.tree.map(lambda *x: np.stack(x), *outcomes)
    return stacked
