"""Tallies by period, as arrays of periods by arms."""

import numpy as np

from symbandit.data.arrays import TallyArrays


def _columns(table: TallyArrays) -> tuple[np.ndarray, ...]:
    """The five columns as they are, which `TallyArrays.columns` would copy and turn into floats."""
    columns = table.counts, table.sums, table.squares, table.dof, table.pending
    return tuple(map(np.asarray, columns))


def sliced(table: TallyArrays, periods: slice) -> TallyArrays:
    """The table of a slice of the periods."""
    return TallyArrays(*(column[periods] for column in _columns(table)))


def merged(table: TallyArrays, firsts: np.ndarray) -> TallyArrays:
    """The table with its periods merged into longer ones, which start at the periods `firsts`."""

    def add(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, firsts, axis=0)

    counts, sums, squares, dof, pending = _columns(table)
    longer = TallyArrays(add(counts), add(sums), squares)
    lengths = np.diff(firsts, append=len(counts))
    longer_means = np.repeat(np.asarray(longer.means), lengths, axis=0)
    return longer._replace(
        squares=add(squares + counts * (table.means - longer_means) ** 2),
        dof=add(dof + (counts > 0)) - (longer.counts > 0),
        pending=add(pending),
    )


def summed(table: TallyArrays) -> TallyArrays:
    """One tally of all the periods."""
    if not len(table.counts):
        return TallyArrays(*np.zeros((5, table.counts.shape[1])))
    one_period = merged(table, np.zeros(1, int))
    return TallyArrays(*np.array(_columns(one_period))[:, 0])
