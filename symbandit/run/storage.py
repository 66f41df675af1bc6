"""The file that an agent is saved in."""

import hashlib
import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from symbandit._jax.backend import in_float64
from symbandit.data.arrays import TallyArrays
from symbandit.data.files import locked, read_text, replacing
from symbandit.decision.course import Course
from symbandit.errors import InputError
from symbandit.policies.catalogue import default_policy, resolve
from symbandit.policies.policy import Policy, State
from symbandit.policies.user_policy import PolicyLike, UserPolicy
from symbandit.problem.formula import about
from symbandit.problem.model_file import from_dict
from symbandit.problem.prior import OWN_OBJECT, SIGMA
from symbandit.problem.problem import Problem
from symbandit.run import encoding
from symbandit.run.history import History
from symbandit.run.migrations import FORMAT, migrated
from symbandit.run.review import Review
from symbandit.sets.engine import engine_of

KIND = "symbandit-agent"
_COLUMNS = ("count", "sum", "squares", "dof", "pending", "min_share")


class Saved(NamedTuple):
    """All that an agent is. `generator` is the random state of a policy that is not traceable."""

    problem: Problem
    policy: Policy
    seed: int
    tally: TallyArrays
    shares: tuple[float, ...]
    has_chosen: bool
    generator: Mapping[str, Any] | None
    state: State
    history: History
    review: Review
    course: Course | None


def write(path: str | os.PathLike[str], saved: Saved, expected: bytes | None) -> bytes:
    """Write the file in one step, unless it is not the `expected` version. Returns the new one."""
    shares = np.resize(saved.shares, len(saved.problem.names))
    rows = np.array([*saved.tally.columns, shares]).T.tolist()
    head = {
        "kind": KIND,
        "format": FORMAT,
        "problem": saved.problem.to_dict(),
        "policy": encoding.policy_to_json(saved.policy),
        "arms": saved.problem.by_name(dict(zip(_COLUMNS, row, strict=True)) for row in rows),
        "random": {
            "seed": saved.seed,
            "has_chosen": saved.has_chosen,
            "generator": saved.generator,
        },
    }
    state = encoding.state_to_json(saved.state)
    _restored(state, saved.problem, saved.policy)  # never write what could not be read
    # The history and the state are of little interest to a reader, so they take one line each.
    course = {} if saved.course is None else {"course": saved.course.to_json()}
    told = saved.history.to_json() | {"review": saved.review} | course
    history = json.dumps(told, allow_nan=False)
    text = json.dumps(head, indent=2, ensure_ascii=False, allow_nan=False).removesuffix("\n}")
    text = (
        f'{text},\n  "history": {history},\n  "state": {json.dumps(state, allow_nan=False)}\n}}\n'
    )
    with locked(path), replacing(path) as draft:
        if expected and os.path.exists(path) and _version(read_text(path)) != expected:
            raise InputError(
                f"{path} has changed since this agent loaded or saved it, and saving would lose "
                "those changes. Load it again and repeat your observations, or save elsewhere."
            )
        draft.write_text(text, encoding="utf-8", newline="")
    return _version(text)


def _version(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


@in_float64
def _restored(saved: Any, problem: Problem, policy: Policy) -> State:
    fresh = policy.init(engine_of(problem))
    try:
        state = encoding.state_from_json(saved, fresh)
    except (AttributeError, TypeError):
        raise InputError(
            f"The state does not have the fields that {policy.name}.init gives it."
        ) from None
    if policy.is_built_in and jax.tree.map(np.shape, state) != jax.tree.map(np.shape, fresh):
        raise InputError("The state does not belong to this problem and policy. Restore a backup.")
    return state


def read(
    path: str | os.PathLike[str], policy: PolicyLike | None, prior: Any
) -> tuple[Saved, bytes]:
    """The file's contents and version. `policy` and `prior` supply the user's own objects."""
    text = read_text(path)
    with about(f"{path}:"):
        try:
            file = json.loads(text)
            if not isinstance(file, dict) or file.get("kind") != KIND:
                raise InputError("this is not a saved agent. Name a file that Agent.save wrote.")
            if file["format"] > FORMAT:
                raise InputError(
                    f"format {file['format']} is from a newer symbandit. Upgrade to read it."
                )
            return _contents(migrated(file), policy, prior), _version(text)
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(
                f"the file is truncated or damaged, or is no saved agent ("
                f"{type(error).__name__}: {error}). "
                "Restore a backup, or start a new Agent and let it observe your log."
            ) from None


def _policy(saved: Any, given: PolicyLike | None, problem: Problem) -> Policy:
    """The saved policy, or the default if none was saved. A `given` one must agree with it."""
    if saved is None:
        return default_policy(problem)
    policy = encoding.policy_from_json(saved, given)
    if given is None or (isinstance(resolve(given), UserPolicy) and not policy.is_built_in):
        return policy
    if encoding.policy_to_json(resolve(given)) != saved:
        raise InputError(
            f"the agent was saved with {policy.name}. "
            "To change policy, let a new Agent observe its tally."
        )
    return policy


def _contents(file: Mapping[str, Any], policy: PolicyLike | None, prior: Any) -> Saved:
    object_keys = [key for key, text in file["problem"]["prior"].items() if text == OWN_OBJECT]
    object_keys += [SIGMA] * (file["problem"].get("sigma") == OWN_OBJECT)
    if isinstance(prior, Mapping):
        names = (k if isinstance(k, tuple) else str(k).split(",") for k in prior)
        keys = (", ".join(str(name).strip() for name in group) for group in names)
        priors = dict(zip(keys, prior.values(), strict=True))
        priors[SIGMA] = priors.get("sigma")
    else:
        priors = {} if prior is None else dict.fromkeys(object_keys[:1], prior)
    problem = from_dict(
        file["problem"], {key: priors[key] for key in object_keys if priors.get(key) is not None}
    )
    saved_policy = _policy(file["policy"], policy, problem)
    rows = np.array(
        [[file["arms"][name][key] for name in problem.names] for key in _COLUMNS], float
    )
    if not np.isfinite(rows).all() or (np.delete(rows, 1, axis=0) < 0).any():
        raise ValueError("a count or a sum is out of range")
    *tally_columns, min_shares = rows
    random, tally = file["random"], TallyArrays(*tally_columns)
    shares = tuple(min_shares[: len(problem.cells.arms)].tolist())
    if saved_policy.traceable != (random["generator"] is None):
        was = "not traceable" if saved_policy.traceable else "traceable"
        raise InputError(
            f"the agent was saved with a {saved_policy.name} that is {was}. Pass that one."
        )
    state = _restored(file["state"], problem, saved_policy)
    told = file["history"]
    history, course = History.from_json(problem, told), None
    if problem.rules and "course" in told:
        course = Course.from_json(problem, told["course"])
    elif problem.rules:  # format 2 had only the history, and the streak of the latest arm
        course = history.course(tally, np.array(told.get("streak", 0 * tally.counts)))
    return Saved(
        problem,
        saved_policy,
        random["seed"],
        tally,
        shares,
        random["has_chosen"],
        random["generator"],
        state,
        history,
        Review(*told["review"]),
        course,
    )
