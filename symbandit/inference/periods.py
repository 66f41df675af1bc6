"""Tallies by period, as arrays of periods by arms."""

import numpy as np

from symbandit.data.arrays import TallyArrays


def sliced(table: TallyArrays, periods: slice) -> TallyArrays:
    """Some of the periods."""
    return TallyArrays(*(np.asarray(column)[periods] for column in table[:5]))


def merged(table: TallyArrays, firsts: np.ndarray) -> TallyArrays:
    """Longer periods, which start at those of these numbers."""

    def add(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, firsts, axis=0)

    counts, sums, squares, dof, pending = map(np.asarray, table[:5])
    found = TallyArrays(add(counts), add(sums), squares)
    own = np.repeat(np.asarray(found.means), np.diff(firsts, append=len(counts)), axis=0)
    return found._replace(
        squares=add(squares + counts * (table.means - own) ** 2),
        dof=add(dof + (counts > 0)) - (found.counts > 0),
        pending=add(pending),
    )


def summed(table: TallyArrays) -> TallyArrays:
    """One tally of all the periods."""
    if not len(table.counts):
        return TallyArrays(*np.zeros((5, table.counts.shape[1])))
    return TallyArrays(*np.array(merged(table, np.zeros(1, int))[:5])[:, 0])
