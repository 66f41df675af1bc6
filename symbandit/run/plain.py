"""Runs a policy that is not traceable: an ordinary loop, on the compiled loop's reward noise."""

from functools import lru_cache

import jax
import numpy as np

from symbandit._jax import keys
from symbandit._jax.backend import Array
from symbandit._jax.keys import Streams
from symbandit._jax.programs import jit
from symbandit.decision.safety import Trial
from symbandit.run.job import Job, Outcome, Report
from symbandit.run.rewards import Kinds, Pool, Source, delivered, reward
from symbandit.run.ward import Ward

_AHEAD = 1024
_delivered = jit("fast", 2)(delivered)


@jit("fast", 1)
def _rewards(kinds: Kinds, source: Source, pool: Pool, stream: Array, start: Array) -> Array:
    """What every arm would earn in each of the next rounds."""

    def one(t: Array, arm: Array) -> Array:
        return reward(kinds, source, pool, arm, jax.random.fold_in(stream, t))

    every = jax.vmap(jax.vmap(one, (None, 0)), (0, None))
    return every(start + np.arange(_AHEAD), np.arange(len(source.means)))


class Player:
    """The choices of one run. `end` is the round in which the rules left no arm."""

    def __init__(self, job: Job, run: int) -> None:
        self.setup, self.step = job.setup, job.setup.step
        self.trial: Trial | None = None
        self.streams, self.rng = Streams.of(job.seed, run), keys.generator(job.seed, run)
        self.state, self.tally = job.setup.policy.init(self.step.engine), job.setup.no_data
        self.arm, self.pruned, self.end = 0, 0, np.inf

    def pull(self, t: int) -> int:
        """The arm of round t, which is pending if there are batches; -1 once the trial ended."""
        if t % self.setup.cohort == 0 and self.arm >= 0:
            if not (allowed := self.setup.allowed(self.trial)).any():
                self.arm, self.end = -1, t
                return -1
            args = self.state, self.tally, allowed, self.streams, t, self.rng
            choice, self.state = self.step.choose(*args)
            self.arm, self.pruned = int(choice.arm), self.pruned + bool(choice.is_pruned)
        if self.setup.batch > 1:
            self.tally = self.tally.chosen(self.arm)
        return self.arm

    def finish(self) -> tuple[np.ndarray, np.ndarray]:
        """How often an arm was pruned, and the recommended arm."""
        arm = self.setup.recommend(self.state, self.tally, self.trial)
        return np.array(self.pruned), np.where(self.end < np.inf, -1, arm)


def _play(job: Job, lane: int, report: Report) -> Outcome:
    setup, horizon, player = job.setup, int(job.checkpoints[-1]), Player(job, int(job.runs[lane]))
    engine, policy, stream = player.step.engine, setup.policy, player.streams.reward
    source = jax.tree.map(lambda x: x[lane], job.source)

    @lru_cache(maxsize=1)
    def rewards(block: int) -> np.ndarray:
        return np.asarray(_rewards(setup.kinds, source, job.pool, stream, block * _AHEAD))

    stops = setup.stopping.init(engine) if setup.stopping else None
    order, pulls, sums, checkpoints = [], [], [], set(job.checkpoints.tolist())
    ward = Ward(setup.problem) if setup.problem.rules else None
    for t in range(horizon):
        if ward and t % setup.cohort == 0:
            player.trial = ward.standing()
        if (arm := player.pull(t)) >= 0:
            order.append((t, arm))
            if ward:
                ward.treat(arm, 1)
        if order and ((t + 1) % setup.batch == 0 or t + 1 == horizon):
            tally = player.tally
            if setup.batch > 1 and not (policy.learns or ward):
                args = setup.kinds, setup.batch, source, job.pool, tally, stream
                tally, order = jax.device_get(_delivered(*args)), []
            for when, pulled in order:
                earned = rewards(when // _AHEAD)[when % _AHEAD, pulled]
                tally = tally.observed(pulled, earned)
                if ward:
                    ward.report(pulled, 1, earned, 0)
                player.state = policy.update(
                    engine, player.state, tally, pulled, earned, player.rng
                )
            player.tally, order = tally, []
            if setup.stopping and stops:
                allowed = ward and setup.allowed(ward.standing(is_final=False))
                stops = setup.stopping.watch(engine, setup.available, stops, tally, allowed)
        if t + 1 in checkpoints:
            pulls.append(player.tally.pulls)
            sums.append(player.tally.sums)
        if (t + 1) % _AHEAD == 0 or t + 1 == horizon:
            report(t % _AHEAD + 1)
    player.trial = ward.standing() if ward else None
    verdicts = np.asarray(stops.found) if stops else None
    return Outcome(np.array(pulls), np.array(sums) if ward else None, *player.finish(), verdicts)


def run(job: Job, report: Report) -> Outcome:
    """Play the job's runs to the horizon, one after the other."""
    outcomes = [_play(job, lane, report) for lane in range(len(job.runs))]
    stacked: Outcome = jax.tree.map(lambda *x: np.stack(x), *outcomes)
    return stacked
