"""Policies and their states as plain JSON values, and back. Nothing is pickled."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from symbandit._jax.cache import Cache
from symbandit.errors import InputError
from symbandit.policies.catalogue import resolve
from symbandit.policies.competitive import Competitive
from symbandit.policies.short_forms import PLAIN
from symbandit.policies.user_policy import PolicyLike, UserPolicy
from symbandit.sets.bands import Bands
from symbandit.sets.likelihood import Likelihood

FRESH = {"fresh": True}
"""Stands for the state that a policy starts with."""

_KINDS: dict[str, Any] = {kind.__name__: kind for kind in (*PLAIN, Competitive, Bands, Likelihood)}


def policy_to_json(policy: Any) -> Any:
    """Write a built-in policy as its class and settings, and a user's own as its name alone."""
    if isinstance(policy, UserPolicy):
        return {"own": policy.name}
    if type(policy) in _KINDS.values():
        fields = {
            f.name: policy_to_json(getattr(policy, f.name)) for f in dataclasses.fields(policy)
        }
        return {"kind": type(policy).__name__} | fields
    if policy is None or isinstance(policy, bool | int | str):
        return policy
    if not hasattr(policy, "__float__"):
        raise InputError(
            f"A {type(policy).__name__} cannot be saved. Wrap it in a policy of your own."
        )
    return float(policy)


def policy_from_json(saved: Any, given: PolicyLike | None) -> Any:
    """Rebuild a saved policy. `given` supplies a user's own object, bare or in its wrappers."""
    if not isinstance(saved, Mapping):
        return saved
    if "own" not in saved:
        settings = {
            key: policy_from_json(value, given) for key, value in saved.items() if key != "kind"
        }
        return _KINDS[saved["kind"]](**settings)
    if given is None:
        raise InputError(
            f"the policy {saved['own']} is an object of your own. Pass it again as policy=."
        )
    unwrapped = resolve(given)
    while isinstance(unwrapped, Competitive):
        unwrapped = unwrapped.wrapped
    if unwrapped.name != saved["own"]:
        raise InputError(
            f"the agent was saved with the policy {saved['own']}, not {unwrapped.name}."
        )
    return unwrapped


def _fields(value: Any) -> dict[str, Any] | None:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value._asdict() if hasattr(value, "_asdict") else None


def state_to_json(value: Any) -> Any:
    """Write a state of numbers, text, arrays, lists, tuples, dicts, named tuples or dataclasses."""
    if isinstance(value, Cache):
        return {"as_of": value.saved()}
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        if isinstance(value.dtype, np.dtype) and value.dtype.kind in "biuf":
            flat = [x if math.isfinite(x) else str(x) for x in np.ravel(value).tolist()]
            return {"array": flat, "dtype": value.dtype.name, "shape": list(value.shape)}
    elif isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    elif value is None or isinstance(value, bool | int | float | str):
        return value
    elif (fields := _fields(value)) is not None:
        return {"fields": {name: state_to_json(item) for name, item in fields.items()}}
    elif type(value) in (list, tuple, dict):
        items = value.items() if isinstance(value, dict) else value
        return {type(value).__name__: [*map(state_to_json, items)]}
    raise InputError(
        f"The policy's state holds a {type(value).__name__}, which cannot be saved. "
        "Use numbers, arrays, lists, dicts, named tuples or dataclasses."
    )


def state_from_json(saved: Any, like: Any) -> Any:
    """Rebuild a state. `like`, a fresh one, supplies its named tuples' and dataclasses' types."""
    if saved == FRESH:
        return like
    if isinstance(like, Cache):
        return like.restored(saved and saved["as_of"])
    match saved:
        case {"as_of": _}:
            return None
        case {"array": flat, "dtype": dtype, "shape": shape}:
            return np.array(flat, dtype).reshape(shape)[()]
        case {"float": text}:
            return float(text)
        case {"fields": fields}:
            return type(like)(
                **{
                    name: state_from_json(item, getattr(like, name))
                    for name, item in fields.items()
                }
            )
        case {"dict": items}:
            pairs = [(state_from_json(pair["tuple"][0], None), pair["tuple"][1]) for pair in items]
            return {key: state_from_json(item, (like or {}).get(key)) for key, item in pairs}
        case {"list": items} | {"tuple": items}:
            likes = list(like) if isinstance(like, list | tuple) and like else [None]
            restored = [
                state_from_json(item, likes[min(i, len(likes) - 1)]) for i, item in enumerate(items)
            ]
            return restored if "list" in saved else tuple(restored)
    return saved
