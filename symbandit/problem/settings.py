"""Each arm's mean and utility as formulas, with the arm's settings put in."""

from collections.abc import Mapping, Sequence
from typing import Any

import sympy as sp

from symbandit.errors import InputError
from symbandit.problem.arms import Shared
from symbandit.problem.domain import Domain
from symbandit.problem.formula import MEAN, about, exact_number, formula
from symbandit.problem.placebo import Placebo
from symbandit.problem.spelling import spelled

LISTED = object()
"""Stands for an arm whose means are listed in a table."""


def formulas(
    arms: Mapping[str, Any],
    utilities: Sequence[Any],
    symbols: Sequence[sp.Symbol],
    domains: Sequence[Domain],
) -> tuple[tuple[sp.Expr, ...], list[sp.Expr]]:
    """Each arm's mean and each arm's utility. A setting of 0 may need a limit."""
    settings = [_settings(name, arm, symbols) for name, arm in arms.items()]
    sides: dict[str, set[int]] = {}
    for arm_settings in settings:
        for setting, value in arm_settings.items():
            if value != 0:
                sides.setdefault(setting, set()).add(1 if value > 0 else -1)

    means, utility_formulas = [], []
    for (name, arm), arm_settings, utility in zip(arms.items(), settings, utilities, strict=True):
        zeros = {s: sp.Dummy(s, real=True) for s, value in arm_settings.items() if value == 0}
        known = {symbol.name: symbol for symbol in symbols} | arm_settings | zeros
        known |= arm.aliases if isinstance(arm, Shared) else {}
        approach = {x: sorted(sides.get(setting, {1})) for setting, x in zeros.items()}
        placebo = Placebo(approach, symbols, domains)
        with about(f'arm "{name}"'):
            mean = arm.mean if isinstance(arm, Shared) else arm
            means.append(MEAN if arm is LISTED else placebo.mean(formula(mean, known)))
        with about(f'the utility of arm "{name}"'):
            utility_formulas.append(placebo.utility(formula(utility, known | {"mean": MEAN})))
    return tuple(means), utility_formulas


def _settings(name: str, arm: Any, symbols: Sequence[sp.Symbol]) -> dict[str, sp.Expr]:
    numbers: dict[str, sp.Expr] = {}
    for setting, value in arm.settings.items() if isinstance(arm, Shared) else ():
        with about(f'the setting "{setting}" of arm "{name}"'):
            if spelled(setting) in (spelled(str(other)) for other in (*symbols, *numbers)):
                raise InputError("has the name of a parameter. Rename one of them.")
            numbers[setting] = exact_number(value)
    return numbers
