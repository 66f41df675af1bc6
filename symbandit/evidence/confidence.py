"""The confidence set of some data."""

from symbandit.data.names import Among, Names
from symbandit.data.records import Data
from symbandit.errors import InputError
from symbandit.evidence.bands import Bands
from symbandit.evidence.sets import ConfidenceSet, Sets
from symbandit.problem.problem import Problem, checked


def checked_sets(sets: object) -> Sets:
    """`sets`, if it is a kind of confidence set."""
    if not isinstance(sets, Sets):
        raise InputError(f"sets must be Bands(...) or Likelihood(...), not {sets!r}.")
    return sets


def confidence_set(
    problem: Problem, data: Data, sets: Sets = Bands(), *, among: Among = None
) -> ConfidenceSet:
    """The values of θ that the data allow, and the arms that are best somewhere among them.

    Args:
        problem: The problem.
        data: A Tally, a data frame, or the path of a log file.
        sets: The kind of set: `Bands(alpha=3)` or `Likelihood(delta=...)`.
        among: The arms that are available, if not all are. Every arm's data still count.

    Returns:
        A `ConfidenceSet`, with the `set`, its `candidates`, and whether it is `exact`.

    Example:
        >>> problem = sb.load("three-arm")
        >>> data = sb.Tally(counts={"arm2": 9000}, means={"arm2": 3.5})
        >>> sb.confidence_set(problem, data).candidates
        ('arm2',)
    """
    tally, names = checked(problem).records(data).tally, problem.names
    return checked_sets(sets).solve(problem, tally, Names(names).mask(among))
