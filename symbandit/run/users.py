"""Many users, each with a hidden θ of their own."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd

from symbandit._jax import keys
from symbandit._jax.backend import Array, in_float64
from symbandit._jax.programs import jit
from symbandit._jax.threads import started
from symbandit.data.arrays import TallyArrays
from symbandit.data.log import Log, read_log
from symbandit.data.names import Among
from symbandit.data.statistics import Statistics
from symbandit.errors import InputError
from symbandit.inference.drift import LEAST_REWARDS
from symbandit.inference.timeline import FEW, Timeline, closed
from symbandit.policies.policy import State
from symbandit.policies.shares import read_shares
from symbandit.policies.step import Step
from symbandit.policies.user_policy import PolicyLike
from symbandit.problem.between_steps import covering
from symbandit.problem.problem import Problem, checked
from symbandit.progress import working
from symbandit.run.agent import Agent
from symbandit.run.planner import planner

_AT_ONCE = 128
MAX_CELLS = 100_000_000


@in_float64
@working("Choosing")
def next_arms(
    problem: Problem,
    data: Log,
    by: str = "user",
    policy: PolicyLike | None = None,
    seed: int = 0,
    *,
    among: Among = None,
    min_share: Mapping[Any, float] | None = None,
) -> pd.Series:
    """The next arm for every user in a log, each from their own rows alone.

    Args:
        problem: The problem, whose θ differs from user to user.
        data: A data frame or the path of a log, with a column of users. It is the only state.
        by: The name of that column.
        policy: A policy or its short form. The default is that of `Agent`.
        seed: With a user's name and number of rows, it fixes the choice.
        among: The arms that are available now.
        min_share: Arms mapped to the least chance with which each user gets them.

    Returns:
        A series of arms, indexed by user. It is blank where the problem's rules allow no arm.

    Examples:
        >>> log = pd.DataFrame({"user": ["ann"], "arm": "arm2", "count": 9000, "sum": 31_500})
        >>> sb.next_arms(sb.load("three-arm"), log, policy="ts-c").to_dict()
        {'ann': 'arm2'}
    """
    log = read_log(data, user=by, settings=checked(problem).cells.columns)
    problem = covering(problem, log["arm"].unique(), log.attrs.get("decimal"))
    agent = Agent(problem, policy, seed)
    if problem.cells.segments:
        raise InputError(
            "Each user has a θ of their own, so segments share nothing. Leave them out."
        )
    rows, available = problem.statistics(log), problem.cells.available(among)
    codes, users = pd.factorize(log["user"])
    if len(users) * len(problem.names) > MAX_CELLS:
        raise InputError(
            f"Users times arms pass the limit of {MAX_CELLS:,}. Split the log by user."
        )
    rounds = np.bincount(codes, rows.counts, len(users)).astype(int).tolist()
    seeds = np.array([_seed(agent.seed, *x) for x in zip(users, rounds, strict=True)], np.int64)
    if problem.rules or agent.policy.learns or not agent.policy.traceable:
        names: list[str | None] = []
        assert rows.log is not None  # each user's rows are to be as old as the whole log says
        rows.log.attrs = {"source": "The data"} | rows.attrs | {"now": rows.now}
        for seed, of_user in zip(
            seeds.tolist(), _by_user(rows, codes, range(len(users))), strict=True
        ):
            user = Agent(problem, agent.policy, seed, min_share=min_share)
            user.observe(of_user)
            names.append(user.choose(among=among) if user.may_choose(among) else None)
    else:
        shares = read_shares(min_share, problem.cells.finder)
        step = planner(agent.engine, agent.policy, shares, 1).step
        tallies = _tallies(problem, rows, codes, len(users))
        arms = _compiled(step, tallies, seeds, available) if len(users) else seeds
        names = np.array(problem.names)[arms].tolist()
    return pd.Series(names, pd.Index(users, name=by), name="arm", dtype=str)


def _by_user(rows: Statistics, codes: np.ndarray, wanted: Iterable[int]) -> Iterator[Statistics]:
    """The rows of each of some users, in an order of their own."""
    order, starts = np.argsort(codes, kind="stable"), np.r_[0, np.bincount(codes).cumsum()]
    for code in wanted:
        yield rows.at(order[starts[code] : starts[code + 1]]).after(-np.inf, 0)


def _tallies(problem: Problem, rows: Statistics, codes: np.ndarray, count: int) -> TallyArrays:
    """By user and arm, what an agent that had observed that user's rows would choose from."""
    now, rows = rows.now, rows.bare
    is_young, older = rows.is_young(problem.window, now), closed(problem, rows)
    tallies = older.with_pending(is_young).by_group(codes, count)
    blanks = np.bincount(codes, older.counts * (older.is_blank & ~is_young), count)
    # With fewer rows than these, nothing is held back and no drift can show.
    reviewed = np.flatnonzero((blanks > FEW) | (tallies.counts.sum(1) >= LEAST_REWARDS)).tolist()
    columns = tallies.columns
    for code, of_user in zip(reviewed, _by_user(rows, codes, reviewed), strict=True):
        columns[:, code] = Timeline.of(problem, of_user, now).usable.tally.columns
    return TallyArrays(*columns)


def _seed(seed: int, user: object, rounds: int) -> int:
    """A seed of its own for each choice of each user."""
    digest = hashlib.blake2b(f"{seed} {rounds} {user}".encode(), digest_size=8).digest()
    return int.from_bytes(digest) & keys.MAX_SEED


def _compiled(
    step: Step, tallies: TallyArrays, seeds: np.ndarray, available: np.ndarray
) -> np.ndarray:
    """Each user's next arm, from blocks of users that are spread over the cores."""
    fixed = step, tuple(available.tolist()), step.policy.init(step.view)

    @in_float64
    def block(users: np.ndarray) -> np.ndarray:
        arms = np.asarray(_choose(*fixed, jax.tree.map(lambda x: x[users], tallies), seeds[users]))
        task.advance(1)
        return arms

    blocks = np.resize(np.arange(len(seeds)), (-(-len(seeds) // _AT_ONCE), _AT_ONCE))
    with (
        working("Choosing", len(blocks)) as task,
        started(partial(block, users) for users in blocks) as futures,
    ):
        return np.concatenate([future.result() for future in futures])[: len(seeds)]


@jit("soon", 2)
def _choose(
    step: Step, available: tuple[bool, ...], state: State, tallies: TallyArrays, seeds: Array
) -> Array:
    def one(tally: TallyArrays, seed: Array) -> Array:
        t = tally.pulls.sum().astype(int)
        choice, _ = step.choose(state, tally, np.array(available), keys.Streams.of(seed), t)
        return choice.arm

    return jax.vmap(one)(tallies, seeds)
