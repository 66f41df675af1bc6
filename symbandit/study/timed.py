"""Runs a study with drift or delay: batch by batch, on the tally that an agent would use."""

from functools import partial

import jax
import numpy as np

from symbandit.data import dates
from symbandit.data.arrays import TallyArrays
from symbandit.engine.backend import Array
from symbandit.engine.keys import Streams
from symbandit.engine.programs import jit
from symbandit.evidence.verdict import Stops
from symbandit.policies.revision import revised
from symbandit.study.compiled import Loop
from symbandit.study.job import Job, Outcome, Report, Setup
from symbandit.study.pace import Pace
from symbandit.study.plain import Player
from symbandit.study.rewards import Kinds, Pool, Source, delivered
from symbandit.timing.periods import sliced, summed
from symbandit.timing.timeline import Timeline


class Compiled:
    """Makes the choices of a block of runs, for a traceable policy."""

    def __init__(self, job: Job, loop: Loop) -> None:
        self._job, self._loop, self._pace = job, loop, Pace()
        self._runs = loop.start(len(job.runs))._replace(stops=None)

    @property
    def end(self) -> np.ndarray:
        """By run, the round in which the rules left no arm."""
        return np.asarray(self._runs.end)

    def revise(
        self, tally: TallyArrays, is_adjusted: np.ndarray, allowed: np.ndarray | None
    ) -> None:
        """Take a new tally, and the arms that any rules allow. The runs are on the first axis."""
        state, tally = (
            revised(self._runs.state, tally, is_adjusted),
            jax.tree.map(np.transpose, tally),
        )
        self._runs = self._runs._replace(tally=tally, state=state, allowed=allowed)

    def choose(self, start: int, stop: int, report: Report) -> np.ndarray:
        """The pulls of those rounds, by run and arm."""
        job, before = self._job, self._runs.tally.waiting
        for rounds in self._pace.stretches(start, stop):
            args = self._runs, job.source, job.pool, job.runs, job.seed
            self._runs = jax.block_until_ready(self._loop.plan(*args, *rounds))
            report((rounds[1] - rounds[0]) * len(job.runs))
        return np.asarray(self._runs.tally.waiting - before).T

    def finish(self) -> tuple[np.ndarray, np.ndarray]:
        """How often an arm was pruned, and the recommended arm."""
        return np.asarray(self._runs.pruned), np.asarray(self._loop.finish(self._runs))


class Plain:
    """The same for one run of a policy that is not traceable."""

    def __init__(self, job: Job) -> None:
        self._player = Player(job, int(job.runs[0]))

    @property
    def end(self) -> np.ndarray:
        return np.array([self._player.end])

    def revise(
        self, tally: TallyArrays, is_adjusted: np.ndarray, allowed: np.ndarray | None
    ) -> None:
        player = self._player
        player.tally = TallyArrays(*np.array(tally[:5])[:, 0])
        player.state = revised(player.state, player.tally, is_adjusted[0])
        player.allowed = player.allowed if allowed is None else allowed[0]

    def choose(self, start: int, stop: int, report: Report) -> np.ndarray:
        arms = np.array([*map(self._player.pull, range(start, stop))])
        report(stop - start)
        return np.bincount(arms[arms >= 0], minlength=len(self._player.allowed))[None]

    def finish(self) -> tuple[np.ndarray, np.ndarray]:
        pruned, arm = self._player.finish()
        return pruned[None], arm[None]


@jit("soon", 2)
def _totals(
    kinds: Kinds,
    batch: int,
    source: Source,
    pool: Pool,
    pulls: Array,
    ids: Array,
    seed: Array,
    first: Array,
) -> TallyArrays:
    def one(source: Source, pulls: Array, run: Array) -> TallyArrays:
        tally = TallyArrays(*np.zeros((4, len(pulls))))._replace(pending=pulls)
        return delivered(kinds, batch, source, pool, tally, Streams.of(seed, run).reward, first)

    return jax.vmap(one)(source, pulls, ids)


@jit("soon", 1)
def _allowed(setup: Setup, results: TallyArrays) -> Array:
    return jax.vmap(setup.step.allowed, (0, None))(results, np.array(setup.available))


@jit("soon", 1)
def _watch(setup: Setup, stops: Stops, tally: TallyArrays, allowed: Array | None) -> Stops:
    assert setup.stopping is not None
    watch = partial(setup.stopping.watch, setup.step.engine, setup.available)
    return jax.vmap(watch)(stops, tally, allowed)


def timeline(job: Job, table: TallyArrays, late: int) -> Timeline:
    """What one run knows of its batches, of which so many last ones are still to come."""
    known = max(len(table.counts) - late, 0)
    starts, pending = dates.DAY * np.arange(known), np.sum(table.counts[known:], 0)
    return Timeline(job.setup.problem, sliced(table, slice(known)), starts, pending)


def run(job: Job, report: Report, loop: Loop | None) -> Outcome:
    """Play the job's runs to the horizon. Its checkpoints include the end of every batch."""
    assert job.timing is not None
    setup, (batch, levels, delay), lanes = job.setup, job.timing, len(job.runs)
    chooser, family = Compiled(job, loop) if loop else Plain(job), setup.kinds.family
    table, pulls = np.zeros((lanes, 5, len(levels), len(setup.available))), []
    stops = setup.stopping and jax.tree.map(
        lambda x: np.repeat(np.array(x)[None], lanes, 0), setup.stopping.init(setup.step.engine)
    )
    rounds, done, was_adjusted = -np.ones((lanes, 2)), 0, np.zeros(lanes, bool)
    allowed = np.tile(setup.first_allowed, (lanes, 1)) if setup.problem.rules else None
    chooser.revise(TallyArrays(*np.zeros((5, lanes, len(setup.available)))), was_adjusted, allowed)
    for stop in job.checkpoints.tolist():
        i = done // batch
        table[:, 0, i] += chooser.choose(done, stop, report)
        pulls.append(table[:, 0].sum(1))
        setup.check_pulls(pulls[-1], np.minimum(chooser.end, stop))
        done = stop
        if stop % batch and stop < job.checkpoints[-1]:
            continue
        source = job.source._replace(means=family.shifted(job.source.means, levels[i]))
        args = setup.kinds, batch, source, job.pool, table[:, 0, i], job.runs, job.seed, i * batch
        table[:, :4, i] = np.array(_totals(*args)[:4]).swapaxes(0, 1)
        found = [timeline(job, TallyArrays(*own[:, : i + 1]), delay).usable for own in table]
        each = np.array([(own.tally[:5], own.cautious[:5], own.logged[:5]) for own in found])
        tally, cautious, logged = (TallyArrays(*own) for own in each.transpose(1, 2, 0, 3))
        allowed = None if allowed is None else np.asarray(_allowed(setup, logged))
        is_adjusted = np.array([own.has_drift for own in found])
        chooser.revise(tally, is_adjusted | was_adjusted, allowed)
        if stops:
            stops = revised(stops, cautious, is_adjusted | was_adjusted)
            stops = _watch(setup, stops, cautious, allowed)
            rounds[(rounds < 0) & (stops.found[..., 1] >= 0)] = stop
        was_adjusted = is_adjusted
    if allowed is not None:  # a trial waits for its last results before it recommends a dose
        whole = np.array([summed(TallyArrays(*own))[:5] for own in table])
        chooser.revise(TallyArrays(*whole.swapaxes(0, 1)), was_adjusted, allowed)
    verdicts = np.stack([rounds, stops.found[..., 1]], axis=-1) if stops else None
    return Outcome(np.stack(pulls, axis=1), *chooser.finish(), verdicts)
