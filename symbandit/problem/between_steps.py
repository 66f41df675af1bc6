"""Rows of a log whose setting lies in its range, but between the arms' steps.

Each such value joins the problem as a retired arm. So its rows count at their own value, and it is
never chosen.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from symbandit.data.cells import Cells
from symbandit.data.log import read_log
from symbandit.data.names import unsettled
from symbandit.data.numerals import is_ambiguous, readings
from symbandit.data.statistics import Statistics
from symbandit.data.tally import Tally
from symbandit.errors import InputError
from symbandit.problem.arms import MAX_ARMS, label
from symbandit.problem.either import Either
from symbandit.problem.problem import Problem, checked

Place = tuple[float, ...]


def covered(problem: Any, data: Any) -> tuple[Problem, Any]:
    """The problem with an arm for every value in the data, and those data with any file read."""
    cells = checked(problem).cells
    if not cells.ranges or data is None or isinstance(data, Statistics):
        return problem, data
    if isinstance(data, Tally):
        return covering(problem, [*data.counts, *data.pending]), data
    log = read_log(data, settings=cells.columns)
    return covering(problem, log["arm"].unique(), log.attrs.get("decimal")), log


def covering(
    problem: Problem, names: Iterable[Any], mark: str | None = None, *, beyond: bool = False
) -> Problem:
    """The problem with an arm for each name that is a value in its ranges, or even `beyond` them.

    A trial's doses are those of its protocol, so under rules the problem stays as it is.
    """
    cells = problem.cells
    if not cells.ranges or problem.rules:
        return problem
    ranges = dict.fromkeys(cells.ranges, (-np.inf, np.inf)) if beyond else cells.ranges
    unknown = (name for name in names if not cells.finder.knows(name, mark))
    places = (_place(replace(cells, ranges=ranges), name, mark) for name in unknown)
    by_name = {", ".join(map(label, place)): place for place in sorted(filter(None, places))}
    if (len(cells.arms) + len(by_name)) * cells.shape[0] > MAX_ARMS:
        raise InputError(
            f"The log has {len(by_name):,} different values between the steps, and with the arms "
            f"they pass the limit of {MAX_ARMS:,}. Round them, or take a longer step."
        )
    return _widened(problem, by_name) if by_name else problem


def _place(cells: Cells, name: Any, mark: str | None) -> Place | None:
    """The settings that a name spells, if each is in its range or is one of its listed values."""
    texts, place = str(name).split(", "), []
    if len(texts) != len(cells.settings):
        return None
    for text, (setting, listed) in zip(texts, cells.settings.items(), strict=True):
        values, (low, high) = readings(text), cells.ranges.get(setting, (np.nan, np.nan))
        if isinstance(name, str) and len(texts) == 1 and is_ambiguous(text):
            fitting = {each: x for each, x in values.items() if low <= x <= high}
            if mark == "" and len(fitting) > 1:
                raise InputError(unsettled(text))
            values = {mark: values[mark]} if mark else fitting or values
        if not values:
            return None
        value = float(label(next(iter(values.values()))))
        if not (value in listed or low <= value <= high):
            if setting not in cells.ranges:
                return None
            raise InputError(
                f"The data have the {setting} {value:.15g}, which is outside its range from "
                f"{low:.15g} to {high:.15g}. Widen the range, or remove those rows."
            )
        place.append(value)
    return tuple(place)


def _widened(problem: Problem, by_name: dict[str, Place]) -> Problem:
    """The problem with these retired arms after its own. Each has the σ of the nearest arm."""
    if isinstance(problem, Either):
        rivals = {name: _widened(rival, by_name) for name, rival in problem.rivals.items()}
        return Either(rivals, problem.priors.get((0,)), description=problem.description)
    old, (shared,), places = problem.cells, problem.shared, np.array([*by_name.values()])
    columns = zip(old.settings.items(), places.T.tolist(), strict=True)
    cells = replace(
        old,
        arms=(*old.arms, *by_name),
        retired=(*old.retired, *by_name),
        settings={setting: (*values, *more) for (setting, values), more in columns},
    )
    nearest = [int(np.nanargmin(abs(old.places - place).sum(1))) for place in places]
    arms = np.r_[np.arange(len(old.arms)), nearest]
    like = (arms + len(old.arms) * np.arange(old.shape[0])[:, None]).ravel().tolist()
    formulas = [
        (problem.means[k], problem.utilities[k])
        if cell % len(arms) < len(old.arms)
        else shared.at(cells, cell)
        for cell, k in enumerate(like)
    ]
    means, utilities = zip(*formulas, strict=True)
    noise = problem.noise.only(like)
    return problem.with_cells(cells, means=means, utilities=utilities, noise=noise)
