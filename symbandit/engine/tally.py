"""One run's tally as arrays."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from symbandit.calculus.stack import take
from symbandit.engine.backend import Array


class TallyArrays(NamedTuple):
    """By arm: the count, sum and squared deviations of the rewards seen, and the pulls pending.

    `pending` is None where rewards never come late. `clock` is t where all runs share it, so
    that log t is worked out once for all of them.
    """

    counts: Array
    sums: Array
    squares: Array
    pending: Array | None = None
    clock: Array | None = None

    @classmethod
    def empty(cls, arms: int) -> "TallyArrays":
        """No data."""
        return cls(*np.zeros((3, arms)))

    @property
    def t(self) -> Array:
        """The number of rewards seen."""
        return self.counts.sum() if self.clock is None else self.clock

    @property
    def means(self) -> Array:
        """The mean rewards; 0 for an arm with no data."""
        return self.sums / (self.counts + (self.counts == 0))

    @property
    def pulls(self) -> Array:
        """The counts, with the pulls whose reward is still to come."""
        return self.counts if self.pending is None else self.counts + self.pending

    def of(self, arms: np.ndarray) -> "TallyArrays":
        """The rewards seen of some of the arms."""
        return TallyArrays(*(take(field, arms) for field in self[:3]))

    def observed(self, arm: Array, reward: Array) -> "TallyArrays":
        """The tally after one more reward (Welford's update of the squares)."""
        is_pulled = np.arange(len(self.counts)) == arm
        counts = self.counts + is_pulled
        step = is_pulled * (reward - self.means) ** 2 * self.counts / (self.counts + 1)
        pending = None if self.pending is None else self.pending - is_pulled * (self.pending > 0)
        return TallyArrays(counts, self.sums + is_pulled * reward, self.squares + step, pending)

    def anticipated(self) -> "TallyArrays":
        """As if pending rewards had come in at their arm's mean, or the best mean if it has none.

        An index then falls as a batch is planned, so that the batch spreads over the arms.
        """
        if self.pending is None:
            return self
        has_data = self.counts > 0
        best = jnp.where(has_data.any(), jnp.where(has_data, self.means, -jnp.inf).max(), 0.5)
        sums = self.sums + self.pending * jnp.where(has_data, self.means, best)
        return TallyArrays(self.pulls, sums, self.squares)
