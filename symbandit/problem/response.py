"""The formula that the arms share, with its settings left open: a dose-response or demand curve."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy as sp

from symbandit.errors import InputError
from symbandit.problem import screening
from symbandit.problem.arms import Shared
from symbandit.problem.domain import Domain
from symbandit.problem.formula import MEAN, exact_number, formula, rebuilt, written


@dataclass(frozen=True)
class Response:
    """The curve on which the arms lie.

    Attributes:
        settings: Each setting's value by arm; None for an arm that has a formula of its own.
        means: The curve in each segment, as a formula in the parameters and the settings.
        utilities: The same for the utility; empty if the arms do not share one.
    """

    settings: Mapping[str, Sequence[float | None]]
    means: tuple[sp.Expr, ...]
    utilities: tuple[sp.Expr, ...]

    @classmethod
    def of(
        cls,
        arms: Sequence[Any],
        pairs: Sequence[Any],
        utilities: Sequence[Any],
        symbols: Sequence[sp.Symbol],
    ) -> "Response | None":
        """From the arms as stated, and from their pairs with the segments and those utilities."""
        members = [k for k, arm in enumerate(arms) if isinstance(arm, Shared)]
        if not members:
            return None
        first = arms[members[0]]
        if "mean" in first.settings or any(
            (arms[k].mean, [*arms[k].settings]) != (first.mean, [*first.settings]) for k in members
        ):
            return None
        free = {name: sp.Symbol(name, real=True) for name in first.settings}
        is_shared = all(utilities[k] == utilities[members[0]] for k in members)
        means, shared = [], []
        for i in range(members[0], len(pairs), len(arms)):
            known = {name: exact_number(x) for name, x in pairs[i].settings.items()} | free
            known |= {symbol.name: symbol for symbol in symbols} | dict(pairs[i].aliases)
            try:
                means.append(formula(first.mean, known))
                shared += [formula(utilities[i], known | {"mean": MEAN})] if is_shared else []
            except InputError:  # with numbers for its settings, it was within the limits
                return None
        settings = {
            name: [
                float(exact_number(x.settings[name])) if isinstance(x, Shared) else None
                for x in arms
            ]
            for name, symbol in free.items()
            if any(own.has(symbol) for own in (*means, *shared))
        }
        found = cls(settings, tuple(means), tuple(shared))
        return found if found.axes else None

    @property
    def axes(self) -> list[str]:
        """The settings that the mean depends on."""
        used = {symbol.name for mean in self.means for symbol in mean.free_symbols}
        return [name for name in self.settings if name in used]

    def sound(
        self, symbols: Sequence[sp.Symbol], domains: Sequence[Domain], ends: tuple[float, float]
    ) -> list[int]:
        """The arms that one look at the curve proves to have a utility, and a mean within `ends`.

        They are numbered across the segments. Arms with a setting of 0 may be limits, and are left.
        """
        settings = np.array([*self.settings.values()], float)
        arms = np.flatnonzero((abs(settings) > 0).all(0))
        if not len(arms) or not self.utilities:
            return []
        hulls = np.nextafter(np.sort(settings[:, arms])[:, [0, -1]], [-np.inf, np.inf])
        box = np.vstack([[(d.starts[0], d.ends[-1]) for d in domains], hulls])
        names, found = [*symbols, *(sp.Symbol(name, real=True) for name in self.settings)], []
        for i, (mean, utility) in enumerate(zip(self.means, self.utilities, strict=True)):
            # Where SymPy cannot state a test, each arm is searched.
            with suppress(TypeError, ValueError):
                tests = [test for test, _ in screening.faults(rebuilt(utility, {MEAN: mean}))]
                tests += [
                    *(test for test, _ in screening.faults(mean)),
                    screening.beyond(mean, ends),
                ]
                if all(screening.never(test, names, box) for test in set(tests)):
                    found += (i * settings.shape[1] + arms).tolist()
        return found

    def renamed(self, names: Mapping[sp.Symbol, sp.Symbol]) -> "Response":
        """With other symbols for the parameters."""
        means, utilities = (
            tuple(f.xreplace(names) for f in x) for x in (self.means, self.utilities)
        )
        return replace(self, means=means, utilities=utilities)

    def to_dict(self) -> dict[str, Any]:
        """Fit for JSON."""
        used = {s.name for f in (*self.means, *self.utilities) for s in f.free_symbols}
        return {
            "names": sorted(used),
            "settings": {name: [*values] for name, values in self.settings.items()},
            "means": [written(own, used) for own in self.means],
            "utilities": [written(own, used) for own in self.utilities],
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Response":
        """What `to_dict` wrote."""
        known = {name: sp.Symbol(name, real=True) for name in saved["names"]}
        means, utilities = (
            tuple(formula(x, known) for x in saved[k]) for k in ("means", "utilities")
        )
        return cls(saved["settings"], means, utilities)
