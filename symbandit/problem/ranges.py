"""The range of a setting, and the values on it that become arms."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

from symbandit.errors import InputError, number

ABOUT = 100
"""Without a step, a range has about so many values."""

_MOST_VALUES = 1_000_000
_ROUND_STEPS = "1", "2", "2.5", "5", "10"


@dataclass(frozen=True)
class Range:
    """A setting that may be anywhere from `low` to `high`. Iterating gives the arms' values."""

    low: float
    high: float
    step: float | None

    def values(self, about: float = ABOUT) -> list[float]:
        """The values in steps from `low`; without a step, about so many round ones."""
        low, high = Decimal(repr(self.low)), Decimal(repr(self.high))
        if self.step is None:
            wanted = (high - low) / Decimal(about)
            steps = (Decimal(digits).scaleb(wanted.adjusted()) for digits in _ROUND_STEPS)
            step = min(steps, key=lambda x: abs(math.log(x / wanted)))
            low = math.ceil(low / step) * step
        else:
            step = Decimal(repr(self.step))
        return [
            float(low + i * step) + 0.0
            for i in range(int((high - low) / step + Decimal("1e-9")) + 1)
        ]

    def __iter__(self) -> Iterator[float]:
        return iter(self.values())

    def __len__(self) -> int:
        return len(self.values())


def between(low: float, high: float, step: float | None = None) -> Range:
    """A setting's range, for `each` and `grid`. A log may then have any value within it.

    Args:
        low: The lowest value.
        high: The highest value.
        step: The distance between two arms, from `low` on. By default there are about a hundred
            round values.

    Returns:
        The range. `list` gives its arms' values.

    Examples:
        >>> list(sb.between(5, 6, step=0.25))
        [5.0, 5.25, 5.5, 5.75, 6.0]
    """
    low, high = (number(name, x, -1e100, 1e100) for name, x in (("low", low), ("high", high)))
    if not low < high:
        raise InputError(f"The range from {low:g} to {high:g} is empty. Give its lower end first.")
    if step is not None:
        step = number("step", step)
        if not 1 - 1e-9 <= (high - low) / step <= _MOST_VALUES:
            size = "longer than" if step > high - low else "too short for"
            raise InputError(
                f"The step {step:g} is {size} the range from {low:g} to {high:g}. "
                "Give another, or leave it out for about a hundred values."
            )
    return Range(float(low), float(high), step and float(step))
