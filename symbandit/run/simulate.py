"""Simulation studies: policies by truths by runs by rounds."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
import xarray as xr

from symbandit._jax.backend import in_float64
from symbandit._jax.keys import MAX_ROUNDS, MAX_SEED
from symbandit.data.names import Among, Arm
from symbandit.decision import safety
from symbandit.decision.bars import Bars
from symbandit.decision.verdict import Stopping
from symbandit.errors import InputError, number, whole_number
from symbandit.policies.catalogue import default_policy, resolve, warn_of_unused_prior
from symbandit.policies.policy import Policy
from symbandit.policies.shares import read_shares
from symbandit.policies.user_policy import Policies
from symbandit.problem.problem import Problem
from symbandit.progress import working
from symbandit.run.agent import MAX_BATCH
from symbandit.run.job import Job, Setup, Timing
from symbandit.run.results import TrueGaps, dataset, with_safe_choices, with_stops
from symbandit.run.truth import Truths
from symbandit.run.workers import Executor, run_all
from symbandit.sets.engine import engine_of

MAX_RESULT = 500_000_000
MAX_TIMED_BATCHES = 2_000


@in_float64
def simulate(
    problem: Problem,
    truth: Any,
    policies: Policies | None = None,
    horizon: int = 10_000,
    runs: int = 100,
    seed: int = 0,
    *,
    checkpoints: int | Sequence[int] = 100,
    cohort: int | None = None,
    batch: int = 1,
    drift: Sequence[float] | None = None,
    delay: int = 0,
    among: Among = None,
    segment: Arm | None = None,
    min_share: Mapping[Any, float] | None = None,
    dispersion: float | None = None,
    delta: float | None = None,
    margin: float = 0,
    max_loss: float | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """Play policies against a truth many times, and record their regret.

    Args:
        problem: The problem.
        truth: A value of θ, "prior" for a fresh draw each run, `Means` or `Resample`; or a
            list of these, which adds the dimension `truth`.
        policies: Policies or their short forms; a mapping gives them labels. By default
            they are that of `Agent`, and beside it "ucb", "ucb-c", "ts" and "ts-c". A trial has
            only the first, and a utility that names a parameter "ts-theta", "ts-theta-c" and
            "ucb-s" beside it.
        horizon: The rounds in a run.
        runs: The runs of each policy at each truth. All policies face the same noise.
        seed: With the run's number and the round, it fixes all randomness.
        checkpoints: The rounds to record, or how many evenly spaced ones.
        cohort: One choice serves so many rounds; by default 1, or as the problem's rules say.
        batch: Rewards arrive only after every so many rounds.
        drift: A level for each batch, added to every mean on the link's scale: the logit for
            Bernoulli rewards, the log for counts and amounts. A short list is repeated.
        delay: A batch's rewards come so many batches late.
        among: The arms that are available. Regret is then against the best of them.
        segment: The one to play, if the problem has segments.
        min_share: The least share of the rounds for some arms, such as `{"control": 0.1}`.
        dispersion: The true φ where the problem leaves it open: σ² for Gaussian rewards. For
            counts it is 1 by default.
        delta: If given, also record when `Agent.verdict` would first have stopped, at this δ.
        margin: The indifference margin of that verdict.
        max_loss: If given, also record when `report` would first have said "You can choose", at
            this `max_loss`. It looks at each checkpoint, and after each of up to 2,000 batches.
        executor: A `concurrent.futures` executor or a Dask client. Results do not depend on it.
        progress: Whether to show a bar; by default, on a terminal.

    Returns:
        A dataset by policy and run. It has `regret` and `pulls` at the checkpoints, the
        `recommended` arm at the end, the share of choices in which an arm was `pruned`, and each
        arm's true `mean` and `gap`. Draws from the prior add their `theta`. A `delta` adds
        `stop_round` (NaN if never) and `stop_wrong`, for each kind of `verdict`. A `max_loss` adds
        `safe_round` and `safe_loss`, the chosen arm's gap as a share of the best utility. A trial
        adds its `toxicities` at the checkpoints and, with a limit, the pulls `above_limit`. One
        that stops as unsafe recommends "".

    Examples:
        >>> result = sb.simulate(sb.load("three-arm"), 0.5, ["uniform", "ts-c"], 1000, 20)
        >>> result["regret"].shape
        (2, 20, 100)
    """
    engine = engine_of(problem)
    horizon = whole_number("horizon", horizon, 1, MAX_ROUNDS)
    runs = whole_number("runs", runs, 1, 10**7)
    seed, cohort = whole_number("seed", seed, 0, MAX_SEED), _cohort(problem, cohort)
    batch = min(whole_number("batch", batch, 1, MAX_BATCH), horizon)
    if margin and delta is None:
        raise InputError("margin belongs to the verdict. Give a delta too, or leave it out.")
    stopping = None if delta is None else Stopping(delta, margin)
    rounds, labelled = _rounds(checkpoints, horizon), _labelled(problem, policies)
    available = problem.cells.available(among, segment)
    shares = read_shares(min_share, problem.cells.finder)
    if problem.rules:
        first_ruling = safety.ruling(safety.safety_of(problem), safety.at_the_start(problem))
        Bars(problem, first_ruling, {}).permitted(available)  # refuses a trial that cannot begin
    timing, recorded = _timing(drift, delay, batch, horizon, labelled.values()), rounds
    if max_loss is not None and problem.rules:
        raise InputError("A trial ends by its rules, and not by max_loss. Leave that out.")
    max_loss = None if max_loss is None else number("max_loss", max_loss, 0, 1)
    looks_each_batch = max_loss is not None and batch > 1 and horizon <= batch * MAX_TIMED_BATCHES
    if timing is not None or looks_each_batch:
        recorded = np.union1d(rounds, np.arange(batch, horizon, batch))
    size = len(labelled) * runs * len(recorded) * engine.n_arms
    if size * (len(truth) if isinstance(truth, list | tuple | np.ndarray) else 1) > MAX_RESULT:
        raise InputError(
            f"The results pass the limit of {MAX_RESULT:,} numbers. Lower checkpoints or runs."
        )
    with working("Preparing", is_shown=progress):
        truths = Truths(engine, truth, runs, seed, dispersion)
        drifts = timing is not None and timing.levels.any()
        if drifts and (truths.kinds.records or problem.utility_needs_theta):
            raise InputError(
                "Drift moves the means, so it needs true means and a utility of the mean alone. "
                "Give θ or Means, not Resample, and a utility that names no parameter."
            )
        lanes = len(truths.labels) * runs
        how = truths.kinds, cohort, batch, timing is not None, stopping, max_loss is not None
        setups = [
            Setup(problem, x, *how, tuple(available.tolist()), shares) for x in labelled.values()
        ]
        blocks = [_blocks(setup, lanes) for setup in setups]
    if truths.thetas is None and stopping is None:
        warn_of_unused_prior(problem, labelled.values())

    source = jax.tree.map(lambda x: x.reshape(lanes, *x.shape[2:]), truths.source)
    jobs = [
        Job(
            setup,
            jax.tree.map(lambda x, block=block: x[block], source),
            truths.pool,
            block % runs,
            seed,
            recorded,
            timing,
            max_loss,
        )
        for setup, policy_blocks in zip(setups, blocks, strict=True)
        for block in policy_blocks
    ]
    outcomes = iter(run_all(jobs, executor, progress))
    by_policy = [
        jax.tree.map(lambda *x: np.concatenate(x)[:lanes], *(next(outcomes) for _ in policy_blocks))
        for policy_blocks in blocks
    ]
    shape = (len(labelled), len(truths.labels), runs)
    outcome = jax.tree.map(lambda *x: np.stack(x).reshape(*shape, *x[0].shape[1:]), *by_policy)
    gaps, choices = TrueGaps(engine, truths, available, timing, batch), math.ceil(horizon / cohort)
    result = dataset(engine, outcome, truths, gaps, list(labelled), recorded, choices)
    result = result if recorded is rounds else result.sel(round=rounds)
    if timing is not None:
        result = result.assign_attrs(drift=timing.levels, delay=timing.delay)
    result.attrs.update(seed=seed, cohort=cohort, batch=batch)
    if stopping is not None:
        result = with_stops(result, outcome.stops, gaps, stopping)
    if max_loss is not None:
        result = with_safe_choices(result, outcome.safe, gaps).assign_attrs(max_loss=max_loss)
    return result if truths.is_list else result.squeeze("truth")


def _cohort(problem: Problem, given: int | None) -> int:
    size = problem.cohort if given is None else whole_number("cohort", given, 1, MAX_ROUNDS)
    if problem.rules and size != problem.cohort:
        raise InputError(
            f"cohort is {size}, but the problem's rules have cohorts of {problem.cohort}. "
            "Leave it out, or change the rules."
        )
    return size


def _labelled(problem: Problem, policies: Policies | None) -> dict[str, Policy]:
    """One policy, a list or a mapping of them, by label; or those that suit the problem."""
    if policies is None:
        baselines = ["ucb", "ucb-c", "ts", "ts-c"]
        if problem.utility_needs_theta:
            baselines = ["ts-theta", "ts-theta-c", "ucb-s"]
        policies = [default_policy(problem), *([] if problem.rules else baselines)]
    if isinstance(policies, Mapping):
        by_label = {str(label): resolve(policy) for label, policy in policies.items()}
    else:
        several = (
            policies
            if isinstance(policies, Iterable) and not isinstance(policies, str)
            else [policies]
        )
        resolved = [resolve(policy) for policy in several]
        by_label = {policy.name: policy for policy in resolved}
        if len(by_label) < len(resolved):
            raise InputError(
                'Two policies have one name. Label them: policies={"a": ..., "b": ...}.'
            )
    if not by_label:
        raise InputError('There are no policies. Give at least one, such as "ts-c".')
    return by_label


def _timing(
    drift: Sequence[float] | None, delay: int, batch: int, horizon: int, policies: Iterable[Policy]
) -> Timing | None:
    delay, count = whole_number("delay", delay, 0), math.ceil(horizon / batch)
    if drift is None and not delay:
        return None
    if count > MAX_TIMED_BATCHES:
        raise InputError(
            f"With drift or delay a run has at most {MAX_TIMED_BATCHES:,} batches, and these have "
            f"{count:,}. Set batch to the rounds of one period, such as a day."
        )
    if drift is not None and not (np.ndim(drift) == 1 and 0 < len(drift) <= count):
        raise InputError(
            f"drift must list a level for each of the {count:,} batches, or fewer to repeat."
        )
    for policy in (policy for policy in policies if policy.learns):
        raise InputError(
            f"{policy.name} learns from single rewards, and drift and delay are simulated on each "
            "batch's totals. Leave them out, or let the policy read the tally."
        )
    levels = [number("A level of drift", x, -np.inf) for x in ([0] if drift is None else drift)]
    return Timing(np.resize(levels, count), delay)


def _rounds(checkpoints: int | Sequence[int], horizon: int) -> np.ndarray:
    if isinstance(checkpoints, Iterable):
        return np.unique(
            [*(whole_number("A checkpoint", t, 1, horizon) for t in checkpoints), horizon]
        )
    count = min(whole_number("checkpoints", checkpoints, 1, 10**6), horizon)
    return np.arange(1, count + 1) * horizon // count


def _blocks(setup: Setup, lanes: int) -> np.ndarray:
    """The lanes (a run at a truth) cut into blocks of one size, padded with repeats.

    The cut depends on the study alone, never on the workers.
    """
    engine, policy, batch = engine_of(setup.problem), setup.policy, setup.batch
    if not setup.is_compiled:
        return np.arange(lanes)[:, None]
    numbers = sum(map(np.size, jax.tree.leaves(policy.init(engine)))) + 40 * engine.n_arms
    numbers += batch * (policy.learns or engine.problem.rules is not None)
    if engine.problem.rules:  # each run weighs a table of prior points
        numbers += 2_000 if len(engine.problem.symbols) == 1 else 20_000
    most = int(np.clip(200_000 // numbers, 8, 512))
    count = 2 * math.ceil(lanes / most / 2) if lanes > 8 else 1
    width = math.ceil(lanes / count / 8) * 8 if lanes > 64 else math.ceil(lanes / count)
    return np.resize(np.arange(lanes), (math.ceil(lanes / width), width))
