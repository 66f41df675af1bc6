"""A prior as the user states it: a name with arguments, weights, or an object of their own."""

import ast
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from symbandit.errors import InputError
from symbandit.problem.domain import Domain, Values

OWN_OBJECT = "(own object)"
"""What a model's keys hold for a prior that has no name and arguments."""

SIGMA = "(sigma)"
"""The key of σ's prior among those that are such objects."""


@dataclass(frozen=True)
class Named:
    """A NumPyro distribution by name, such as Normal(2, 1)."""

    name: str
    args: tuple[Any, ...]
    keywords: tuple[tuple[str, Any], ...] = ()

    def __str__(self) -> str:
        shown = [*map(repr, self.args), *(f"{key}={value!r}" for key, value in self.keywords)]
        return f"{self.name}({', '.join(shown)})"


_ARGUMENTS = {
    **dict.fromkeys(("Normal", "Cauchy", "Laplace", "Logistic", "LogNormal"), ("loc", "scale")),
    **dict.fromkeys(("HalfNormal", "HalfCauchy"), ("scale",)),
    **dict.fromkeys(("Exponential", "Poisson"), ("rate",)),
    **dict.fromkeys(("Uniform", "LogUniform"), ("low", "high")),
    "Beta": ("concentration1", "concentration0"),
    "Gamma": ("concentration", "rate"),
    "StudentT": ("df", "loc", "scale"),
}
"""NumPyro objects that a name and these attributes rebuild, so that they can be saved."""


def distribution(given: Any) -> Any:
    """A `Named` for text and for the common NumPyro objects; any other distribution as it is."""
    if isinstance(given, Named):
        return given
    if isinstance(given, str):
        return _parse(given)
    if not (hasattr(given, "log_prob") and hasattr(given, "sample")) or isinstance(given, type):
        raise InputError(
            f'must be a NumPyro distribution or text like "Normal(0, 1)", not {given!r}.'
        )
    name = type(given).__name__
    is_common = type(given).__module__.startswith("numpyro.") and name in _ARGUMENTS
    if is_common and given.batch_shape == ():
        return Named(name, tuple(float(getattr(given, key)) for key in _ARGUMENTS[name]))
    return given


def stated_prior(prior: Any) -> str | list[float]:
    """A prior as a model file has it."""
    if isinstance(prior, tuple):
        return list(prior)
    return str(prior) if isinstance(prior, Named) else OWN_OBJECT


def _parse(text: str) -> Named:
    try:
        match ast.parse(text[:100_000].strip().replace("−", "-"), mode="eval").body:
            case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("dist"), name), args, keywords):
                named = tuple((str(k.arg), ast.literal_eval(k.value)) for k in keywords)
                prior = Named(name, tuple(map(ast.literal_eval, args)), named)
                for value in (*prior.args, *dict(named).values()):
                    np.asarray(value, dtype=float)
                return prior
    except (SyntaxError, ValueError, TypeError, OverflowError, RecursionError, MemoryError):
        pass
    raise InputError(f'is "{text[:80]}". Write a distribution with numbers, like "Normal(0, 1)".')


def prior_on(given: Any, domain: Domain) -> Any:
    """One parameter's prior: a distribution, or a tuple of weights in the domain's order."""
    given = dict(given.items()) if hasattr(given, "items") else given
    if isinstance(given, str) or not isinstance(given, Mapping | Sequence | np.ndarray):
        return distribution(given)
    if not isinstance(domain, Values):
        raise InputError("has weights, which need a finite set of values. Give a distribution.")
    if isinstance(given, Mapping):
        by_position = {domain.position(value): weight for value, weight in given.items()}
        given = [by_position.get(i, 0) for i in range(len(domain.numbers))]
    try:
        weights = tuple(map(float, given))
    except (TypeError, ValueError):
        weights = (math.nan,) * len(domain.numbers)
    if len(weights) != len(domain.numbers):
        raise InputError(f"has {len(weights)} weights for {len(domain.numbers)} values.")
    if not (all(0 <= w < math.inf for w in weights) and sum(weights) > 0):
        raise InputError("needs weights that are numbers, not negative and not all zero.")
    return weights
