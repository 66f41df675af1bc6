"""When an agent looks through its history for delay and drift, and what it then chooses from."""

from typing import NamedTuple

from symbandit.policies.revision import revised
from symbandit.run.history import History
from symbandit.run.planner import Position

_GROWTH, _LEAST_GROWTH = 1.05, 400


class Review(NamedTuple):
    """An agent's last search for delay and drift. If it found none, the next waits for more data.

    Attributes:
        progress: The pulls plus the rewards at that time.
        is_adjusted: Whether rows were held back, or drift was found.
        is_due: Whether many rows have come since.
    """

    progress: float = 0
    is_adjusted: bool = False
    is_due: bool = False

    def of(self, position: Position, history: History) -> tuple[Position, "Review"]:
        """The position to choose from, and the review after it."""
        tally = position.tally
        progress = float((tally.counts + tally.pulls).sum())
        has_grown = progress >= _GROWTH * self.progress + _LEAST_GROWTH
        if not (has_grown or self.is_due or self.is_adjusted):
            return position, self
        usable = history.timeline(tally).usable
        is_adjusted = usable.has_drift or bool(history.problem.window or usable.logged.t < tally.t)
        if is_adjusted:
            ahead = float(tally.pulls.sum() - usable.tally.pulls.sum())
            position = position._replace(tally=usable.tally, ahead=ahead)
        state = revised(position.state, position.tally, is_adjusted or self.is_adjusted)
        return position._replace(state=state), Review(progress, is_adjusted)
