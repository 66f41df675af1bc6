"""The confidence set of some data."""

from dataclasses import replace

from symbandit.data.names import Among, Arm
from symbandit.data.records import Data
from symbandit.errors import InputError
from symbandit.inference.logs import counted
from symbandit.problem.between_steps import covered
from symbandit.problem.problem import Problem
from symbandit.progress import working
from symbandit.sets.bands import Bands
from symbandit.sets.confidence_set import ConfidenceSet, Sets


def checked_sets(sets: object) -> Sets:
    """`sets`, if it is a kind of confidence set."""
    if not isinstance(sets, Sets):
        raise InputError(f"sets must be Bands(...) or Likelihood(...), not {sets!r}.")
    return sets


@working("Solving")
def confidence_set(
    problem: Problem,
    data: Data,
    sets: Sets = Bands(),
    *,
    among: Among = None,
    segment: Arm | None = None,
) -> ConfidenceSet:
    """The values of θ that the data allow, and the arms that are best somewhere among them.

    Args:
        problem: The problem.
        data: A Tally, a data frame, or the path of a log file.
        sets: The kind of set: `Bands(alpha=3)` or `Likelihood(delta=...)`.
        among: The arms that are available, if not all are. Every arm's data still count.
        segment: The one whose candidates are wanted, if the problem has segments.

    Returns:
        A `ConfidenceSet`, with the `set`, its `candidates`, and whether it is `exact`.

    Examples:
        >>> problem = sb.load("three-arm")
        >>> data = sb.Tally(counts={"arm2": 9000}, means={"arm2": 3.5})
        >>> sb.confidence_set(problem, data).candidates
        ('arm2',)
    """
    problem, data = covered(problem, data)
    _, records, notes = counted(problem, data)
    solved = checked_sets(sets).solve(
        problem, records.tally, problem.cells.available(among, segment)
    )
    return replace(solved, notes=[*solved.notes, *notes]) if notes else solved
