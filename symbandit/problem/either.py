"""Rival formulas for the same arms, as one problem."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
import sympy as sp

from symbandit.data.cells import Cells
from symbandit.errors import InputError, listing
from symbandit.problem import reading
from symbandit.problem.domain import Domain, Values
from symbandit.problem.formula import about
from symbandit.problem.parts import Part, Rivals, solved
from symbandit.problem.prior import prior_on
from symbandit.problem.problem import Problem, checked
from symbandit.problem.shared import SharedFormula, Template

T = TypeVar("T")
MODEL = sp.Symbol("model", real=True)
MAX_RIVALS = 32


class Either(Problem):
    """Θ is the disjoint union of the rivals' own. `Problem.either` makes one.

    The parameters are `model` and then each rival's, of which only one rival's count at a time.
    A name that several rivals use gets the rival's name added: `e0_emax`.
    """

    def __init__(
        self, rivals: Any, weights: Any = None, prior: Any = None, description: str = ""
    ) -> None:
        self._stated = _with_flat_curves(_checked(rivals))
        problems = [*self._stated.values()]
        first = problems[0]
        self.description, self.names, self.table = str(description), first.names, None
        self.noise, self.family = first.noise, first.family
        self.cells, self.window, self.period = first.cells, first.window, first.period
        self.rules, renamed = first.rules, _joint_names(self._stated)
        self.symbols = (MODEL, *(symbol for names in renamed for symbol in names.values()))
        self.given_symbols = [*self.symbols]
        labels = Values([*self._stated], labels=True)
        self.domains = (labels, *(domain for rival in problems for domain in rival.domains))
        self._ranges, self.constraints = self.domains, ()  # each rival keeps its own
        self._rows = [tuple(map(self.symbols.index, names.values())) for names in renamed]
        self.means = _joined([rival.means for rival in problems], renamed)
        self.utilities = [*_joined([rival.utilities for rival in problems], renamed)]
        self.derived = _derived(problems, renamed)
        self.shared, self._renamed = (), renamed
        if all(rival.shared and rival.cells.settings == first.cells.settings for rival in problems):
            self.shared = tuple(
                rival.shared[0].by_segment(rival.cells).renamed(names)
                for rival, names in zip(problems, renamed, strict=True)
            )
            if not all(rival.cells.ranges for rival in problems):
                self.cells = replace(self.cells, ranges={})
        else:
            self.cells = replace(self.cells, settings={}, ranges={})
        self.priors = reading.priors(prior, self.symbols, self.domains)
        self._add_priors(weights)
        parts = [
            solved(_whole(rival, rows), None)
            for rival, rows in zip(problems, self._rows, strict=True)
        ]
        whole = _whole(self, tuple(range(len(self.symbols))))
        self._joint = Rivals(whole, parts, [*map(_member, self.domains)])
        self.parts = (self._joint,)

    def _add_priors(self, weights: Any) -> None:
        added = {
            tuple(rows[i] for i in key): prior
            for rival, rows in zip(self._stated.values(), self._rows, strict=True)
            for key, prior in rival.priors.items()
        }
        if weights is not None:
            with about("weights"):
                added[0,] = prior_on(weights, self.domains[0])
        taken = {i for key in added for i in key}
        for key in self.priors:
            if taken & {*key} or not any({*key} <= {*rows} for rows in [(0,), *self._rows]):
                raise InputError(
                    f'the prior of "{listing(self.symbols[i] for i in key)}" is given twice, or '
                    "spans two rivals. State it once, with its own rival."
                )
        self.priors |= added
        chances = self.priors.get((0,), ())
        if not isinstance(chances, tuple) or 0 in chances:
            raise InputError("Give each rival a weight above 0, or leave that rival out.")

    @cached_property
    def templates(self) -> tuple[Template, ...]:
        """The rivals' templates joined, wherever they agree on what their settings are."""
        by_rival = [rival.templates for rival in self._stated.values()]
        means = _joined([[x.mean for x in templates] for templates in by_rival], self._renamed)
        utilities = _joined(
            [[x.utility for x in templates] for templates in by_rival], self._renamed
        )
        joined = []
        for k, templates in enumerate(zip(*by_rival, strict=True)):
            settings = {name: value for x in templates for name, value in x.settings.items()}
            do_agree = all(x.settings.items() <= settings.items() for x in templates)
            if do_agree and settings.keys().isdisjoint(self.symbols):
                joined.append(Template(means[k], utilities[k], settings))
            else:
                joined.append(Template(self.means[k], self.utilities[k], {}))
        return tuple(joined)

    @property
    def rivals(self) -> dict[str, Problem]:
        """Each rival as a problem of its own."""
        by_name = {}
        for (name, rival), rows in zip(self._stated.items(), self._rows, strict=True):
            priors = {tuple(map(rows.index, k)): p for k, p in self.priors.items() if k[0] in rows}
            cells = rival.cells if rival.cells == self.cells else self.cells
            by_name[name] = rival.changed(
                noise=self.noise, cells=cells, rules=self.rules, priors=priors
            )
        return by_name

    def sharing(self, shared: tuple[SharedFormula, ...], cells: Cells) -> Self:
        stated = dict(self._stated)
        for name, curve, names in zip(self._stated, shared, self._renamed, strict=False):
            own_names = {joint: symbol for symbol, joint in names.items()}
            stated[name] = stated[name].sharing((curve.renamed(own_names),), cells)
        return Problem.sharing(self.changed(_stated=stated), shared, cells)

    def only(self, is_kept: np.ndarray) -> Problem:
        if is_kept.all() and not self.cells.segments:
            return self
        rivals = {name: rival.only(is_kept) for name, rival in self.rivals.items()}
        problem = Either(rivals, self.priors.get((0,)), description=self.description)
        problem.whole = self.whole or self
        return problem

    def point(self, theta: Any) -> tuple[sp.Expr, ...]:
        """A value of θ, which names a `model` and gives its parameters, as exact numbers."""
        given = {str(k): x for k, x in theta.items()} if isinstance(theta, Mapping) else {}
        if MODEL.name not in given:
            name, rival = next(iter(self._stated.items()))
            example = ", ".join(f"{symbol}=..." for symbol in rival.symbols)
            raise InputError(f"θ needs a model and its parameters: model={name}, {example}.")
        with about(MODEL.name):
            index = self.domains[0].member(given.pop(MODEL.name))
        rival, rows = [*self._stated.values()][int(index)], self._rows[int(index)]
        plain = {self.symbols[i].name: s for i, s in zip(rows, rival.symbols, strict=True)}
        rival_point = rival.point({plain.get(key, key): x for key, x in given.items()})
        return tuple(self._joint.layout.filled(int(index), index, rival_point))

    def by_param(self, values: Iterable[T]) -> dict[str, T]:
        """The model's label and the values of that rival's parameters, keyed by name."""
        joint = [*values]
        rows = self._rows[[*self._stated].index(str(joint[0]))]
        return {self.symbols[i].name: joint[i] for i in (0, *rows)}

    def in_force(self, points: np.ndarray) -> np.ndarray:
        """Draws of θ, with NaN for the parameters of the rivals that a draw does not name."""
        masked = np.array(points)
        for i, rows in enumerate(self._rows):
            masked[..., rows] = np.where(points[..., :1] == i, points[..., rows], np.nan)
        return masked

    def to_dict(self) -> dict[str, Any]:
        keys = ("params", "arms", "constraints", "derived")
        common = {k: v for k, v in super().to_dict().items() if k not in keys}
        stated = {name: rival.to_dict() for name, rival in self._stated.items()}
        if "utility" in common:
            common["utility"] = next(iter(stated.values()))["utility"]
        models = {name: {k: model[k] for k in keys if k in model} for name, model in stated.items()}
        return common | {"models": models}

    def __repr__(self) -> str:
        return "\n".join(f"{name}: {rival!r}" for name, rival in self._stated.items())


