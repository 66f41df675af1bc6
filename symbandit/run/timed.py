"""Runs a study with drift or delay: batch by batch, on the tally that an agent would use."""

from collections import deque
from functools import partial

import jax
import numpy as np

from symbandit._jax.backend import Array
from symbandit._jax.keys import Streams
from symbandit._jax.programs import jit
from symbandit.data import dates
from symbandit.data.arrays import TallyArrays
from symbandit.decision.safety import Trial
from symbandit.decision.verdict import Stops
from symbandit.inference.periods import sliced, summed
from symbandit.inference.timeline import Timeline
from symbandit.policies.revision import revised
from symbandit.run.compiled import Loop
from symbandit.run.job import Job, Outcome, Report, Setup
from symbandit.run.plain import Player
from symbandit.run.rewards import Kinds, Pool, Source, delivered
from symbandit.run.short_calls import Pace
from symbandit.run.ward import Ward


class Compiled:
    """Makes the choices of a block of runs, for a traceable policy."""

    def __init__(self, job: Job, loop: Loop) -> None:
        self._job, self._loop, self._pace = job, loop, Pace()
        self._runs = loop.start(len(job.runs))._replace(stops=None)

    @property
    def end(self) -> np.ndarray:
        """By run, the round in which the rules left no arm."""
        return np.asarray(self._runs.end)

    def judge(self, trials: list[Trial]) -> None:
        """Take where each run's trial stands."""
        self._runs = self._runs._replace(trial=jax.tree.map(lambda *x: np.stack(x), *trials))

    def revise(self, tally: TallyArrays, is_adjusted: np.ndarray) -> None:
        """Take a new tally. The runs are on the first axis."""
        state, tally = (
            revised(self._runs.state, tally, is_adjusted),
            jax.tree.map(np.transpose, tally),
        )
        self._runs = self._runs._replace(tally=tally, state=state)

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

    def judge(self, trials: list[Trial]) -> None:
        (self._player.trial,) = trials

    def revise(self, tally: TallyArrays, is_adjusted: np.ndarray) -> None:
        player = self._player
        player.tally = TallyArrays(*np.array(tally[:5])[:, 0])
        player.state = revised(player.state, player.tally, is_adjusted[0])

    def choose(self, start: int, stop: int, report: Report) -> np.ndarray:
        arms = np.array([*map(self._player.pull, range(start, stop))])
        report(stop - start)
        return np.bincount(arms[arms >= 0], minlength=len(self._player.setup.available))[None]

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
def _watch(setup: Setup, stops: Stops, tally: TallyArrays, allowed: Array | None) -> Stops:
    assert setup.stopping is not None
    watch = partial(setup.stopping.watch, setup.step.engine, setup.available)
    return jax.vmap(watch)(stops, tally, allowed)


def timeline(job: Job, table: TallyArrays, late: int) -> Timeline:
    """What one run knows of its batches, of which so many last ones are still to come."""
    known = max(len(table.counts) - late, 0)
    starts, pending = dates.DAY * np.arange(known), np.sum(table.counts[known:], 0)
    return Timeline(job.setup.problem, sliced(table, slice(known)), starts, pending)


def _report(wards: list[Ward], results: TallyArrays) -> None:
    """Tell each run's trial the results of a stretch of rounds, in which it gave one arm."""
    for run, arm in np.argwhere(results.counts > 0).tolist():
        wards[run].report(arm, *(float(column[run, arm]) for column in results[:3]))


