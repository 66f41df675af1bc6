"""The compiled loop over rounds. It plays a traceable policy, with the runs as an array axis.

A round chooses an arm, draws its reward and adds that to the tally. With batches, pulls stay
pending until their batch ends. Most methods are written for one `Run`, and `_each` maps them over
a block of runs. There the tally is by arm and run, `order` by round and run, and every other
field has the runs first.
"""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import Array
from symbandit._jax.forms import Numeric
from symbandit._jax.keys import Streams
from symbandit._jax.programs import cached, jit
from symbandit._jax.unroll import NotUnrolled, unrolled_loop
from symbandit.data.arrays import TallyArrays
from symbandit.decision import safety
from symbandit.decision.safety import Trial
from symbandit.decision.verdict import Stops
from symbandit.policies.policy import State
from symbandit.policies.step import Step
from symbandit.problem.problem import Problem
from symbandit.run.job import Setup
from symbandit.run.rewards import Pool, Source, delivered, reward
from symbandit.sets.engine import engine_of


class Cohort(NamedTuple):
    """The sum of the results so far of a trial's cohort, and whether the one before was toxic."""

    total: Array
    follows_toxic: Array


class Run(NamedTuple):
    """One run. `arm` serves the current cohort; `order` lists a batch's arms one by one.

    Under rules, `trial` says where it stands, and `end` is the round in which they allowed no
    arm. From then on the arm is -1, which adds nothing to the tally.
    """

    tally: TallyArrays
    state: State
    arm: Array
    pruned: Array
    order: Array | None
    stops: Stops | None
    trial: Trial | None
    cohort: Cohort | None
    end: Array


# Small arrays by arm are fastest with the runs last; a policy's large state with the runs first.
_AXES = Run(tally=-1, state=0, arm=0, pruned=0, order=-1, stops=0, trial=0, cohort=0, end=0)  # type: ignore[arg-type]