def _checked(rivals: Any) -> dict[str, Problem]:
    if not isinstance(rivals, Mapping) or not 2 <= len(rivals) <= MAX_RIVALS:
        raise InputError(
            f'Rivals are 2 to {MAX_RIVALS} problems by name: {{"emax": ..., "linear": ...}}.'
        )
    by_name = {str(name): checked(rival) for name, rival in rivals.items()}
    first_name, first = next(iter(by_name.items()))
    for name, rival in by_name.items():
        if isinstance(rival, Either) or rival.table is not None:
            raise InputError(f'The rival "{name}" must be formulas, not a table or other rivals.')
        differences = {
            "arms, in the same order": rival.names != first.names,
            "family and sigma": rival.noise.to_dict() != first.noise.to_dict(),
            "utility": rival.utilities != first.utilities,
            "retired arms": rival.cells != first.cells,
            "rules": rival.rules != first.rules,
            "window and period": (rival.window, rival.period) != (first.window, first.period),
        }
        for what in (what for what, differs in differences.items() if differs):
            raise InputError(f'The rivals "{first_name}" and "{name}" need the same {what}.')
    return by_name


def _with_flat_curves(rivals: dict[str, Problem]) -> dict[str, Problem]:
    """The rivals, where one whose mean is the same at every setting has that as its curve."""
    donor = next((rival for rival in rivals.values() if rival.shared), None)
    if donor is None:
        return rivals
    cells, with_curves = donor.cells, dict(rivals)
    starts, arms = range(0, len(cells.names), len(cells.arms)), np.flatnonzero(cells.has_place)
    for name, rival in rivals.items():
        by_segment = [{rival.means[start + k] for k in arms} for start in starts]
        if not rival.shared and all(len(means) == 1 for means in by_segment):
            flat = SharedFormula(tuple(map(set.pop, by_segment)), donor.shared[0].utilities)
            with_curves[name] = rival.sharing((flat,), cells)
    return with_curves


