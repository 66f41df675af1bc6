"""Runs a traceable policy: one compiled loop over the rounds, with the runs as an array axis."""

from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit.engine import keys
from symbandit.engine.backend import Array, jit
from symbandit.engine.engine import engine_of
from symbandit.engine.keys import Purpose
from symbandit.engine.tally import TallyArrays
from symbandit.engine.unroll import unrolled_loop
from symbandit.errors import InputError
from symbandit.run.job import Job, Outcome, Report, Rules
from symbandit.run.truth import Pool, Source, reward

_ROUNDS_A_CALL = 10_000


class Run(NamedTuple):
    """One run. `arm` serves the current cohort; `late` holds the batch's arms and rewards."""

    tally: TallyArrays
    state: Any
    arm: Array
    late: tuple[Array, Array] | None
    stops: Any


# Small arrays by arm are fastest with the runs last; a policy's large state with the runs first.
_AXES = Run(tally=-1, state=0, arm=0, late=-1, stops=0)  # type: ignore[arg-type]


class Loop:
    """The compiled functions for one set of rules."""

    def __init__(self, rules: Rules) -> None:
        self.rules, self.engine = rules, engine_of(rules.problem)
        self.advance = jit("fast", donate_argnums=0)(self._advance)
        self.finish = jit("soon")(self._finish)

    def start(self, count: int) -> Run:
        """So many runs before their first round."""
        rules, tally = self.rules, TallyArrays.empty(self.engine.n_arms)
        late = None
        if rules.batch > 1:
            tally = tally._replace(pending=tally.counts)
            late = np.zeros(rules.batch), np.zeros(rules.batch)
        stops = rules.stopping and rules.stopping.init(self.engine)
        one = Run(tally, rules.policy.init(self.engine), np.float64(0), late, stops)
        return Run(
            *(
                jax.tree.map(
                    lambda x, axis=axis: np.repeat(np.expand_dims(x, axis), count, axis), field
                )
                for field, axis in zip(one, _AXES, strict=True)
            )
        )

    def _choose(self, run: Run, rng: Array, t: Array) -> Run:
        allowed = np.ones(self.engine.n_arms, bool)
        rng = jax.random.fold_in(rng, t)
        tally = run.tally if run.late else run.tally._replace(clock=t.astype(float))
        arm, state = self.rules.policy.choose(self.engine, run.state, tally, allowed, rng)
        return run._replace(arm=_once(jnp.asarray(arm, float), run), state=state)

    def _learn(self, run: Run, arm: Array, earned: Array, rng: Array, t: Array) -> Run:
        tally = run.tally.observed(arm, earned)
        if not (self.rules.policy.reads_squares or self.rules.stopping):
            tally = tally._replace(squares=run.tally.squares)
        rng = jax.random.fold_in(rng, t)
        state = self.rules.policy.update(
            self.engine, run.state, tally, arm.astype(int), earned, rng
        )
        return run._replace(tally=tally, state=state)

    def _watch(self, runs: Run) -> Run:
        if self.rules.stopping is None:
            return runs

        def watch(stops: Any, tally: TallyArrays) -> Any:
            return self.rules.stopping.watch(self.engine, stops, tally)

        return runs._replace(stops=jax.vmap(watch, (0, -1))(runs.stops, runs.tally))

    def _deliver(self, runs: Run, rngs: Array, first: Array, count: Array) -> Run:
        """Feed back the first `count` rewards of the batch that began in round `first`."""

        def one(run: Run, rng: Array, i: Array) -> Run:
            assert run.late is not None
            return self._learn(run, run.late[0][i], run.late[1][i], rng, first + i)

        each = jax.vmap(one, (_AXES, 0, None), _AXES)
        done: Run = jax.lax.fori_loop(0, count, lambda i, runs: each(runs, rngs, i), runs)
        return done

    def _advance(
        self,
        runs: Run,
        source: Source,
        pool: Pool,
        ids: Array,
        seed: Array,
        start: Array,
        stop: Array,
    ) -> Run:
        rules = self.rules
        noise, choosing, updating = (
            _streams(seed, ids, purpose)
            for purpose in (Purpose.REWARD, Purpose.CHOOSE, Purpose.UPDATE)
        )

        def pull(run: Run, source: Source, noise: Array, rng: Array, t: Array) -> Run:
            earned = _once(
                reward(rules.kinds, source, pool, run.arm, jax.random.fold_in(noise, t)), run
            )
            if run.late is None:
                return self._learn(run, run.arm, earned, rng, t)
            pending = run.tally.pending + (np.arange(self.engine.n_arms) == run.arm)
            slot = t % rules.batch
            late = run.late[0].at[slot].set(run.arm), run.late[1].at[slot].set(earned)
            return run._replace(tally=run.tally._replace(pending=pending), late=late)

        def play(t: Array, runs: Run) -> Run:
            def choose(runs: Run) -> Run:
                return jax.vmap(self._choose, (_AXES, 0, None), _AXES)(runs, choosing, t)

            def deliver(runs: Run) -> Run:
                return self._watch(self._deliver(runs, updating, t + 1 - rules.batch, rules.batch))

            runs = _every(rules.cohort, t, choose, runs)
            runs = jax.vmap(pull, (_AXES, 0, 0, 0, None), _AXES)(runs, source, noise, updating, t)
            return _every(rules.batch, t + 1, deliver if rules.batch > 1 else self._watch, runs)

        def one_round(run: Run, source: Source, streams: tuple[Array, ...], t: Array) -> Run:
            return pull(self._choose(run, streams[1], t), source, streams[0], streams[2], t)

        fixed = source, (noise, choosing, updating)
        done: Run | None = None
        if rules.cohort == rules.batch == 1 and not (rules.stopping or rules.kinds.records):
            turned = _turned(runs, -1, 0)
            done = unrolled_loop(one_round, turned, fixed, (start, stop), rules.policy.is_built_in)
        return jax.lax.fori_loop(start, stop, play, runs) if done is None else _turned(done, 0, -1)

    def _finish(
        self, runs: Run, ids: Array, seed: Array, horizon: Array
    ) -> tuple[Array, Array, Any]:
        policy = self.rules.policy
        if self.rules.batch > 1:
            rest = horizon % self.rules.batch
            runs = self._watch(
                self._deliver(runs, _streams(seed, ids, Purpose.UPDATE), horizon - rest, rest)
            )

        def sum_up(run: Run) -> tuple[Array, Array]:
            return policy.pruned(run.state), policy.recommend(self.engine, run.state, run.tally)

        pruned, recommended = jax.vmap(sum_up, (_AXES,))(runs)
        return pruned, recommended, runs.stops and runs.stops.found


