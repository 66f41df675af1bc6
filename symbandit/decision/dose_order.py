"""Which of a trial's doses lie above which.

One drug's doses are a ladder. Combinations of two drugs are only partly ordered: more of one drug
and less of the other is neither higher nor lower. Each matrix here has a row and a column for each
arm of one segment, and all segments share it.
"""

from typing import NamedTuple

import numpy as np

from symbandit._jax.programs import cached
from symbandit.errors import InputError
from symbandit.inference.misfit import prior_means
from symbandit.inference.model import model_of
from symbandit.problem.problem import Problem

_ROUNDING = 1e-12


class DoseOrder(NamedTuple):
    """The order of the doses, and what the rules derive from it.

    Attributes:
        is_above: Entry (j, k) says that dose k is higher than dose j.
        is_within_step: Entry (j, k) says that dose k is at most `max_step` steps up from dose j.
            Steps down are free, and a retired dose is no step.
        first: The first dose that is not retired.
        start: The dose at which the trial begins.
        too_toxic: By dose, the mean of a cohort above which the next may not go higher. It is
            infinite if the mean is no toxicity.
    """

    is_above: np.ndarray
    is_within_step: np.ndarray
    first: int
    start: int
    too_toxic: np.ndarray


@cached
def dose_order(problem: Problem) -> DoseOrder:
    """Work out the order of a trial's doses. A list that contradicts the formulas is refused."""
    rules, cells = problem.rules, problem.cells
    assert rules is not None
    first = int(cells.active.argmax())
    by_settings, has_settings = _by_settings(problem)
    by_formulas = np.zeros_like(by_settings)
    too_toxic = np.minimum(_utility_peaks(problem), np.inf if rules.limit is None else rules.limit)
    if np.isfinite(too_toxic).any():
        by_formulas = _by_formulas(problem)
    if rules.limit is not None:
        _refuse_contradiction(problem, by_settings, by_formulas)
    elif np.tril(by_formulas).any():  # the mean falls with the dose, so it is no toxicity
        by_formulas, too_toxic = np.zeros_like(by_formulas), too_toxic + np.inf

    is_above = by_settings | by_formulas
    rises_from_first = is_above[first, cells.active][1:].all()
    if rules.max_step and not rises_from_first:
        # Steps need an order. For arms that have no settings, the list is all that is left.
        is_above |= np.triu(~np.outer(has_settings, has_settings), 1) & ~is_above.T
    is_above = _transitive(is_above)
    start = first if rules.start is None else cells.arms.index(str(rules.start))
    is_within_step = _within_steps(is_above, cells.active, rules.max_step)
    return DoseOrder(is_above, is_within_step, first, start, too_toxic)


def _utility_peaks(problem: Problem) -> np.ndarray:
    """By dose, the mean at which its utility peaks; infinite if the utility aims at no target."""
    doses, model = len(problem.cells.arms), model_of(problem)
    if not model.has_target:
        return np.full(doses, np.inf)
    return np.asarray(model.utility.peaks.reshape(-1, doses).min(0))


def _by_settings(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """The order in which no setting falls and one rises; and a mask of the doses with settings."""
    doses = len(problem.cells.arms)
    if not problem.shared:
        return np.zeros((doses, doses), bool), np.zeros(doses, bool)
    axes = problem.shared[0].axes(problem.cells)
    settings = np.array([problem.cells.settings[name] for name in axes], float)
    has_settings = ~np.isnan(settings[0])
    stated = settings[:, has_settings]
    # A setting such as the days between two doses starts at its highest value, and counts down.
    directions = np.where(stated[:, :1] == stated.max(1, keepdims=True), -1, 1)
    # One that rises all along the list makes a ladder, and the others are then functions of it.
    is_ladder = (np.diff(directions * stated) > 0).all(1)
    levels = (directions * settings)[is_ladder if is_ladder.any() else slice(None)]
    is_at_least = (levels[:, None, :] >= levels[:, :, None]).all(0)
    return is_at_least & ~is_at_least.T, has_settings


def _by_formulas(problem: Problem) -> np.ndarray:
    """The order that the means keep at every draw from the prior, in every segment."""
    means = prior_means(problem)
    by_dose = np.hstack(np.split(means, max(len(problem.cells.segments), 1)))
    is_at_least = np.array([(by_dose >= row - _ROUNDING * abs(row)).all(1) for row in by_dose])
    return np.asarray(is_at_least & ~is_at_least.T)


def _refuse_contradiction(
    problem: Problem, by_settings: np.ndarray, by_formulas: np.ndarray
) -> None:
    cells = problem.cells
    is_grid = bool(problem.shared) and len(problem.shared[0].axes(problem.cells)) > 1
    expected = by_settings if is_grid else np.triu(np.ones_like(by_settings), 1)
    is_reversed = expected & by_formulas.T & np.outer(cells.active, cells.active)
    for lower, higher in np.argwhere(is_reversed)[:1]:
        raise InputError(
            f'rules: "{cells.arms[higher]}" comes after "{cells.arms[lower]}" as the higher '
            f'dose, but the mean of "{cells.arms[higher]}" is below that of '
            f'"{cells.arms[lower]}" whatever θ is drawn. List the arms from the lowest mean to '
            "the highest."
        )


def _followed_by(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The product of two relations. Floats let BLAS do the work."""
    return np.asarray(first.astype(np.float32) @ second.astype(np.float32) > 0)


def _transitive(is_above: np.ndarray) -> np.ndarray:
    while (implied := _followed_by(is_above, is_above) & ~is_above).any():
        is_above = is_above | implied
    return np.asarray(is_above & ~is_above.T)


def _within_steps(is_above: np.ndarray, is_active: np.ndarray, steps: int | None) -> np.ndarray:
    if steps is None:
        return np.ones_like(is_above)
    among_active = is_above & np.outer(is_active, is_active)
    is_next = among_active & ~_followed_by(among_active, among_active)
    is_lowest = is_active & ~among_active.any(0)
    is_within_step = is_above.T | np.eye(len(is_above), dtype=bool)
    for _ in range(min(steps, len(is_above))):
        is_within_step = is_within_step | _followed_by(is_within_step, is_next) | is_lowest
    return np.asarray(is_within_step)
