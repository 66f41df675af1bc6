"""The Python loop over rounds. It drives an agent, on the same reward noise as the compiled loop.

It plays a policy that is not traceable, and a trial whose results are late or drift.
"""

from collections import deque
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import numpy as np

from symbandit._jax import keys
from symbandit._jax.backend import Array
from symbandit._jax.programs import jit
from symbandit.data import dates
from symbandit.data.arrays import TallyArrays
from symbandit.data.statistics import Statistics
from symbandit.inference.timeline import Usable
from symbandit.policies.revision import revised
from symbandit.run.agent import Agent
from symbandit.run.job import Job, Outcome, Progress
from symbandit.run.planner import planner, streams_of
from symbandit.run.rewards import Kinds, Pool, Source, delivered, reward

_AHEAD = 1024
_totals = jit("fast", 2)(delivered)


@jit("fast", 1)
def _rewards(kinds: Kinds, source: Source, pool: Pool, stream: Array, start: Array) -> Array:
    """What every arm would earn in each of the next rounds."""

    def one(t: Array, arm: Array) -> Array:
        return reward(kinds, source, pool, arm, jax.random.fold_in(stream, t))

    every = jax.vmap(jax.vmap(one, (None, 0)), (0, None))
    return every(start + np.arange(_AHEAD), np.arange(len(source.means)))


class SimulatedAgent(Agent):
    """The agent of one run. It takes arms by their numbers, and needs no checks of its input.

    Attributes:
        pruned: The choices in which a confidence set ruled out an arm.
    """

    def __init__(self, job: Job, run: int) -> None:
        setup = job.setup
        # A study's rewards come when its `delay` says, whatever window a live experiment has.
        problem = setup.problem.changed(window=None) if setup.problem.window else setup.problem
        self._begin(problem, setup.policy, job.seed, setup.shares)
        self._planner = planner(self.engine, self.policy, setup.shares, setup.cohort)
        generator = self._position.generator and keys.generator(job.seed, run)
        self._position = self._position._replace(
            seed=np.array([job.seed, run]), generator=generator
        )
        self._available, self.pruned = np.array(setup.available), 0

    @property
    def results(self) -> TallyArrays:
        """The rewards that have come in, and the pulls that are pending."""
        return self._position.tally

    def usable(self) -> Usable:
        """The tallies that a verdict and a report would rest on."""
        return self._history.timeline(self.results).usable

    def allowed(self) -> np.ndarray:
        """Marks the available arms that no rule bars."""
        if (bars := self._bars()) is None:
            return self._available
        return np.asarray(self._available & bars.ruling.allowed)

    def pull(self) -> int:
        """Choose an arm; -1 if the rules leave none."""
        if not (allowed := self.allowed()).any():
            return -1
        choice = self._pull(allowed, 1).last
        self.pruned += bool(choice.is_pruned)
        return int(choice.arm)

    def repeat(self, arm: int) -> None:
        """Give the arm to one more member of its cohort."""
        self._record(self._position._replace(tally=self.results.chosen(arm)), [arm])

    def close_batch(self) -> None:
        """Note that the choices so far make a batch."""
        self._history.close_batch(self.results)

    def take(self, rows: Statistics) -> None:
        """Take in rows of results."""
        self._take(rows)

    def take_rewards(self, arms: list[int], rewards: list[float]) -> None:
        """Take in single rewards, in the order of their pulls."""
        if self._course is None:
            for arm, earned in zip(arms, rewards, strict=True):
                self._take_reward(arm, earned)
            return
        rows = [
            (arm, 1, earned, 0, 0, -np.inf, 0) for arm, earned in zip(arms, rewards, strict=True)
        ]
        self._take(replace(Statistics.from_table(self.problem.names, rows), is_single=True))

    def recommend(self) -> int:
        """The arm to name at the end; under rules, -1 if no arm that was tried is safe."""
        if (bars := self._bars()) is not None:
            return int(bars.ruling.recommended(self._available))
        position, _ = self._reviewed()
        return int(self._planner.step.recommend(position.state, position.tally, self._available))


class _Late(NamedTuple):
    """Rows of results that the agent is told at the end of the batch in which they are `due`."""

    due: int
    rows: Statistics


