"""Takes a block of runs through the compiled loop, from one checkpoint to the next."""

import jax
import numpy as np

from symbandit._jax.backend import Array
from symbandit._jax.keys import Streams
from symbandit._jax.programs import jit
from symbandit.data import dates
from symbandit.data.arrays import TallyArrays
from symbandit.decision.verdict import Stops, Watch
from symbandit.inference.periods import sliced
from symbandit.inference.timeline import Timeline
from symbandit.policies.revision import revised
from symbandit.run.compiled import Loop, Run
from symbandit.run.job import Job, Outcome, Progress
from symbandit.run.rewards import Kinds, Pool, Source, delivered
from symbandit.run.short_calls import ShortCalls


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
    """Draw the totals of one batch's pulls, by run and arm. `first` is its first round."""

    def one(source: Source, pulls: Array, run: Array) -> TallyArrays:
        tally = TallyArrays(*np.zeros((4, len(pulls))))._replace(pending=pulls)
        return delivered(kinds, batch, source, pool, tally, Streams.of(seed, run).reward, first)

    return jax.vmap(one)(source, pulls, ids)


@jit("soon", 1)
def _watch_all(watch: Watch, stops: Stops, tallies: TallyArrays) -> Stops:
    return jax.vmap(watch)(stops, tallies)


class LateRewards:
    """Delivers the rewards of a study with drift or delay, and revises each run's tally for them.

    Attributes:
        cautious: The tallies that a verdict or a report would rest on, by run and arm.
        pulls: The pulls of the batches that have ended, by run and arm.
    """

    def __init__(self, job: Job, runs: Run) -> None:
        assert job.timing is not None
        self._job, self._timing, self._watch = job, job.timing, job.setup.watch()
        lanes, arms = len(job.runs), len(job.setup.available)
        self._table = np.zeros((lanes, 5, len(job.timing.levels), arms))
        self._stops, self._stop_rounds = runs.stops, -np.ones((lanes, 2))
        self._had_drift, self.pulls = np.zeros(lanes, bool), np.zeros((lanes, arms))
        self.cautious = self._for_choices = TallyArrays(*np.zeros((5, lanes, arms)))

    def told(self, runs: Run) -> Run:
        """The runs with the tallies that their choices now rest on."""
        return runs._replace(tally=jax.tree.map(np.transpose, self._for_choices), stops=None)

    def chosen(self, runs: Run) -> np.ndarray:
        """The pulls of the batch that is under way, by run and arm."""
        return np.asarray(runs.tally.waiting).T - np.asarray(self._for_choices.waiting)

    def timeline(self, table: TallyArrays) -> Timeline:
        """What one run knows of its batches so far, of which the last are still to come."""
        known = max(len(table.counts) - self._timing.delay, 0)
        starts, pending = dates.DAY * np.arange(known), np.sum(table.counts[known:], 0)
        return Timeline(self._job.setup.problem, sliced(table, slice(known)), starts, pending)

    def after_batch(self, runs: Run, done: int) -> Run:
        """The runs once the batch has ended that holds the last of so many rounds."""
        job, setup, pulls = self._job, self._job.setup, self.chosen(runs)
        number = (done - 1) // setup.batch
        means = setup.kinds.family.shifted(job.source.means, self._timing.levels[number])
        args = job.source._replace(means=means), job.pool, pulls, job.runs, job.seed
        totals = _totals(setup.kinds, setup.batch, *args, number * setup.batch)
        self._table[:, :4, number] = totals.columns[:4].swapaxes(0, 1)
        self.pulls = self.pulls + pulls

        usable = [self.timeline(TallyArrays(*x[:, : number + 1])).usable for x in self._table]
        by_run = np.array([(x.tally.columns, x.cautious.columns) for x in usable])
        for_choices, cautious = by_run.transpose(1, 2, 0, 3)  # each by column, run and arm
        self._for_choices, self.cautious = TallyArrays(*for_choices), TallyArrays(*cautious)
        has_drift = np.array([x.has_drift for x in usable])
        is_revised, self._had_drift = has_drift | self._had_drift, has_drift
        if self._watch:
            stops = revised(self._stops, self._watch.scoped(self.cautious), is_revised)
            self._stops = stops = _watch_all(self._watch, stops, self.cautious)
            self._stop_rounds[(self._stop_rounds < 0) & (stops.arms >= 0)] = done
        return self.told(runs._replace(state=revised(runs.state, self._for_choices, is_revised)))

    @property
    def stops(self) -> np.ndarray | None:
        """The round and the arm of each run's first stop of each kind."""
        return self._stops and np.stack([self._stop_rounds, self._stops.arms], axis=-1)


def run(job: Job, progress: Progress, loop: Loop) -> Outcome:
    """Play the job's runs to the horizon. With drift or delay, each batch ends at a checkpoint."""
    setup, horizon, calls = job.setup, int(job.checkpoints[-1]), ShortCalls()
    runs = loop.start(setup, len(job.runs))
    late = LateRewards(job, runs) if job.timing else None
    runs = late.told(runs) if late else runs
    runs, fixed = jax.device_put((runs, (job.source, job.pool, job.runs, job.seed)))
    done, pulls, sums, tallies = 0, [], [], []
    for checkpoint in job.checkpoints.tolist():
        for start, stop in calls.stretches(done, checkpoint):
            runs = jax.block_until_ready(loop.advance(runs, *fixed, horizon, start, stop))
            progress((stop - start) * len(job.runs))
        done = checkpoint
        if late and (done % setup.batch == 0 or done == horizon):
            runs = jax.device_put(late.after_batch(runs, done))
        tally = late.cautious if late else TallyArrays(*runs.tally.columns.swapaxes(1, 2))
        pulls.append(late.pulls + late.chosen(runs) if late else tally.pulls)
        if runs.trial:
            sums.append(tally.sums)
        if setup.keeps_tallies:
            tallies.append(tally)
    setup.check_pulls(np.asarray(pulls[-1]), np.minimum(np.asarray(runs.end), done))
    pruned, stops = np.array(runs.pruned), runs.stops and np.array(runs.stops.earliest)
    if setup.policy.is_built_in and not runs.trial and jax.tree.leaves(runs.state):
        # One more choice brings the policy's caches up to the last rewards, with no new code.
        final = jax.tree.map(np.array, runs.tally)
        runs = loop.advance(runs, *fixed, horizon + 1, horizon, horizon + 1)._replace(tally=final)
    return Outcome(
        np.stack(pulls, axis=1),
        np.stack(sums, axis=1) if sums else None,
        pruned,
        np.asarray(loop.finish(runs)),
        late.stops if late else stops,
        jax.tree.map(lambda *x: np.stack(x, axis=1), *tallies) if tallies else None,
    )
