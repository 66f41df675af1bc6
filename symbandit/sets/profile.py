"""The least deviance at which each arm wins, or is beaten: lower bounds from the partition.

    wins_k = min {least(cell) − min least : arm k may be best in the cell}

The deviances of independent parts add up, so several parts are joined over a ladder of utility
levels. A part's `excess` has an entry for each of its cells, and the results have one for each arm.
"""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import Array, Scalar
from symbandit.calculus.stack import joined
from symbandit.data.arrays import TallyArrays
from symbandit.sets.deviance_bounds import Bounds
from symbandit.sets.partition import Partitions

_LEVELS = 48


def evidence_level(tally: TallyArrays, delta: Scalar | float) -> Array:
    """About the n·KL at which a mixture martingale passes 1/δ."""
    return -jnp.log(delta) + jnp.log1p(tally.t) / 2


class Profile:
    """Deviances in excess of the least one. The likelihood set holds those up to `budget`."""

    def __init__(
        self,
        partitions: Partitions,
        parts: Sequence[Bounds],
        delta: Scalar,
        available: Array | None = None,
    ) -> None:
        self._partitions, self._available = partitions, available
        self._parts = [
            part._replace(
                cells=part.cells.among(jnp, None if available is None else available[arms])
            )
            for part, arms in zip(parts, partitions.arms, strict=True)
        ]
        self.threshold = -2 * jnp.log(delta) - 2 * sum(part.log_evidence for part in parts)
        self.budget = (
            jnp.maximum(self.threshold - sum(part.least.min() for part in parts), 0) + 1e-9
        )
        self.excess = [part.least - part.least.min() for part in parts]

    def _least(self, g: int, where: Array) -> Array:
        """The least excess among the marked cells of part number `g`."""
        return jnp.where(where, self.excess[g], jnp.inf).min(-1)

    def _levels(self) -> tuple[Array, Array]:
        """Steps of utility, from and to, finest where the leading part's best utility may lie.

        Parts interact only through the level at which one overtakes another.
        """
        lows, highs = [], []
        for part, excess in zip(self._parts, self.excess, strict=True):
            lows.append(
                jnp.where(excess <= self.budget, part.cells.payoff_low.max(0), jnp.inf).min()
            )
            highs.append(
                jnp.where(excess <= self.budget, part.cells.payoff_high.max(0), -jnp.inf).max()
            )
        leader = jnp.stack(lows).argmax()
        low, high = (jnp.clip(jnp.stack(ends)[leader], -1e100, 1e100) for ends in (lows, highs))
        marks = low + (high - low) * np.linspace(-0.02, 1.02, _LEVELS)
        return jnp.r_[-jnp.inf, marks][:, None], jnp.r_[marks, jnp.inf][:, None]

    def wins(self) -> Array:
        """For each arm, the least excess deviance over the θ at which it is best."""
        if len(self._parts) == 1:
            return self._least(0, self._parts[0].cells.possible)
        start, stop = self._levels()
        under = [
            self._least(g, part.cells.payoff_low.max(0) <= stop)
            for g, part in enumerate(self._parts)
        ]
        by_part = []
        for g, cells in enumerate(part.cells for part in self._parts):
            rises = self._least(g, cells.possible[:, None] & (cells.payoff_high[:, None] >= start))
            by_part.append((rises + sum(under[:g] + under[g + 1 :])).min(1))
        return joined(jnp, by_part, self._partitions.arms)

    def beaten(self, margin: Scalar) -> Array:
        """For each arm, the least excess deviance at which another leads it by over the margin."""
        by_part = []
        for g, cells in enumerate(part.cells for part in self._parts):
            # On a line or a table, an arm that may be best in a cell is best in all of it.
            has_challenger = ~cells.possible
            if not self._partitions.is_exact[g] or self._available is not None:
                is_tie = (cells.low == cells.high).all(0) & cells.possible
                has_challenger = (cells.possible.sum(0) > cells.possible) & ~is_tie
            is_far = (margin == 0) | (cells.payoff_high.max(0) > cells.payoff_low + margin)
            by_part.append(self._least(g, has_challenger & is_far))
        if len(self._parts) > 1:
            start, stop = self._levels()
            over = [
                self._least(g, part.cells.payoff_high.max(0) >= start + margin)
                for g, part in enumerate(self._parts)
            ]
            for g, cells in enumerate(part.cells for part in self._parts):
                sinks = self._least(g, cells.payoff_low[:, None] <= stop)
                another_rises = jnp.stack(over[:g] + over[g + 1 :]).min(0)
                by_part[g] = jnp.minimum(by_part[g], (sinks + another_rises).min(1))
        beaten = joined(jnp, by_part, self._partitions.arms)
        return beaten if self._available is None else jnp.where(self._available, beaten, 0)
