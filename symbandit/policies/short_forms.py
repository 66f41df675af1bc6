"""The short forms of the built-in policies."""

from collections.abc import Callable
from typing import cast

from symbandit.errors import NO_GUARD, InputError, suggest
from symbandit.policies.design import Design
from symbandit.policies.identify import Identify
from symbandit.policies.information_directed import InformationDirected
from symbandit.policies.kl_ucb import KLUCB
from symbandit.policies.ossb import OSSB
from symbandit.policies.policy import Policy
from symbandit.policies.posterior_thompson import RobustThompson, ThetaThompson
from symbandit.policies.reassessment import ContinualReassessment
from symbandit.policies.thompson import Thompson
from symbandit.policies.ucb import UCB
from symbandit.policies.ucb_s import UCBS
from symbandit.policies.uniform import Uniform
from symbandit.policies.user_policy import PolicyLike, UserPolicy

PLAIN: tuple[type[Policy], ...] = (
    UCB,
    KLUCB,
    Thompson,
    ThetaThompson,
    RobustThompson,
    InformationDirected,
    UCBS,
    Uniform,
    OSSB,
    Identify,
    Design,
    ContinualReassessment,
)


def as_policy(policy: PolicyLike, narrowed: Callable[[Policy], Policy]) -> Policy:
    """The Policy of a short form or of any object with a `choose` method.

    `narrowed` makes the policy that a name with "-c" stands for.
    """
    if isinstance(policy, str):
        kind, colon, target = policy.partition(":")
        if colon and kind.strip().lower() == Design.short:
            return Design(target)
        return _from_name(policy.strip().lower().replace("_", "-"), narrowed)
    if isinstance(policy, type):
        raise InputError(f"A policy is an object, not a class. Write {policy.__name__}().")
    if not callable(getattr(policy, "choose", None)):
        raise InputError(
            f'{policy!r} is not a policy. Give a name like "ts-c", or an object with choose().'
        )
    return (
        cast(Policy, policy)
        if type(policy).__module__.startswith("symbandit.")
        else UserPolicy(policy)
    )


def _from_name(name: str, narrowed: Callable[[Policy], Policy]) -> Policy:
    free = Identify(formulas=False), InformationDirected(formulas=False)
    plain = {policy.name: policy for policy in (*(kind() for kind in PLAIN), *free)}
    known = {**plain, **{f"{short}-c": narrowed(policy) for short, policy in plain.items()}}
    if name.partition("-")[0] == "guarded":
        raise InputError(NO_GUARD)
    if name not in known:
        raise InputError(f'"{name}" is not a policy. {suggest(name, known)}')
    return known[name]
