"""The tally as arrays by arm, for NumPy and JAX alike.

The squares are kept about each arm's mean, so that they do not cancel. When two sets of rewards
with counts m and n and means a and b are merged, their squares add up, and gain
m·n / (m + n) · (a − b)². Welford's update is the case n = 1.

Each array has an entry for each arm. A tally of many runs, periods or users has one more axis.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from symbandit.calculus.arrays import Array


class TallyArrays(NamedTuple):
    """The one form in which policies, sets, checks and stored agents hold their data.

    Attributes:
        counts: The number of rewards seen.
        sums: Their sum.
        squares: Their squared deviations from their mean, as far as the data show them.
        dof: The degrees of freedom of those squares; None if every reward was seen on its own.
        pending: Pulls whose reward is still to come; None where rewards never come late.
        clock: t, where all runs share it, so that log t is worked out once for all of them.
    """

    counts: "Array"
    sums: "Array"
    squares: "Array"
    dof: "Array | None" = None
    pending: "Array | None" = None
    clock: "Array | None" = None

    @classmethod
    def empty(cls, arms: int) -> "TallyArrays":
        """A tally of so many arms, with no data."""
        return cls(*np.zeros((3, arms)))

    @property
    def columns(self) -> np.ndarray:
        """The counts, sums, squares, degrees of freedom and pending pulls, as one NumPy array."""
        pending = np.zeros(np.shape(self.counts)) if self.pending is None else self.pending
        return np.array([self.counts, self.sums, self.squares, self.freedom, pending], float)

    def at(self, arms: np.ndarray) -> "TallyArrays":
        """The tally of some of the arms, which are given by their rising numbers."""
        if len(arms) == len(self.counts):
            return self
        by_arm = self.counts, self.sums, self.squares, self.dof, self.pending
        return TallyArrays._make([*(x if x is None else x[arms] for x in by_arm), self.clock])

    @property
    def t(self) -> "Array":
        """The number of rewards seen."""
        return self.counts.sum() if self.clock is None else self.clock

    @property
    def means(self) -> "Array":
        """The mean rewards; 0 for an arm with no data."""
        return self.sums / (self.counts + (self.counts == 0))

    @property
    def pulls(self) -> "Array":
        """The counts, with the pulls whose reward is still to come."""
        return self.counts if self.pending is None else self.counts + self.pending

    @property
    def waiting(self) -> "Array":
        """The pending pulls, of a tally that is known to count them."""
        assert self.pending is not None
        return self.pending

    @property
    def freedom(self) -> "Array":
        """The degrees of freedom of the squares."""
        return self.counts - (self.counts > 0) if self.dof is None else self.dof

    def chosen(self, arm: "Array | int") -> "TallyArrays":
        """The tally with one more pull of the arm pending."""
        return self._replace(pending=self.waiting + (np.arange(len(self.counts)) == arm))

    def observed(self, arm: "Array | int", reward: "Array | float") -> "TallyArrays":
        """The tally after one more reward of the arm (Welford's update of the squares)."""
        is_pulled = np.arange(len(self.counts)) == arm
        step = is_pulled * (reward - self.means) ** 2 * self.counts / (self.counts + 1)
        return TallyArrays(
            self.counts + is_pulled,
            self.sums + is_pulled * reward,
            self.squares + step,
            None if self.dof is None else self.dof + is_pulled * (self.counts > 0),
            None if self.pending is None else self.pending - is_pulled * (self.pending > 0),
        )

    def merged(self, new: "TallyArrays") -> "TallyArrays":
        """The tally after more rewards, which settle as many pending pulls.

        The gap between the two means of an arm is scatter too, with one degree of freedom.
        """
        counts = self.counts + new.counts
        weight = self.counts * new.counts / (counts + (counts == 0))
        left = None if self.pending is None else self.pending - new.counts
        return TallyArrays(
            counts,
            self.sums + new.sums,
            self.squares + new.squares + weight * (self.means - new.means) ** 2,
            None if self.dof is None else self.dof + new.freedom + (weight > 0),
            None if left is None else left * (left > 0),
        )

    def anticipated(self) -> "TallyArrays":
        """The tally if pending rewards came in at their arm's mean, or the best if it has none.

        An index then falls as a batch is planned, so that the batch spreads over the arms.
        """
        if self.pending is None:
            return self
        xp, has_data = self.pulls.__array_namespace__(), self.counts > 0
        best = xp.where(has_data.any(), xp.where(has_data, self.means, -np.inf).max(), 0.5)
        sums = self.sums + self.pending * xp.where(has_data, self.means, best)
        return TallyArrays(self.pulls, sums, self.squares, self.freedom)
