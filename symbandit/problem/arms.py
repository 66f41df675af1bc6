"""The arms as the user states them: names, shared formulas, and values given per arm."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from symbandit.errors import InputError, suggest

MAX_ARMS = 2_000


@dataclass(frozen=True)
class Shared:
    """One arm's use of a formula that many share. `aliases` are its segment's parameters."""

    mean: Any
    settings: Mapping[str, Any]
    aliases: Mapping[str, Any] = field(default_factory=dict)


def each(mean: Any, /, **settings: Iterable[Any]) -> dict[str, Shared]:
    """Arms that share one formula, named by their setting.

    `each("expit(a - b*price)", price=[6, 12])` gives the arms "6" and "12". Several lists
    are read side by side, and name an arm by all its settings: "6, 0.5".

    Args:
        mean: The formula, in the parameters and the settings.
        **settings: For each setting, a list with its value at every arm.

    Returns:
        The `arms` of a `Problem`.

    Examples:
        >>> sb.Problem(sb.each("theta*dose", dose=[1, 2]), {"theta": (0, 1)}).arms
        {'1': theta, '2': 2*theta}
    """
    columns = {}
    for name, values in settings.items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise InputError(f'The setting "{name}" must be a list with one value for each arm.')
        columns[name] = list(values)
    if len({len(values) for values in columns.values()}) != 1:
        raise InputError("each() needs lists of one length, such as each(formula, dose=[1, 2, 4]).")
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return named((", ".join(map(label, row.values())), Shared(mean, row)) for row in rows)


def label(setting: Any) -> str:
    """A setting as it stands in a name."""
    return f"{setting:.15g}" if isinstance(setting, float | np.floating) else str(setting)


def named(arms: Any) -> dict[str, Any]:
    """The arms by name, from a mapping, from pairs, or from a list of formulas."""
    if isinstance(arms, str) or not isinstance(arms, Iterable):
        raise InputError('arms must map names to formulas, such as {"low": "1 - theta", ...}.')
    by_name: dict[str, Any] = {}
    for i, entry in enumerate(arms.items() if isinstance(arms, Mapping) else arms, 1):
        key, mean = entry if isinstance(entry, tuple) and len(entry) == 2 else (f"arm{i}", entry)
        name = str(key).strip()
        if not name:
            raise InputError(f"Arm number {i} has an empty name. Give it one.")
        if name in by_name:
            raise InputError(f'The arm "{name}" is given twice. Give each arm its own name.')
        if i > MAX_ARMS:
            raise InputError(f"There are more arms than the limit of {MAX_ARMS:,}.")
        by_name[name] = mean
    if not by_name:
        raise InputError("There are no arms. Give at least one.")
    return by_name


def per_arm(what: str, given: Any, names: Sequence[str], default: Any = None) -> list[Any]:
    """One value for each arm, from a single value, a list or a mapping by name."""
    if isinstance(given, Mapping):
        given = {str(name).strip(): value for name, value in given.items()}
        for name in given.keys() - set(names):
            raise InputError(f'{what} names "{name}", which is not an arm. {suggest(name, names)}')
        for name in names:
            if name not in given and default is None:
                raise InputError(f'{what} has no value for arm "{name}". Give one for every arm.')
        return [given.get(name, default) for name in names]
    if isinstance(given, list | tuple) or np.ndim(given) == 1:
        if len(given) != len(names):
            raise InputError(f"{what} has {len(given)} values for {len(names)} arms.")
        return list(given)
    return [given] * len(names)
