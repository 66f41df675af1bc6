"""Derived quantities: formulas in the parameters, such as an ED90, that are reported with them."""

from collections.abc import Mapping, Sequence
from typing import Any

import sympy as sp

from symbandit.errors import InputError
from symbandit.problem.formula import about, formula
from symbandit.problem.spelling import KEYWORDS, spelled

MAX_DERIVED = 200
_OF_THE_DRAWS = (
    *("mean", "sigma", "utility", "formula", "misfit", "reward", "model"),
    *("chain", "draw", "arm", "row", "seed", "marginal", "scatter"),
)


def quantities(given: Any, symbols: Sequence[sp.Symbol]) -> dict[str, sp.Expr]:
    """Each quantity as a formula in the parameters alone. One may use those listed before it."""
    if not isinstance(given, Mapping | None) or len(given or ()) > MAX_DERIVED:
        raise InputError(
            f'derived must map up to {MAX_DERIVED} names to formulas: {{"ed90": "9*ed50"}}.'
        )
    known: dict[str, sp.Expr] = {symbol.name: symbol for symbol in symbols}
    derived = {}
    for key, text in (given or {}).items():
        name = str(key).strip()
        with about(f'the derived quantity "{name}"'):
            if not name.isidentifier() or name in KEYWORDS:
                raise InputError("needs another name: one word, such as ed90.")
            if name in _OF_THE_DRAWS or spelled(name) in map(spelled, known):
                raise InputError("has a name that is taken. Rename it.")
            derived[name] = known[name] = formula(text, known)
            if not derived[name].free_symbols:
                raise InputError("names no parameter, so it is the same in every draw. Remove it.")
    return derived