class _Run:
    """One run: its agent, and the world that answers the agent's pulls."""

    def __init__(self, job: Job, lane: int) -> None:
        self._job, self.agent = job, SimulatedAgent(job, int(job.runs[lane]))
        self._source: Source = jax.tree.map(lambda x: x[lane], job.source)
        self._stream = streams_of(job.seed, int(job.runs[lane])).reward
        self._block = lru_cache(maxsize=1)(self._draw_block)
        self._undrawn: list[int] = []
        self._drawn = 0
        self._late: deque[_Late] = deque()

    def _draw_block(self, number: int) -> np.ndarray:
        args = self._source, self._job.pool, self._stream, number * _AHEAD
        return np.asarray(_rewards(self._job.setup.kinds, *args))

    def _drawn_totals(self, source: Source) -> TallyArrays:
        """The totals of the pulls whose rewards have not been drawn yet."""
        setup, size = self._job.setup, len(source.means)
        pending = np.bincount(self._undrawn, minlength=size).astype(float)
        waiting = TallyArrays(*np.zeros((4, size)))._replace(pending=pending)
        args = source, self._job.pool, waiting, self._stream, self._drawn
        self._drawn, self._undrawn = self._drawn + len(self._undrawn), []
        totals: TallyArrays = jax.device_get(_totals(setup.kinds, setup.batch, *args))
        return totals

    def pulled(self, arm: int) -> None:
        """Note a pull, whose reward is to come."""
        self._undrawn.append(arm)

    def deliver(self) -> None:
        """Tell the agent the rewards of all its pulls so far."""
        setup = self._job.setup
        if setup.batch > 1 and not (setup.policy.learns or setup.problem.rules):
            self.agent.take(Statistics.of(setup.problem.names, self._drawn_totals(self._source)))
            return
        rounds = enumerate(self._undrawn, self._drawn)
        rewards = [self._block(t // _AHEAD)[t % _AHEAD, arm] for t, arm in rounds]
        self.agent.take_rewards(self._undrawn, rewards)
        self._drawn, self._undrawn = self._drawn + len(rewards), []

    def draw_late(self, batch: int) -> None:
        """Draw the rewards of the pulls so far at the level of their batch, and keep them back."""
        assert self._job.timing is not None
        (levels, delay), problem = self._job.timing, self._job.setup.problem
        means = problem.noise.family.shifted(self._source.means, levels[batch])
        totals = self._drawn_totals(self._source._replace(means=means))
        rows = Statistics.of(problem.names, totals, batch * (problem.period or dates.DAY))
        self._late.append(_Late(batch + delay, rows.finished()))

    def deliver_late(self, batch: float) -> None:
        """Tell the agent the rewards that are due by the end of a batch."""
        while self._late and self._late[0].due <= batch:
            self.agent.take(self._late.popleft().rows)


def _play(job: Job, lane: int, progress: Progress) -> Outcome:
    """Play one run of the job to the horizon. `lane` is its place in the job's block."""
    setup, horizon, run = job.setup, int(job.checkpoints[-1]), _Run(job, lane)
    agent, watch, is_trial = run.agent, setup.watch(), setup.problem.rules is not None
    stops, stop_rounds = watch and watch.init(), -np.ones(2)
    checkpoints = {*job.checkpoints.tolist()}
    # A trial with prompt results is judged after whole cohorts, as in the compiled loop.
    is_prompt = setup.batch == 1 and not setup.is_timed
    every = setup.cohort if is_trial and is_prompt and not watch else setup.batch
    arm, pulls, sums, tallies, had_drift = 0, [], [], [], False
    for t in range(horizon):
        if arm >= 0 and t % setup.cohort:
            agent.repeat(arm)
        elif arm >= 0:
            arm = agent.pull()
        if arm >= 0:
            run.pulled(arm)

        done, batch = t + 1, t // setup.batch
        ends_batch = done % every == 0 or done == horizon
        if job.timing and (ends_batch or (is_trial and done % setup.cohort == 0)):
            run.draw_late(batch)
        if job.timing and ends_batch:
            agent.close_batch()
            # A trial waits for its last results before it recommends a dose.
            run.deliver_late(np.inf if is_trial and done == horizon else batch)
        elif ends_batch or (is_prompt and done in checkpoints):
            run.deliver()

        usable = agent.usable() if job.timing and ends_batch else None
        if watch and stops and ends_batch:
            tally = usable.cautious if usable else agent.results
            has_drift = usable is not None and usable.has_drift
            if has_drift or had_drift:
                stops = revised(stops, watch.scoped(tally), True)
            had_drift = has_drift
            stops = watch(stops, tally, agent.allowed() if is_trial else None)
            stop_rounds[(stop_rounds < 0) & (stops.arms >= 0)] = done
        if done in checkpoints:
            pulls.append(agent.results.pulls)
            sums.append(agent.results.sums)
            if setup.keeps_tallies:
                tallies.append(agent.usable().cautious if job.timing else agent.results)
        if done % _AHEAD == 0 or done == horizon:
            progress(t % _AHEAD + 1)
    return Outcome(
        np.array(pulls),
        np.array(sums) if is_trial else None,
        np.array(agent.pruned),
        np.array(agent.recommend() if arm >= 0 else -1),
        np.c_[stop_rounds, stops.arms] if stops else None,
        stacked(tallies) if tallies else None,
    )


def stacked(items: list[Outcome] | list[TallyArrays]) -> Any:
    """Several results as one, with a new first axis."""
    return jax.tree.map(lambda *x: np.stack(x), *items)


def run(job: Job, progress: Progress) -> Outcome:
    """Play the job's runs to the horizon, one after the other."""
    outcome: Outcome = stacked([_play(job, lane, progress) for lane in range(len(job.runs))])
    return outcome
