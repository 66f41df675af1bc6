"""Many users, each with a hidden θ of their own."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
import pandas as pd

from symbandit.data.log import read_log
from symbandit.data.names import Names
from symbandit.engine import keys
from symbandit.engine.backend import Array, in_float64
from symbandit.engine.tally import TallyArrays
from symbandit.errors import InputError
from symbandit.problem.problem import Problem
from symbandit.run.agent import Agent
from symbandit.run.workers import cores

_AT_ONCE = 128
MAX_CELLS = 100_000_000


@in_float64
def next_arms(
    problem: Problem,
    data: Any,
    by: str = "user",
    policy: Any = None,
    seed: int = 0,
    *,
    among: Any = None,
) -> pd.Series:
    """The next arm for every user in a log, each from their own rows alone.

    Args:
        problem: The problem, whose θ differs from user to user.
        data: A data frame or the path of a log, with a column of users. It is the only state.
        by: That column.
        policy: As for `Agent`.
        seed: With a user's name and number of rows, it fixes the choice.
        among: The arms that are available now.
    """
    agent = Agent(problem, policy, seed)
    log = read_log(data, user=by)
    records = problem.records(log)
    allowed = Names(problem.names).mask(problem.names if among is None else among)
    codes, users = pd.factorize(log["user"])
    if len(users) * len(problem.names) > MAX_CELLS:
        raise InputError(
            f"Users times arms pass the limit of {MAX_CELLS:,}. Split the log by user."
        )
    totals = records.totals(codes, len(users))
    rounds = (totals[0] + totals[3]).sum(1).astype(int).tolist()
    ids = np.array([_seed(agent.seed, *own) for own in zip(users, rounds, strict=True)], np.int64)
    if agent.policy.learns or not agent.policy.traceable:
        names = []
        for code, rows in log.groupby(codes):
            own = Agent(problem, agent.policy, int(ids[code]))
            own.observe(rows.dropna(subset=rows.columns.intersection(["reward", "sum"])))
            names.append(own.choose(among=among))
    else:
        arms = _compiled(agent, totals, ids, allowed) if len(users) else ids
        names = np.array(problem.names)[arms].tolist()
    return pd.Series(names, pd.Index(users, name=by), name="arm", dtype=str)


def _seed(seed: int, user: object, rounds: int) -> int:
    """A seed of its own for each choice of each user."""
    digest = hashlib.blake2b(f"{seed} {rounds} {user}".encode(), digest_size=8).digest()
    return int.from_bytes(digest) & keys.MAX_SEED


def _compiled(agent: Agent, totals: np.ndarray, ids: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    engine, policy = agent.engine, agent.policy
    state = policy.init(engine)

    def choose(tally: TallyArrays, seed: Array) -> Array:
        return policy.choose(engine, state, tally, allowed, keys.key(seed))[0]

    choose_all = jax.jit(jax.vmap(choose))

    @in_float64
    def block(users: np.ndarray) -> np.ndarray:
        return np.asarray(choose_all(TallyArrays(*totals[:, users]), ids[users]))

    first, *rest = np.resize(np.arange(len(ids)), (-(-len(ids) // _AT_ONCE), _AT_ONCE))
    with ThreadPoolExecutor(cores()) as pool:
        return np.concatenate([block(first), *pool.map(block, rest)])[: len(ids)]
