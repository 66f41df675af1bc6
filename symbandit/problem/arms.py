"""The arms as the user states them: names, shared formulas, and values given per arm."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from symbandit.errors import InputError, suggest
from symbandit.problem.ranges import ABOUT, Range

MAX_ARMS = 2_000
_GRID_ARMS = 256
"""The ranges of a grid that have no step share out about so many arms."""


@dataclass(frozen=True)
class Shared:
    """One arm's use of a formula that many share.

    Attributes:
        mean: The formula.
        settings: The arm's values.
        ranges: The ends of those settings that have a range.
        aliases: The parameters of its segment.
    """

    mean: Any
    settings: Mapping[str, Any]
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    aliases: Mapping[str, Any] = field(default_factory=dict)


def each(mean: Any, /, **settings: Iterable[Any]) -> dict[str, Shared]:
    """Arms that share one formula, named by their setting.

    `each("expit(a - b*price)", price=[6, 12])` gives the arms "6" and "12". Several lists
    are read side by side, and name an arm by all its settings: "6, 0.5".

    Args:
        mean: The formula, in the parameters and the settings.
        **settings: For each setting, a list with its value at every arm, or a range from `between`.

    Returns:
        The `arms` of a `Problem`.

    Examples:
        >>> sb.Problem(sb.each("theta*dose", dose=[1, 2]), {"theta": (0, 1)}).arms
        {'1': theta, '2': 2*theta}
    """
    columns = {name: _values(name, given) for name, given in settings.items()}
    if len({len(values) for values in columns.values()}) != 1:
        raise InputError(
            "each() needs lists of one length, such as each(formula, dose=[1, 2, 4]). "
            "For every combination of several settings, use grid."
        )
    return _arms(mean, settings, zip(*columns.values(), strict=True))


def grid(mean: Any, /, **settings: Iterable[Any]) -> dict[str, Shared]:
    """Arms that share one formula, one for each combination of the settings' values.

    Args:
        mean: The formula, in the parameters and the settings.
        **settings: For each setting, a list of its values, or a range from `between`. Ranges
            with no step get round values that make some hundreds of arms in all.

    Returns:
        The `arms` of a `Problem`.

    Examples:
        >>> list(sb.grid("expit(a - b*price + c*trial)", price=[6, 12], trial=[0, 14]))
        ['6, 0', '6, 14', '12, 0', '12, 14']
    """
    if not settings:
        raise InputError("grid() needs settings, such as grid(formula, dose=[1, 2], days=[7, 14]).")
    free = {name: x for name, x in settings.items() if isinstance(x, Range) and x.step is None}
    columns = {name: _values(name, given) for name, given in settings.items()}
    others = math.prod(len(values) for name, values in columns.items() if name not in free)
    for name, given in free.items():
        about = (_GRID_ARMS / max(others, 1)) ** (1 / len(free))
        columns[name] = given.values(float(np.clip(about, 4, ABOUT)))
    return _arms(mean, settings, itertools.product(*columns.values()))


def _values(name: str, given: Any) -> list[Any]:
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise InputError(f'The setting "{name}" must be a list with one value for each arm.')
    if isinstance(given, tuple) and len(given) == 2 and all(isinstance(x, Real) for x in given):
        low, high = given
        raise InputError(
            f"{name}=({low}, {high}) could be a range or two arms. For the range, write "
            f"{name}=sb.between({low}, {high}); for two arms, write {name}=[{low}, {high}]."
        )
    return list(given)


def _arms(
    mean: Any, settings: Mapping[str, Any], rows: Iterable[Sequence[Any]]
) -> dict[str, Shared]:
    ranges = {name: (x.low, x.high) for name, x in settings.items() if isinstance(x, Range)}
    return named(
        (", ".join(map(label, row)), Shared(mean, dict(zip(settings, row, strict=True)), ranges))
        for row in rows
    )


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
