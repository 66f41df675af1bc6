"""Matches an arm's name as it was logged to its name in the model."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal

import numpy as np

from symbandit.errors import InputError, listing, suggest


def loose(name: object) -> str:
    """A name without what saving and typing change: case, spaces, and a number's spelling."""
    text = " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split()).lstrip("'")
    text = text.replace("−", "-")
    is_number = re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d{1,3})?", text)
    if is_number and not re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text):  # 1,000 is ambiguous
        return str(Decimal(text.replace(",", ".")).normalize() + 0)
    return text


class Names:
    """Finds arms by name."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._exact = {name: k for k, name in enumerate(names)}
        self._loose: dict[str, list[int]] = {}
        for k, name in enumerate(names):
            self._loose.setdefault(loose(name), []).append(k)

    def index(self, name: object) -> int:
        """The number of the arm that `name` means."""
        if (found := self._exact.get(str(name))) is not None:
            return found
        matches = self._loose.get(loose(name), [])
        if len(matches) > 1:
            options = listing(self.names[k] for k in matches)
            raise InputError(f'"{name}" could be any of the arms {options}. Spell it exactly.')
        if not matches:
            raise InputError(f'"{name}" is not an arm. {suggest(name, self.names)}')
        return matches[0]

    def mask(self, names: object) -> np.ndarray:
        """Marks one arm, or each of several."""
        several = names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
        found = np.isin(np.arange(len(self.names)), [*map(self.index, several)])
        if not found.any():
            raise InputError("No arm is available. Name at least one in among.")
        return found
