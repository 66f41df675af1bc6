"""What has been observed, summed up by arm."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from symbandit.errors import InputError, number, whole_number

MAX_REWARD = 1e100


@dataclass(frozen=True)
class Tally:
    """Counts and mean rewards by arm. An arm that is left out has no data.

    Args:
        counts: The number of rewards of each arm.
        means: The mean reward of each arm that has data.
        squares: Each arm's sum of squared deviations from its mean, where that is known.
        pending: Each arm's number of pulls whose reward has not come in yet.
        dof: The degrees of freedom of the squares, where they are fewer than the count less one.
            Totals by day show only the scatter between the days.

    Examples:
        >>> sb.Tally(counts={"low": 40, "high": 60}, means={"low": 2.1, "high": 3.4}).t
        100
    """

    counts: Mapping[str, int] = field(default_factory=dict)
    means: Mapping[str, float] = field(default_factory=dict)
    squares: Mapping[str, float] = field(default_factory=dict)
    pending: Mapping[str, int] = field(default_factory=dict)
    dof: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("counts", "means", "squares", "pending", "dof"):
            given = getattr(self, name)
            if not hasattr(given, "items"):
                raise InputError(f'{name} must map arm names to numbers, such as {{"arm1": 40}}.')
            object.__setattr__(self, name, {str(arm): x for arm, x in given.items()})
        for arm in self.means.keys() - self.counts.keys():
            raise InputError(f'The tally has a mean for arm "{arm}" but no count. Give both.')
        counts, pending = (
            {
                arm: whole_number(f'The count of arm "{arm}"', n, 0, 2**53)
                for arm, n in given.items()
            }
            for given in (self.counts, self.pending)
        )
        seen = [arm for arm, n in counts.items() if n]
        means = {
            arm: number(f'The mean of arm "{arm}"', self.means.get(arm), -MAX_REWARD, MAX_REWARD)
            for arm in seen
        }
        squares = {
            arm: number(f'The squares of arm "{arm}"', self.squares[arm], 0, math.inf, closed=True)
            for arm in seen
            if arm in self.squares
        }
        dof = {
            arm: whole_number(f'The dof of arm "{arm}"', self.dof[arm], 0, counts[arm] - 1)
            for arm in squares
            if arm in self.dof
        }
        vars(self).update(counts=counts, means=means, squares=squares, pending=pending, dof=dof)

    @property
    def t(self) -> int:
        """The number of rewards in all."""
        return sum(self.counts.values())
