"""Compiled code cannot be interrupted, so a simulation's rounds are played in short calls."""

import time
from collections.abc import Iterator

_SECONDS_A_CALL = 0.1


class ShortCalls:
    """Cuts rounds into calls that each take a moment. Results do not depend on the cuts."""

    def __init__(self) -> None:
        self._rounds = 1

    def stretches(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """The rounds of each call, timed until the next is asked for."""
        while start < stop:
            end = min(stop, start + self._rounds)
            began = time.perf_counter()
            yield start, end
            fitting = _SECONDS_A_CALL * (end - start) / (time.perf_counter() - began + 1e-9)
            self._rounds = int(max(min(fitting, max(self._rounds, 2 * (end - start))), 1))
            start = end
