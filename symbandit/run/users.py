"""Many users, each with a hidden θ of their own."""

import hashlib
from collections.abc import Mapping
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
from symbandit.data.tally import Tally
from symbandit.errors import InputError
from symbandit.inference.logs import now_of, windowed
from symbandit.policies.policy import State
from symbandit.policies.shares import read_shares
from symbandit.policies.step import Step
from symbandit.policies.user_policy import PolicyLike
from symbandit.problem.problem import Problem
from symbandit.progress import working
from symbandit.run.agent import Agent
from symbandit.run.planner import Planner, planner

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
    agent = Agent(problem, policy, seed)
    log = read_log(data, user=by)
    if problem.roster.segments:
        raise InputError(
            "Each user has a θ of their own, so segments share nothing. Leave them out."
        )
    records, available = windowed(problem, problem.records(log)), problem.roster.available(among)
    step = Step(agent.engine, agent.policy, read_shares(min_share, problem.roster.finder), 1)
    codes, users = pd.factorize(log["user"])
    if len(users) * len(problem.names) > MAX_CELLS:
        raise InputError(
            f"Users times arms pass the limit of {MAX_CELLS:,}. Split the log by user."
        )
    tallies = records.by_group(codes, len(users))
    rounds = tallies.pulls.sum(1).astype(int).tolist()
    ids = np.array([_seed(agent.seed, *own) for own in zip(users, rounds, strict=True)], np.int64)
    names: list[str | None] = []
    if problem.rules:  # they need each user's rows as they are, young ones too
        log.attrs |= {"source": log.attrs.get("source", "The data")}
        log.attrs |= {} if records.times is None else {"now": now_of(records)}
        for code, rows in log.groupby(codes):
            own = Agent(problem, agent.policy, int(ids[code]), min_share=min_share)
            own.observe(rows)
            names.append(own.choose(among=among) if own.may_choose(among) else None)
    elif agent.policy.learns or not agent.policy.traceable:
        results = log.filter(["arm", "reward", "count", "sum", "sd"])
        results["reward" if records.has_rows else "sum"] = records.sums
        results.attrs = {key: x for key, x in log.attrs.items() if key == "decimal"}
        for code, rows in results.groupby(codes):
            own = Agent(problem, agent.policy, int(ids[code]), min_share=min_share)
            own.observe(rows.dropna(subset=rows.columns.intersection(["reward", "sum"])))
            own.observe(Tally(pending=problem.by_name(tallies.waiting[code])))
            names.append(own.choose(among=among))
    else:
        arms = _compiled(step, tallies, ids, available) if len(users) else ids
        names = np.array(problem.names)[arms].tolist()
    return pd.Series(names, pd.Index(users, name=by), name="arm", dtype=str)


def _seed(seed: int, user: object, rounds: int) -> int:
    """A seed of its own for each choice of each user."""
    digest = hashlib.blake2b(f"{seed} {rounds} {user}".encode(), digest_size=8).digest()
    return int.from_bytes(digest) & keys.MAX_SEED


def _compiled(
    step: Step, tallies: TallyArrays, ids: np.ndarray, available: np.ndarray
) -> np.ndarray:
    fixed = planner(step), tuple(available.tolist()), step.policy.init(step.engine)

    @in_float64
    def block(users: np.ndarray) -> np.ndarray:
        found = np.asarray(_choose(*fixed, jax.tree.map(lambda x: x[users], tallies), ids[users]))
        task.advance(1)
        return found

    blocks = np.resize(np.arange(len(ids)), (-(-len(ids) // _AT_ONCE), _AT_ONCE))
    with (
        working("Choosing", len(blocks)) as task,
        started(partial(block, users) for users in blocks) as futures,
    ):
        return np.concatenate([future.result() for future in futures])[: len(ids)]


@jit("soon", 2)
def _choose(
    owner: Planner, available: tuple[bool, ...], state: State, tallies: TallyArrays, seeds: Array
) -> Array:
    def one(tally: TallyArrays, seed: Array) -> Array:
        t = tally.pulls.sum().astype(int)
        return owner.step.choose(state, tally, np.array(available), keys.Streams.of(seed), t)[0].arm

    return jax.vmap(one)(tallies, seeds)
