"""Carries an agent's data over from a problem to its revision."""

import numpy as np

from symbandit.data.arrays import TallyArrays
from symbandit.errors import InputError
from symbandit.policies.competitive import Competitive
from symbandit.policies.policy import Policy, State
from symbandit.problem.problem import Problem


def renumbered(old: Problem, new: Problem, tally: TallyArrays) -> np.ndarray:
    """Each old arm's number in the new problem; -1 if it has no data."""
    numbers, before, after = np.full(len(old.names), -1), old.cells, new.cells
    for k in np.flatnonzero(tally.pulls).tolist():
        segment = before.segments[k // len(before.arms)] if before.segments else None
        try:
            numbers[k] = after.index(before.arm(k), segment)
        except InputError as error:
            raise InputError(
                f'There are data of "{old.names[k]}", and the new problem has no place for them: '
                f"{error} To end an arm, keep it and list it as retired."
            ) from None
    if len({*numbers[numbers >= 0]}) < (numbers >= 0).sum():
        raise InputError("Two arms with data match one arm of the new problem. Keep their names.")
    if new.noise.family.impossible(tally.counts, tally.sums).any():  # type: ignore[union-attr]
        raise InputError(f"The new family cannot give the rewards so far. {new.noise.family.rule}")
    return numbers


def carried(policy: Policy, old: State, fresh: State, is_same: bool) -> State:
    """The state after a revision: fresh, unless it is a user's policy's and the arms stay."""
    if policy.is_built_in or not is_same:
        return fresh
    if isinstance(policy, Competitive):
        return fresh._replace(inner=carried(policy.wrapped, old.inner, fresh.inner, is_same))
    return old