def run(job: Job, report: Report, loop: Loop | None) -> Outcome:
    """Play the job's runs to the horizon. Its checkpoints include the end of every batch.

    A trial's results are drawn cohort by cohort, and any other rewards batch by batch.
    """
    assert job.timing is not None
    setup, (batch, levels, delay), lanes = job.setup, job.timing, len(job.runs)
    chooser, family = Compiled(job, loop) if loop else Plain(job), setup.kinds.family
    table, pulls = np.zeros((lanes, 5, len(levels), len(setup.available))), []
    stops = setup.stopping and jax.tree.map(
        lambda x: np.repeat(np.array(x)[None], lanes, 0), setup.stopping.init(setup.step.engine)
    )
    rounds, done, was_adjusted = -np.ones((lanes, 2)), 0, np.zeros(lanes, bool)
    wards = [Ward(setup.problem) for _ in range(lanes if setup.problem.rules else 0)]
    chooser.revise(TallyArrays(*np.zeros((5, lanes, len(setup.available)))), was_adjusted)
    horizon, checkpoints = int(job.checkpoints[-1]), {*job.checkpoints.tolist()}
    cohort_ends = range(setup.cohort, horizon, setup.cohort) if wards else ()
    undrawn, first_undrawn = np.zeros_like(table[:, 0, 0]), 0
    unreported: deque[tuple[int, TallyArrays]] = deque()
    sums = []
    for stop in sorted({*checkpoints, *cohort_ends}):
        i = done // batch
        if wards and done % setup.cohort == 0:
            chooser.judge([ward.standing() for ward in wards])
        given = chooser.choose(done, stop, report)
        for lane, arm in np.argwhere(given[: len(wards)]).tolist():
            wards[lane].treat(arm, int(given[lane, arm]))
        undrawn, done, ends_batch = undrawn + given, stop, stop % batch == 0 or stop == horizon
        treated = table[:, 0].sum(1) + undrawn
        setup.check_pulls(treated, np.minimum(chooser.end, stop))
        if ends_batch or stop in cohort_ends:
            source = job.source._replace(means=family.shifted(job.source.means, levels[i]))
            args = setup.kinds, batch, source, job.pool, undrawn, job.runs, job.seed, first_undrawn
            drawn = jax.device_get(_totals(*args))
            so_far = TallyArrays(*table[:, :4, i].swapaxes(0, 1)).merged(drawn)
            table[:, :4, i] = np.array(so_far[:4]).swapaxes(0, 1)
            unreported += [(i + delay, drawn)] * bool(wards)
            undrawn, first_undrawn = 0 * undrawn, stop
        if stop in checkpoints:
            pulls.append(treated)
            sums.append(
                table[:, 1, : None if stop == horizon else max(stop // batch - delay, 0)].sum(1)
            )
        if not ends_batch:
            continue
        while unreported and unreported[0][0] <= i:
            _report(wards, unreported.popleft()[1])
        usable = [timeline(job, TallyArrays(*own[:, : i + 1]), delay).usable for own in table]
        each = np.array([(own.tally[:5], own.cautious[:5], own.logged[:5]) for own in usable])
        tally, cautious, logged = (TallyArrays(*own) for own in each.transpose(1, 2, 0, 3))
        is_adjusted = np.array([own.has_drift for own in usable])
        chooser.revise(logged if wards else tally, is_adjusted | was_adjusted)
        if stops:
            allowed = np.array([setup.allowed(ward.standing(is_final=False)) for ward in wards])
            stops = revised(stops, cautious, is_adjusted | was_adjusted)
            stops = _watch(setup, stops, cautious, allowed if wards else None)
            rounds[(rounds < 0) & (stops.found[..., 1] >= 0)] = stop
        was_adjusted = is_adjusted
    if wards:  # a trial waits for its last results before it recommends a dose
        for _, results in unreported:
            _report(wards, results)
        whole = np.array([summed(TallyArrays(*own))[:5] for own in table])
        chooser.revise(TallyArrays(*whole.swapaxes(0, 1)), was_adjusted)
        chooser.judge([ward.standing() for ward in wards])
    verdicts = np.stack([rounds, stops.found[..., 1]], axis=-1) if stops else None
    toxicities = np.stack(sums, axis=1) if wards else None
    return Outcome(np.stack(pulls, axis=1), toxicities, *chooser.finish(), verdicts)
