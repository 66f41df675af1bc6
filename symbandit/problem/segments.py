"""Segments: the same arms for several groups, whose formulas share some parameters."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from symbandit.data.cells import Cells
from symbandit.data.names import loose
from symbandit.errors import InputError, suggest
from symbandit.problem.arms import MAX_ARMS, Shared, label, per_arm
from symbandit.problem.formula import MEAN
from symbandit.problem.spelling import spelled


@dataclass(frozen=True)
class By:
    """A parameter with a value of its own for each value of a column of the segments."""

    column: str
    domain: Any


def by(column: str, domain: Any) -> By:
    """A parameter that differs between segments. For the country US, `a` becomes `a_US`.

    Args:
        column: A key of the problem's `segments`. Segments that agree on it share one parameter.
        domain: The parameter's range or values, as in `params` of `Problem`.

    Returns:
        An entry of `params`.

    Examples:
        >>> params = {"a": sb.by("country", (0, 9)), "b": (0, 1)}
        >>> segments = {"country": ["US", "DE"]}
        >>> problem = sb.Problem(sb.each("a - b*price", price=[6]), params, segments=segments)
        >>> problem.arms
        {'6 (US)': a_US - 6*b, '6 (DE)': a_DE - 6*b}
    """
    return By(str(column), domain)


class Statement(NamedTuple):
    """The arguments of a problem that differ by arm or by parameter."""

    arms: Mapping[str, Any]
    params: Mapping[Any, Any]
    sigma: Any
    prior: Any
    utility: Any


def paired(stated: Statement, segments: Any) -> tuple[Statement, Cells]:
    """The larger problem that has an arm for each arm and segment."""
    if segments is None:
        for key in (key for key, given in stated.params.items() if isinstance(given, By)):
            raise InputError(f'parameter "{key}" differs by segment, but there are no segments.')
        return stated, Cells(tuple(stated.arms))
    columns = _columns(segments)
    settings = {key: values for key, values in columns.items() if not _is_text(values)}
    naming = [values for key, values in columns.items() if key not in settings]
    names = tuple(
        ", ".join(map(label, row)) for row in zip(*naming or settings.values(), strict=True)
    )
    if len(set(map(loose, names))) < len(names):
        raise InputError("Two segments have one name. Add a column of text that tells them apart.")
    cells = Cells(tuple(stated.arms), names)
    if len(cells.arms) * len(names) > MAX_ARMS:
        raise InputError(f"Arms times segments pass the limit of {MAX_ARMS:,}.")
    copies = _copies(stated.params, columns)
    params = {
        name: given.domain if isinstance(given, By) else given
        for key, given in stated.params.items()
        for name in copies.get(spelled(str(key)), [key])
    }
    arms = []
    for i in range(len(names)):
        aliases = {key: sp.Symbol(by_segment[i], real=True) for key, by_segment in copies.items()}
        segment_settings = {key: values[i] for key, values in settings.items()}
        arms += [_in_segment(arm, segment_settings, aliases) for arm in stated.arms.values()]

    def repeated(what: str, given: Any, default: Any = None) -> Any:
        is_by_arm = isinstance(given, Mapping | list | tuple) or np.ndim(given) == 1
        return per_arm(what, given, cells.arms, default) * len(names) if is_by_arm else given

    prior = stated.prior
    if isinstance(prior, Mapping):
        shared = {name: x for key, x in prior.items() for name in copies.get(spelled(str(key)), ())}
        prior = shared | {key: x for key, x in prior.items() if spelled(str(key)) not in copies}
    sigma, utility = repeated("sigma", stated.sigma), repeated("utility", stated.utility, MEAN)
    pairs = dict(zip(cells.names, arms, strict=True))
    return Statement(pairs, params, sigma, prior, utility), cells


def aliases_by_segment(pairs: Iterable[Any]) -> list[Mapping[str, Any]]:
    """The parameters that differ by segment, as each segment's arms name them."""
    by_cell = [dict(pair.aliases) if isinstance(pair, Shared) else {} for pair in pairs]
    return [aliases for i, aliases in enumerate(by_cell) if aliases not in by_cell[i - 1 : i]]


def _is_text(values: list[Any]) -> bool:
    return any(isinstance(value, str) for value in values)


def _columns(segments: Any) -> dict[str, list[Any]]:
    is_table = hasattr(segments, "items") and all(
        isinstance(column, Iterable) and not isinstance(column, str)
        for _, column in segments.items()
    )
    columns = {str(key): list(column) for key, column in segments.items()} if is_table else {}
    if len(sizes := {*map(len, columns.values())}) != 1 or 0 in sizes:
        raise InputError(
            'segments must map names to lists of one length, such as {"country": ["US", "DE"]}.'
        )
    return {
        key: [x.strip() if isinstance(x, str) else x for x in column]
        for key, column in columns.items()
    }


def _copies(params: Mapping[Any, Any], columns: Mapping[str, list[Any]]) -> dict[str, list[str]]:
    """For each parameter that differs by segment, its name in each."""
    copies = {}
    taken = {spelled(str(key)) for key in params}
    for key, given in params.items():
        if not isinstance(given, By):
            continue
        if given.column not in columns:
            hint = suggest(given.column, columns)
            raise InputError(
                f'parameter "{key}" is by "{given.column}", which is no key of the segments. {hint}'
            )
        names = {}
        for value in dict.fromkeys(columns[given.column]):
            name = spelled(str(key)) + "_" + re.sub(r"\W+", "_", label(value), flags=re.ASCII)
            while name in taken:
                name += "_"
            taken.add(name)
            names[value] = name
        copies[spelled(str(key))] = [names[value] for value in columns[given.column]]
    return copies


def _in_segment(arm: Any, settings: Mapping[str, Any], aliases: Mapping[str, sp.Symbol]) -> Shared:
    if isinstance(arm, list | np.ndarray):
        raise InputError("Segments need formulas. In a table, give each segment its own rows.")
    arm = arm if isinstance(arm, Shared) else Shared(arm, {})
    names = [spelled(key) for key in (*arm.settings, *settings, *aliases)]
    for name in (name for name in names if names.count(name) > 1):
        raise InputError(f'"{name}" names two settings or parameters. Rename one of them.')
    return Shared(arm.mean, {**arm.settings, **settings}, arm.ranges, aliases)