def _turned(runs: Run, source: int, target: int) -> Run:
    """With the tally's axis of runs moved."""
    return runs._replace(tally=jax.tree.map(lambda x: jnp.moveaxis(x, source, target), runs.tally))


def _once(value: Array, run: Run) -> Array:
    """`value`, computed once. XLA repeats cheap work for each of its users, but not a division."""
    return value / (run.tally.counts[0] >= 0).astype(float)


def _streams(seed: Array, ids: Array, purpose: Purpose) -> Array:
    return jax.vmap(lambda run: keys.stream(seed, run, purpose))(ids)


def _every(period: int, t: Array, step: Any, runs: Run) -> Run:
    """`step` where `period` divides t. A loop of one turn works in place; a conditional copies."""
    if period == 1:
        done: Run = step(runs)
    else:
        done = jax.lax.fori_loop(0, (t % period == 0).astype(int), lambda _, r: step(r), runs)
    return done


shared_loop = lru_cache(maxsize=64)(Loop)
"""Reuses compiled code across calls. Only for policies that cannot change."""


def run(job: Job, report: Report, loop: Loop) -> Outcome:
    """Play the job's runs to the horizon."""
    runs, done, pulls = jax.device_put(loop.start(len(job.runs))), 0, []
    fixed = jax.device_put((job.source, job.pool, job.runs, job.seed))
    for checkpoint in job.checkpoints.tolist():
        while done < checkpoint:
            stop = min(checkpoint, done + _ROUNDS_A_CALL)
            runs = jax.block_until_ready(loop.advance(runs, *fixed, done, stop))
            report((stop - done) * len(job.runs))
            done = stop
        pulls.append(np.array(jax.device_get(runs.tally).pulls.T))
    if (pulls[-1].sum(axis=1) != done).any():
        raise InputError(f"{job.rules.policy.name}.choose returned an index that is not an arm's.")
    pruned, recommended, stops = jax.device_get(loop.finish(runs, job.runs, job.seed, done))
    return Outcome(np.stack(pulls, axis=1), pruned, recommended, stops)
