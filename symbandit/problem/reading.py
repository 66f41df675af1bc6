"""Reads and checks the parameters, the priors and the listed means that a problem is given."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp

from symbandit.errors import InputError, listing, suggest
from symbandit.problem.domain import Domain, Values, check_assumptions, domain
from symbandit.problem.formula import about
from symbandit.problem.prior import distribution, prior_on
from symbandit.problem.spelling import KEYWORDS, spelled


def parameters(
    params: Mapping[Any, Any],
) -> tuple[list[sp.Symbol], tuple[sp.Symbol, ...], tuple[Domain, ...]]:
    """The symbols as they were given, the real symbols that stand for them, and their domains."""
    keys = [key if isinstance(key, sp.Symbol) else sp.Symbol(str(key)) for key in params]
    symbols = tuple(
        sp.Symbol(key.name if key.name.isidentifier() else spelled(key.name), real=True)
        for key in keys
    )
    spellings = [spelled(symbol.name) for symbol in symbols]
    domains = []
    for key, name, given in zip(keys, spellings, params.values(), strict=True):
        with about(f'parameter "{key}"'):
            if not name.isidentifier() or name in (*KEYWORDS, "mean"):
                raise InputError('needs another name: one word, and not "mean".')
            if spellings.count(name) > 1:
                raise InputError("is given twice. Remove one.")
            domains.append(domain(given))
            check_assumptions(key, domains[-1])
    return keys, symbols, tuple(domains)


def position(owner: str, key: object, symbols: Sequence[sp.Symbol]) -> int:
    """The number of the parameter that a key names, in any of its spellings."""
    spellings = [spelled(symbol.name) for symbol in symbols]
    name = spelled(str(key).strip())
    if name not in spellings:
        hint = suggest(key, symbols)
        raise InputError(f'{owner} names "{key}", which is not a parameter. {hint}')
    return spellings.index(name)


def priors(
    prior: Any, symbols: tuple[sp.Symbol, ...], domains: Sequence[Domain]
) -> dict[tuple[int, ...], Any]:
    """Each prior under the numbers of its parameters."""
    by_params: dict[tuple[int, ...], Any] = {}
    if prior is not None and not isinstance(prior, Mapping):
        prior = {symbols: prior}
    for key, given in (prior or {}).items():
        keys = key if isinstance(key, tuple) else str(key).split(",")
        indices = tuple(position("The prior", k, symbols) for k in keys)
        with about(f'the prior of "{listing(symbols[i] for i in indices)}"'):
            if any(i in other for other in by_params for i in indices):
                raise InputError("is given twice. Remove one.")
            one = domains[indices[0]] if len(indices) == 1 else None
            by_params[indices] = distribution(given) if one is None else prior_on(given, one)
    return by_params


def table(arms: Mapping[str, Any], domains: Sequence[Domain]) -> np.ndarray:
    """Lists of means as an array, with a row for each value of the one parameter."""
    rows = domains[0]
    if len(domains) > 1 or not isinstance(rows, Values):
        raise InputError("Lists of means need one parameter with a finite set of values.")
    for name, arm in arms.items():
        column = np.asarray(arm)
        is_numeric = column.dtype.kind in "iuf" and np.isfinite(column).all()
        if not is_numeric or column.shape != rows.floats.shape:
            raise InputError(f'arm "{name}" must list {len(rows.floats)} numbers, one a value.')
    return np.array([*arms.values()], dtype=float).T
