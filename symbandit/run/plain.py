"""Runs a policy that is not traceable: an ordinary loop, on the compiled loop's reward noise."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import numpy as np

from symbandit.engine import keys
from symbandit.engine.backend import Array
from symbandit.engine.engine import engine_of
from symbandit.engine.keys import Purpose
from symbandit.engine.tally import TallyArrays
from symbandit.run.job import Job, Outcome, Report
from symbandit.run.truth import Kinds, Pool, Source, reward

_AHEAD = 1024


@partial(jax.jit, static_argnums=0)
def _rewards(
    kinds: Kinds, source: Source, pool: Pool, seed: Array, run: Array, start: Array
) -> Array:
    """What every arm would earn in each of the next rounds."""
    noise = keys.stream(seed, run, Purpose.REWARD)

    def one(t: Array, arm: Array) -> Array:
        return reward(kinds, source, pool, arm, jax.random.fold_in(noise, t))

    every = jax.vmap(jax.vmap(one, (None, 0)), (0, None))
    return every(start + np.arange(_AHEAD), np.arange(len(source.means)))


def generator(seed: int, run: int) -> np.random.Generator:
    """The randomness of one run's policy."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[run]))


def _play(job: Job, lane: int, report: Report) -> Outcome:
    problem, policy, kinds, cohort, batch, stopping = job.rules
    engine, run, horizon = engine_of(problem), int(job.runs[lane]), int(job.checkpoints[-1])
    source = jax.tree.map(lambda x: x[lane], job.source)

    def rounds() -> Iterator[np.ndarray]:
        for start in range(0, horizon, _AHEAD):
            ahead = np.asarray(_rewards(kinds, source, job.pool, job.seed, run, start))
            yield from ahead[: horizon - start]
            report(min(_AHEAD, horizon - start))

    rng, state, tally = (
        generator(job.seed, run),
        policy.init(engine),
        TallyArrays.empty(engine.n_arms),
    )
    tally = tally._replace(pending=tally.counts) if batch > 1 else tally
    stops: Any = stopping and stopping.init(engine)
    late, pulls, checkpoints = [], [], set(job.checkpoints.tolist())
    for t, rewards in enumerate(rounds()):
        if t % cohort == 0:
            arm, state = policy.choose(engine, state, tally, np.ones(engine.n_arms, bool), rng)
        late.append((int(arm), rewards[int(arm)]))
        if batch > 1:
            tally = tally._replace(pending=tally.pending + (np.arange(engine.n_arms) == int(arm)))
        if (t + 1) % batch == 0 or t + 1 == horizon:
            for pulled, earned in late:
                tally = tally.observed(pulled, earned)
                state = policy.update(engine, state, tally, pulled, earned, rng)
            late.clear()
            stops = stopping and stopping.watch(engine, stops, tally)
        if t + 1 in checkpoints:
            pulls.append(tally.pulls)
    recommended = policy.recommend(engine, state, tally)
    return Outcome(np.array(pulls), policy.pruned(state), recommended, stops and stops.found)


def run(job: Job, report: Report) -> Outcome:
    """Play the job's runs to the horizon, one after the other."""
    outcomes = [_play(job, lane, report) for lane in range(len(job.runs))]
    stacked: Outcome = jax.tree.map(lambda *x: np.stack(x), *outcomes)
    return stacked