def _joint_names(rivals: Mapping[str, Problem]) -> list[dict[sp.Symbol, sp.Symbol]]:
    """For each rival, its symbols mapped to those of the joint problem."""
    uses = Counter([MODEL, *(symbol for rival in rivals.values() for symbol in rival.symbols)])
    renamed = []
    for name, rival in rivals.items():
        word = re.sub(r"\W+", "_", name, flags=re.ASCII)
        renamed.append(
            {s: sp.Symbol(f"{s}_{word}", real=True) if uses[s] > 1 else s for s in rival.symbols}
        )
    for symbol, count in Counter(s for names in renamed for s in names.values()).most_common(1):
        if count > 1:
            raise InputError(f'Two parameters would both be "{symbol}". Rename one, or its rival.')
    return renamed


def _joined(
    formulas: Sequence[Sequence[sp.Expr]], renamed: Sequence[Mapping[sp.Symbol, sp.Symbol]]
) -> tuple[sp.Expr, ...]:
    """For each arm, one formula that follows `model`."""
    tests = [*(sp.Lt(MODEL, i + sp.S.Half) for i in range(len(renamed) - 1)), True]
    by_arm = []
    for by_rival in zip(*formulas, strict=True):
        branches = [f.xreplace(names) for f, names in zip(by_rival, renamed, strict=True)]
        by_arm.append(sp.Piecewise(*zip(branches, tests, strict=True)))
    return tuple(by_arm)


def _derived(
    rivals: Sequence[Problem], renamed: Sequence[Mapping[sp.Symbol, sp.Symbol]]
) -> dict[str, sp.Expr]:
    """The rivals' derived quantities, with those of one name joined into one formula.

    A quantity has no value under a rival that lacks it.
    """
    cases: dict[str, list[tuple[sp.Expr, sp.Basic]]] = {}
    for i, (rival, names) in enumerate(zip(rivals, renamed, strict=True)):
        for name, quantity in rival.derived.items():
            cases.setdefault(name, []).append(
                (quantity.xreplace(names), abs(MODEL - i) < sp.S.Half)
            )
    for name in cases.keys() & {symbol.name for names in renamed for symbol in names.values()}:
        raise InputError(
            f'"{name}" is a parameter of one rival, and derived in another. Rename one.'
        )
    return {name: sp.Piecewise(*branches) for name, branches in cases.items()}


def _member(domain: Domain) -> sp.Expr:
    if isinstance(domain, Values):
        return domain.numbers[0]
    cell = domain.cells[0]
    return cell.low.expr if cell.is_point else sp.Rational(float(cell.inside()))


def _whole(problem: Problem, params: tuple[int, ...]) -> Part:
    """All of a problem as one part, whose parameters have these numbers in the joint problem."""
    return replace(problem.part(range(len(params)), range(len(problem.names))), params=params)
