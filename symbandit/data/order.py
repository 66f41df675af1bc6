"""What the order of a log's rows says about time."""

import numpy as np

_FINELY_MIXED = 100_000


def places(arms: np.ndarray, counts: np.ndarray, sums: np.ndarray, is_single: bool) -> np.ndarray:
    """For each row, the pulls that came before it; all 0 if the log is sorted by arm or reward.

    Rows share a place until an arm comes up again, so that one day's totals stay together, as do
    its rows if they are sorted by arm. If blank rows gather at the top, the newest row is first.
    """
    blanks = np.flatnonzero(np.isnan(sums))
    if len(blanks) and np.median(blanks) < (len(arms) - 1) / 2:
        return _from_the_top(arms[::-1], counts[::-1], sums[::-1], is_single)[::-1]
    return _from_the_top(arms, counts, sums, is_single)


def _from_the_top(
    arms: np.ndarray, counts: np.ndarray, sums: np.ndarray, is_single: bool
) -> np.ndarray:
    before = np.cumsum(counts) - counts
    steps = np.diff(sums[~np.isnan(sums)])
    if is_single and ((steps >= 0).all() or (steps <= 0).all()):
        return np.zeros(len(arms))
    starts = np.flatnonzero(np.diff(arms, prepend=-1))
    if not 1 < len(starts) <= _FINELY_MIXED:
        return before
    is_first, seen = np.zeros(len(arms), bool), set[int]()
    for start, arm in zip(starts.tolist(), arms[starts].tolist(), strict=True):
        if arm in seen:
            is_first[start], seen = True, set()
        seen.add(arm)
    return np.maximum.accumulate(before * is_first)


def is_chronological(arms: np.ndarray, times: np.ndarray) -> bool:
    """Whether each arm's rows run forward in time, or each arm's run backward."""
    order = np.argsort(arms, kind="stable")
    steps = np.diff(times[order])[np.diff(arms[order]) == 0]
    return bool((steps >= 0).all() or (steps <= 0).all())
