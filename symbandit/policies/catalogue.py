"""The short forms of the built-in policies."""

from typing import Any

from symbandit.errors import InputError, suggest
from symbandit.policies.competitive import Competitive
from symbandit.policies.kl_ucb import KLUCB
from symbandit.policies.policy import Own, Policy
from symbandit.policies.theta_thompson import ThetaThompson
from symbandit.policies.thompson import Thompson
from symbandit.policies.ucb import UCB
from symbandit.policies.ucb_s import UCBS
from symbandit.policies.uniform import Uniform

PLAIN: tuple[type[Policy], ...] = (UCB, KLUCB, Thompson, ThetaThompson, UCBS, Uniform)


def resolve(policy: Any) -> Policy:
    """The Policy of a short form or of any object with a `choose` method."""
    if isinstance(policy, str):
        return _from_name(policy.strip().lower().replace("_", "-"))
    if isinstance(policy, type):
        raise InputError(f"A policy is an object, not a class. Write {policy.__name__}().")
    if not callable(getattr(policy, "choose", None)):
        raise InputError(
            f'{policy!r} is not a policy. Give a name like "ts-c", or an object with a choose method.'
        )
    return policy if type(policy).__module__.startswith("symbandit.") else Own(policy)


def _from_name(name: str) -> Policy:
    plain = {kind.short: kind for kind in PLAIN}
    if name in plain:
        return plain[name]()
    if name.removesuffix("-c") in plain:
        return Competitive(plain[name.removesuffix("-c")]())
    known = [*plain, *(f"{short}-c" for short in plain)]
    raise InputError(f'"{name}" is not a policy. {suggest(name, known)}')