class Loop(Numeric):
    """The compiled functions for one setup. With drift or delay, `block.py` brings rewards."""

    numeric = "step", "_rules", "_watch"

    def __init__(self, setup: Setup) -> None:
        problem, policy = setup.problem, setup.policy
        self.step = Step(engine_of(problem), policy, setup.shares, setup.cohort)
        self._rules = safety.safety_of(problem) if problem.rules else None
        self._watch = None if setup.is_timed else setup.watch()
        self._kinds, self._available = setup.kinds, np.array(setup.available)
        self._delivers = not setup.is_timed
        self._cohort, self._batch = setup.cohort, setup.batch
        self._is_batched = setup.batch > 1 or setup.is_timed
        # Keeping the squares up to date would slow a quick policy down.
        reads_squares = policy.reads_squares and bool(
            problem.noise.sigmas or not policy.is_built_in
        )
        decides = setup.stopping is not None or setup.keeps_tallies
        self._keeps_squares = reads_squares or decides or problem.noise.known is None

    def start(self, setup: Setup, count: int) -> Run:
        """A block of `count` runs before their first round."""
        zero, tally = np.zeros(()), TallyArrays.empty(len(self._available))
        tally = tally._replace(pending=tally.counts) if self._is_batched else tally
        is_ordered = self._is_batched and (setup.policy.learns or self._rules)
        watch, state = setup.watch(), setup.policy.init(engine_of(setup.problem))
        one = Run(
            tally,
            state,
            arm=zero,
            pruned=zero,
            order=np.zeros(self._batch) if is_ordered else None,
            stops=watch.init() if watch else None,
            trial=safety.at_the_start(setup.problem) if self._rules else None,
            cohort=Cohort(zero, np.array(False)) if self._rules else None,
            end=np.array(np.inf),
        )
        return Run(
            *(
                jax.tree.map(
                    lambda x, axis=axis: np.repeat(np.expand_dims(x, axis), count, axis), field
                )
                for field, axis in zip(one, _AXES, strict=True)
            )
        )

    def _allowed(self, trial: Trial | None) -> Array:
        """The available arms that a trial's rules, if there are any, allow."""
        if trial is None or self._rules is None:
            return self._available
        return self._available & safety.ruling(self._rules, trial).allowed

    def _choose(self, run: Run, streams: Streams, t: Array) -> Run:
        tally = run.tally if self._is_batched else run.tally._replace(clock=t.astype(float))
        allowed = self._allowed(run.trial)
        if run.trial is not None:
            run = run._replace(end=jnp.where(allowed.any(), run.end, jnp.minimum(run.end, t)))
            allowed = jnp.where(allowed.any(), allowed, self._available)
        choice, state = self.step.choose(run.state, tally, allowed, streams, t)
        arm, is_pruned = jnp.asarray(choice.arm, float), choice.is_pruned
        if run.trial is not None:
            # An arm that is not allowed is not given, and `check_pulls` then misses its rounds.
            is_given = (run.end > t) & (allowed & (np.arange(len(allowed)) == arm)).any()
            arm, is_pruned = jnp.where(is_given, arm, -1), is_given & is_pruned
            run = run._replace(trial=run.trial._replace(is_current=np.arange(len(allowed)) == arm))
        return run._replace(arm=_once(arm, run), state=state, pruned=run.pruned + is_pruned)

    def _choose_many(self, run: Run, streams: Streams, start: Array, stop: Array) -> Run:
        """Play rounds of one batch for a built-in policy. What the rewards fix is done once."""
        choose, state = self.step.sampler(run.state, run.tally, self._available, streams, start)

        def one(t: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            pending, pruned = carry
            tally = run.tally._replace(pending=pending)
            choice = choose(tally, t)
            arm = _once(jnp.asarray(choice.arm, float), run)
            return tally.chosen(arm).waiting, pruned + choice.is_pruned

        carry = run.tally.waiting, run.pruned
        try:
            pending, pruned = unrolled_loop(start, stop, one, carry)
        except NotUnrolled:
            pending, pruned = jax.lax.fori_loop(start, stop, one, carry)
        return run._replace(tally=run.tally._replace(pending=pending), state=state, pruned=pruned)

    def _learn(
        self, run: Run, arm: Array, source: Source, pool: Pool, streams: Streams, t: Array
    ) -> Run:
        """Take in the reward of round t."""
        rng = jax.random.fold_in(streams.reward, t)
        earned = _once(reward(self._kinds, source, pool, arm, rng), run)
        earned = earned if run.trial is None else jnp.where(arm < 0, 0, earned)
        tally = run.tally.observed(arm, earned)
        if not self._keeps_squares:
            tally = tally._replace(squares=run.tally.squares)
        state = self.step.learn(run.state, tally, arm.astype(int), earned, streams, t)
        run = run._replace(tally=tally, state=state)
        if run.trial is None or run.cohort is None or self._rules is None:
            return run
        results, is_last = t % self._cohort + 1.0, (t + 1) % self._cohort == 0
        total = run.cohort.total + earned
        is_toxic = safety.is_too_toxic(self._rules, arm.astype(int), results, total)
        follows_toxic = jnp.where(is_last, is_toxic, run.cohort.follows_toxic)
        was_toxic = jnp.full(len(run.trial.was_toxic), is_toxic | follows_toxic)
        return run._replace(
            trial=run.trial._replace(was_toxic=was_toxic),
            cohort=Cohort(jnp.where(is_last, 0, total), follows_toxic),
        )

    def _assess(self, runs: Run, known: Array, is_due: Array | bool) -> Run:
        """Assess the trials once so many results are `known`, if that ends a cohort or is due.

        A stop at the end of a cohort is kept.
        """
        if (rules := self._rules) is None:
            return runs
        ends_cohort = known % self._cohort == 0

        def assess(trial: Trial, tally: TallyArrays, end: Array) -> Trial:
            # The data of a trial that has ended are extreme, so their posterior would be costly.
            results = jax.tree.map(lambda x: x * (end == np.inf), tally)
            trial = trial._replace(assessment=safety.assess(rules, results))
            is_over = (ends_cohort & safety.stops(rules, trial)) | (end < np.inf)
            return trial._replace(has_stopped=trial.has_stopped | is_over)

        def assess_all(runs: Run) -> Run:
            assert runs.trial is not None
            trials = jax.vmap(assess, (0, -1, 0))(runs.trial, runs.tally, runs.end)
            return runs._replace(trial=trials)

        return _when(ends_cohort | is_due, assess_all, runs)

    def _deliver(self, runs: Run, source: Source, pool: Pool, streams: Streams, stop: Array) -> Run:
        """Take in the rewards of the batch that ends before round `stop`."""
        first = (stop - 1) // self._batch * self._batch

        def totals(run: Run, source: Source, streams: Streams) -> Run:
            return run._replace(
                tally=delivered(self._kinds, self._batch, source, pool, run.tally, streams.reward)
            )

        def single(run: Run, source: Source, streams: Streams, t: Array) -> Run:
            assert run.order is not None
            return self._learn(run, run.order[t - first], source, pool, streams, t)

        if runs.order is None:
            return self._watched(_each(totals, runs, source, streams))

        def take(t: Array, runs: Run) -> Run:
            return self._assess(_each(single, runs, source, streams, t), t + 1, t + 1 == stop)

        return self._watched(jax.lax.fori_loop(first, stop, take, runs))

    def _watched(self, runs: Run) -> Run:
        """After new rewards, see whether the verdict stops."""
        if self._watch is None:
            return runs
        allowed = runs.trial and jax.vmap(self._allowed)(runs.trial)
        stops = jax.vmap(self._watch, (0, -1, 0))(runs.stops, runs.tally, allowed)
        return runs._replace(stops=stops)

    def _rounds(
        self, runs: Run, source: Source, pool: Pool, streams: Streams, start: Array, stop: Array
    ) -> Run:
        """Play rounds, which lie within one batch if there are batches."""
        is_batched, is_watched = self._is_batched, self._watch is not None

        def choose(run: Run, _: Source, streams: Streams, t: Array) -> Run:
            return self._choose(run, streams, t)

        def pull(run: Run, source: Source, streams: Streams, t: Array) -> Run:
            if not is_batched:
                return self._learn(run, run.arm, source, pool, streams, t)
            order = (
                None
                if run.order is None
                else jnp.asarray(run.order).at[t % self._batch].set(run.arm)
            )
            return run._replace(tally=run.tally.chosen(run.arm), order=order)

        def play(t: Array, runs: Run) -> Run:
            runs = _when(
                self._cohort == 1 or t % self._cohort == 0,
                lambda runs: _each(choose, runs, source, streams, t),
                runs,
            )
            runs = _each(pull, runs, source, streams, t)
            if is_batched:
                return runs
            return self._watched(self._assess(runs, t + 1, is_watched))

        def unrolled(run: Run, source: Source, streams: Streams) -> Run:
            def one(t: Array, run: Run) -> Run:
                return pull(self._choose(run, streams, t), source, streams, t)

            return unrolled_loop(start, stop, one, run)

        is_free = self._cohort == 1 and runs.trial is None
        if is_free and is_batched and self.step.policy.is_built_in:
            return _each(
                lambda run, _, streams: self._choose_many(run, streams, start, stop),
                runs,
                source,
                streams,
            )
        is_simple = runs.order is None if is_batched else not (is_watched or self._kinds.records)
        if is_free and is_simple:
            with contextlib.suppress(NotUnrolled):
                done = _each(unrolled, runs._replace(stops=None), source, streams)
                return done._replace(stops=runs.stops)
        played: Run = jax.lax.fori_loop(start, stop, play, runs)
        return played

    @jit("fast", 1, donates=True)
    def advance(
        self,
        runs: Run,
        source: Source,
        pool: Pool,
        ids: Array,
        seed: Array,
        horizon: Array,
        start: Array,
        stop: Array,
    ) -> Run:
        """Play the rounds from `start` to `stop`."""
        fixed = source, pool, jax.vmap(lambda run: Streams.of(seed, run))(ids)
        if (batch := self._batch) == 1 or not self._delivers:
            return self._rounds(runs, *fixed, start, stop)

        def play(i: Array, runs: Run) -> Run:
            end = jnp.minimum((i + 1) * batch, horizon)
            runs = self._rounds(runs, *fixed, jnp.maximum(i * batch, start), jnp.minimum(end, stop))
            return _when(end <= stop, lambda runs: self._deliver(runs, *fixed, end), runs)

        played: Run = jax.lax.fori_loop(start // batch, (stop - 1) // batch + 1, play, runs)
        return played

    @jit("soon", 1)
    def finish(self, runs: Run) -> Array:
        """The arm that each run recommends; under rules, -1 if no arm that was tried is safe."""

        def recommend(run: Run) -> Array:
            if run.trial is None or self._rules is None:
                return self.step.recommend(run.state, run.tally, self._available)
            trial = run.trial._replace(
                assessment=safety.assess(self._rules, run.tally),
                has_stopped=run.trial.has_stopped | (run.end < np.inf),
            )
            return safety.ruling(self._rules, trial).recommended(self._available)

        return jax.vmap(recommend, (_AXES,))(runs)


def _each(
    step: Callable[..., Run], runs: Run, source: Source, streams: Streams, *shared: Array
) -> Run:
    """Apply `step` to every run. The `shared` arguments are the same for all of them."""
    return jax.vmap(step, (_AXES, 0, 0, *[None] * len(shared)), _AXES)(
        runs, source, streams, *shared
    )


def _once(value: Array, run: Run) -> Array:
    """Have XLA compute `value` once. It repeats cheap work for each user, but not a division."""
    return value / (run.tally.counts[0] >= 0).astype(float)


def _when(is_due: Array | bool, step: Callable[[Run], Run], runs: Run) -> Run:
    """Apply `step` if it is due. A loop of one turn works in place; a conditional copies."""
    if isinstance(is_due, bool):
        return step(runs) if is_due else runs
    done: Run = jax.lax.fori_loop(0, is_due.astype(int), lambda _, runs: step(runs), runs)
    return done


@cached
def _shared(_: Problem, setup: Setup) -> Loop:
    return Loop(setup)


def loop_of(setup: Setup) -> Loop:
    """The loop of a setup. A user's own policy may change, so it gets a new one."""
    return _shared(setup.problem, setup) if setup.policy.is_built_in else Loop(setup)
