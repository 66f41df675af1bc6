"""The short forms of the built-in policies."""

import warnings
from collections.abc import Iterable
from typing import cast

from symbandit.errors import NO_GUARD, InputError, suggest
from symbandit.policies.competitive import Competitive
from symbandit.policies.design import Design
from symbandit.policies.identify import Identify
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
from symbandit.problem.problem import Problem

PLAIN: tuple[type[Policy], ...] = (
    UCB,
    KLUCB,
    Thompson,
    ThetaThompson,
    RobustThompson,
    UCBS,
    Uniform,
    OSSB,
    Identify,
    Design,
    ContinualReassessment,
)


def default_policy(problem: Problem) -> Policy:
    """The policy that serves where the user names none."""
    is_escalation = problem.rules is not None and problem.rules.goes_by_cohort
    return ContinualReassessment() if is_escalation else RobustThompson()


def resolve(policy: PolicyLike) -> Policy:
    """The Policy of a short form or of any object with a `choose` method."""
    if isinstance(policy, str):
        kind, colon, target = policy.partition(":")
        if colon and kind.strip().lower() == Design.short:
            return Design(target)
        return _from_name(policy.strip().lower().replace("_", "-"))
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


def _from_name(name: str) -> Policy:
    plain = {policy.name: policy for policy in (*(kind() for kind in PLAIN), Identify(False))}
    known = {**plain, **{f"{short}-c": Competitive(policy) for short, policy in plain.items()}}
    if name.partition("-")[0] == "guarded":
        raise InputError(NO_GUARD)
    if name not in known:
        raise InputError(f'"{name}" is not a policy. {suggest(name, known)}')
    return known[name]


def warn_of_unused_prior(problem: Problem, policies: Iterable[Policy]) -> None:
    """Tell a user whose stated prior will have no effect."""
    if problem.priors and not problem.rules and not any(policy.uses_prior for policy in policies):
        warnings.warn(
            'The prior has no effect on these policies. "ts-robust", "ts-theta", "crm" '
            "and Likelihood sets use it.",
            stacklevel=4,
        )
