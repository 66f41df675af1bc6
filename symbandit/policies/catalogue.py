"""The policy that serves a user: the one that they name, or the default."""

import warnings
from collections.abc import Iterable

from symbandit.policies.competitive import Competitive
from symbandit.policies.information_directed import InformationDirected
from symbandit.policies.policy import Policy
from symbandit.policies.posterior_thompson import RobustThompson
from symbandit.policies.reassessment import ContinualReassessment
from symbandit.policies.short_forms import as_policy
from symbandit.policies.user_policy import PolicyLike
from symbandit.problem.problem import Problem


def default_policy(problem: Problem) -> Policy:
    """The policy that serves where the user names none."""
    if problem.rules is None:
        return InformationDirected()
    return ContinualReassessment() if problem.rules.goes_by_cohort else RobustThompson()


def resolve(policy: PolicyLike) -> Policy:
    """The Policy of a short form or of any object with a `choose` method."""
    return as_policy(policy, Competitive)


def warn_of_unused_prior(problem: Problem, policies: Iterable[Policy]) -> None:
    """Tell a user whose stated prior will have no effect."""
    if problem.priors and not problem.rules and not any(policy.uses_prior for policy in policies):
        warnings.warn(
            'The prior has no effect on these policies. "ids", "ts-robust", "ts-theta", "crm" '
            "and Likelihood sets use it.",
            stacklevel=4,
        )
