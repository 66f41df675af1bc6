"""The best-known structures, as problems in which each arm's mean is a parameter of its own."""

from collections.abc import Iterable, Sequence
from itertools import combinations, pairwise
from typing import Any

import numpy as np
import sympy as sp

from symbandit.errors import InputError, whole_number
from symbandit.problem import parse
from symbandit.problem.arms import label, named
from symbandit.problem.formula import about, exact_number
from symbandit.problem.problem import Problem

__all__ = ["lipschitz", "monotone", "unimodal"]

MAX_ARMS, _MOST_POINTS = 200, 100


def _arms(arms: int | Iterable[Any]) -> dict[str, sp.Symbol]:
    names = (
        [*map(label, arms)] if isinstance(arms, Iterable) and not isinstance(arms, str) else None
    )
    count = whole_number("The number of arms", arms if names is None else len(names), 2, MAX_ARMS)
    symbols = [sp.Symbol(f"mu{k + 1}") for k in range(count)]
    return named(symbols if names is None else zip(names, symbols, strict=True))


def _problem(
    arms: dict[str, sp.Symbol],
    means: Any,
    sigma: Any,
    structure: Sequence[Any],
    options: dict[str, Any],
) -> Problem:
    extra = options.pop("constraints", None) or []
    extra = [extra] if isinstance(extra, str | sp.Basic) else extra
    params = dict.fromkeys(arms.values(), means)
    return Problem(arms, params, sigma, constraints=[*structure, *extra], **options)


def unimodal(arms: int | Iterable[Any], means: Any, sigma: Any = None, **options: Any) -> Problem:
    """Means that rise along the arms up to the best, and then fall. Ties are allowed.

    Args:
        arms: The number of arms, or their names. Their means are `mu1`, `mu2` and so on.
        means: The range of every mean, such as `(0, 1)`.
        sigma: The standard deviation of Gaussian rewards, as for `Problem`.
        **options: Other arguments of `Problem`, such as `family` or `utility`.

    Returns:
        The problem.

    Examples:
        >>> problem = sb.structures.unimodal(4, (0, 1), sigma=1)
        >>> sb.analyze(problem).at([0.2, 0.7, 0.5, 0.1]).lower_bound().constant
        14
    """
    symbols = _arms(arms)
    return _problem(symbols, means, sigma, [parse.unimodal(*symbols.values())], options)


def monotone(
    arms: int | Iterable[Any],
    means: Any,
    sigma: Any = None,
    *,
    decreasing: bool = False,
    **options: Any,
) -> Problem:
    """Means that never fall along the arms. With a utility, the last arm need not be the best.

    Args:
        arms: The number of arms, or their names. Their means are `mu1`, `mu2` and so on.
        means: The range of every mean, such as `(0, 1)`.
        sigma: The standard deviation of Gaussian rewards, as for `Problem`.
        decreasing: Whether the means never rise instead, as demand does along prices.
        **options: Other arguments of `Problem`, such as `family` or `utility`.

    Returns:
        The problem.

    Examples:
        >>> sb.structures.monotone(3, (0, 1), sigma=1).constraints
        (mu1 <= mu2, mu2 <= mu3)
    """
    symbols = _arms(arms)
    steps = [a >= b if decreasing else a <= b for a, b in pairwise(symbols.values())]
    return _problem(symbols, means, sigma, steps, options)


def lipschitz(x: Iterable[Any], L: Any, means: Any, sigma: Any = None, **options: Any) -> Problem:
    """Means that differ by at most L times the distance between their arms.

    Args:
        x: Each arm's place, which names it: a number, or a point with Euclidean distances.
        L: The Lipschitz constant.
        means: The range of every mean, such as `(0, 1)`.
        sigma: The standard deviation of Gaussian rewards, as for `Problem`.
        **options: Other arguments of `Problem`, such as `family` or `utility`.

    Returns:
        The problem, with the parameters `mu1`, `mu2` and so on in the order of `x`.

    Examples:
        >>> sb.structures.lipschitz([0, 0.5], 1, (0, 1), sigma=1).constraints
        (Abs(mu1 - mu2) <= 1/2,)
    """
    given = (
        [[*place] if np.ndim(place) else [place] for place in x] if isinstance(x, Iterable) else []
    )
    if len({*map(len, given)}) != 1 or (len(given[0]) > 1 and len(given) > _MOST_POINTS):
        raise InputError(f"x must list numbers, or up to {_MOST_POINTS} points of one length.")
    symbols = _arms(", ".join(map(label, point)) for point in given)
    with about("x"):
        points = [sp.Matrix([*map(exact_number, point)]) for point in given]
    with about("L"):
        if not (slope := exact_number(L)) > 0:
            raise InputError(f"is {L}. Give a number above 0.")
    order = sorted(range(len(points)), key=lambda k: points[k][0])
    mus = [*symbols.values()]
    arms = [(points[k], mus[k]) for k in order]
    pairs = pairwise(arms) if len(given[0]) == 1 else combinations(arms, 2)
    limits = [abs(a - b) <= slope * (p - q).norm() for (p, a), (q, b) in pairs]
    return _problem(symbols, means, sigma, limits, options)
