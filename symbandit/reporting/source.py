"""A problem and its data, from wherever they are kept."""

from typing import Any

from symbandit.errors import InputError
from symbandit.problem.problem import Problem


def is_database(given: Any) -> bool:
    """Whether this is an experiment or its URL."""
    return "://" in given if isinstance(given, str) else hasattr(type(given), "totals")


def from_database(
    problem: Problem | None, given: Any, now: Any = None, *, rows: bool = False
) -> tuple[Problem, Any]:
    """An experiment's totals, or its `rows`; with its own problem, unless another is given."""
    from symbandit.serving.experiment import Experiment  # SQLAlchemy takes a while to import

    experiment = Experiment(given) if isinstance(given, str) else given
    stored = experiment.problem
    if problem is not None and (problem.window, problem.period) != (stored.window, stored.period):
        raise InputError(
            "The model's window or period differs from the experiment's. Give it the same, leave "
            "the model out, or revise the experiment."
        )
    return problem or stored, experiment.log(now) if rows else experiment.totals(now)
