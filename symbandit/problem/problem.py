"""The statement of a structured bandit problem."""

import copy
import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, Self, TypeVar

import numpy as np
import sympy as sp

from symbandit.calculus.cells import Cell
from symbandit.calculus.real import Real
from symbandit.data import dates, records
from symbandit.data.cells import Cells
from symbandit.data.records import Data
from symbandit.data.statistics import Statistics
from symbandit.data.tables import read_means
from symbandit.errors import InputError, quoted
from symbandit.problem import constraints as narrowing
from symbandit.problem import latex, parts, reading
from symbandit.problem.arms import named, per_arm
from symbandit.problem.conditions import ParameterSet, ProductSet, holds, joined
from symbandit.problem.derived import quantities
from symbandit.problem.domain import Values, describe
from symbandit.problem.families.catalogue import family_named
from symbandit.problem.formula import MEAN, about, written
from symbandit.problem.noise import Noise
from symbandit.problem.prior import OWN_OBJECT, SIGMA, stated_prior
from symbandit.problem.rules import Rules, rules_for
from symbandit.problem.segments import Statement, aliases_by_segment, paired
from symbandit.problem.settings import LISTED, formulas
from symbandit.problem.shared import SharedFormula, Template, ranges_of
from symbandit.progress import working

T = TypeVar("T")
_BY_CELL = "means", "utilities", "templates"
_BY_PARAMETER = "symbols", "given_symbols", "domains", "_ranges"


class Problem:
    """Arms whose mean rewards are known formulas of hidden parameters.

    Args:
        arms: The arms' names mapped to the formulas of their means, each as text, SymPy or a
            number. `each` and `grid` make such a mapping for arms that share a formula.
        params: The parameters' names or symbols, each mapped to a closed range `(low, high)`, a
            range in text such as `"(0, 1]"`, a set of values, or a SymPy Interval, Union,
            FiniteSet or Range.
        sigma: The standard deviation of Gaussian rewards: one number, one for each arm, or a
            prior. If it is left out, it is estimated from the data.
        family: The kind of reward: "gaussian", "bernoulli" for rewards of 0 and 1, "poisson" for
            counts, or "tweedie" for amounts that are often 0.
        power: For "tweedie", the variance grows as the mean to this power; 1.5 by default.
        prior: Parameters mapped to NumPyro distributions, to text such as `"Normal(0, 1)"`, or to
            weights on a finite set; or one joint distribution. A prior is truncated to the
            domain. A parameter without one is uniform.
        utility: What is maximised, as a formula in `mean`: one for all arms, or one for each. By
            default it is the mean itself.
        constraints: Conditions that narrow Θ, such as `["a <= b", "a < 0 or b < 0"]`.
        window: How long a reward may take to come in, such as "7d". A row of a log counts once it
            is this old, and a reward that is still blank is then 0.
        period: The time within which arms are compared if rewards drift; a day by default.
        retired: Arms whose data count, but which are never chosen or named best.
        segments: Groups that each have their own best arm, as lists of one length by name:
            `{"country": ["US", "DE"]}`. Lists of text name the segments, and lists of numbers are
            settings that formulas can use. `by` lets a parameter differ between them.
        rules: The `Rules` of a dose trial, which every policy obeys.
        derived: Quantities to report, such as an ED90, as names mapped to formulas in the
            parameters. Each becomes a variable of the posterior.
        description: A sentence on what the model is for.

    Attributes:
        names: The arms' names in their order. With segments, each pair of an arm and a segment
            has one, such as "6 (US)".

    Examples:
        >>> arms = sb.each("exp(a - b*price)", price=[5, 10])
        >>> params = {"a": (0, 3), "b": (0, 1)}
        >>> sb.Problem(arms, params, family="poisson", utility="price*mean").names
        ('5', '10')
    """

    whole: "Problem | None" = None
    """For a problem of only some cells, the one that it was cut from."""

    def __init__(
        self,
        arms: Any,
        params: Mapping[Any, Any],
        sigma: Any = None,
        *,
        family: str = "gaussian",
        power: float | None = None,
        prior: Any = None,
        utility: Any = None,
        constraints: Any = None,
        window: Any = None,
        period: Any = None,
        retired: Any = (),
        segments: Mapping[str, Iterable[Any]] | None = None,
        rules: Rules | Mapping[str, Any] | None = None,
        derived: Mapping[str, Any] | None = None,
        description: str = "",
    ) -> None:
        self.description, arms = str(description), named(arms)
        if not isinstance(params, Mapping) or not params:
            raise InputError('params must map each parameter to its range: {"theta": (0, 1)}.')
        stated, cells = paired(Statement(arms, params, sigma, prior, utility), segments)
        self.cells: Cells = cells.retiring(retired)
        self.names: tuple[str, ...] = cells.names
        self.window = dates.duration("window", window)
        self.period = dates.duration("period", period)
        self.given_symbols, self.symbols, self.domains = reading.parameters(stated.params)
        self._read_constraints(constraints, stated.arms.values())
        self.noise = Noise(family_named(family, power=power), stated.sigma, self.names)
        self.family: str = self.noise.family.name
        self.rules = rules_for(rules, self.cells, self.noise.family)
        self._read_formulas([*arms.values()], [*stated.arms.values()], stated.utility)
        self.derived = quantities(derived, self.symbols)
        self.priors = reading.priors(stated.prior, self.symbols, self.domains)
        self.parts = self._split(self._proven_sound())

    @classmethod
    def from_table(cls, means: Any, sigma: Any = None, **options: Any) -> "Problem":
        """Make a problem from a table of means, with a row for each θ and a column for each arm.

        A frame's index, or a file's first column, names the rows.

        Args:
            means: A data frame, a 2-D array, or the path of a file.
            sigma: The standard deviation of Gaussian rewards, as for `Problem`.
            **options: Other arguments of `Problem`, such as `family` or `prior`.

        Returns:
            The problem.

        Examples:
            >>> table = pd.DataFrame({"drama": [2.5, 4], "comedy": [4, 3]}, ["young", "old"])
            >>> sb.analyze(sb.Problem.from_table(table)).at("old").best
            ('drama',)
        """
        table = read_means(means)
        is_named = str(table.index.name).isidentifier() and table.index.name not in (None, "mean")
        rows = Values(list(table.index), labels=table.index.dtype.kind not in "iuf")
        arms = {name: table[name].to_numpy() for name in table.columns}
        return cls(arms, {table.index.name if is_named else "theta": rows}, sigma, **options)

    @staticmethod
    def either(rivals: Mapping[str, "Problem"], weights: Any = None) -> "Problem":
        """A problem in which one of several rival formulas is true, and nobody knows which.

        Sets and candidates are the unions of the rivals' own, and posteriors weigh each rival by
        its evidence. A value of θ names a `model` and gives that rival's parameters.

        Args:
            rivals: Two or more problems by name, with the same arms, family, σ and utility.
            weights: The rivals' prior chances, as a list or by name; equal by default.

        Returns:
            The joint problem. Its `rivals` are the problems by name.

        Examples:
            >>> line = sb.Problem(sb.each("b*x", x=[1, 2, 3]), {"b": (-1, 1)}, sigma=1)
            >>> bump = sb.Problem(sb.each("c*x*(4 - x)", x=[1, 2, 3]), {"c": (0, 1)}, sigma=1)
            >>> both = sb.Problem.either({"line": line, "bump": bump})
            >>> sb.analyze(both).at(model="bump", c=0.5).best
            ('2',)
        """
        from symbandit.problem.either import Either  # it inherits from this class

        return Either(rivals, weights)

    def _read_constraints(self, given: Any, arms: Collection[Any]) -> None:
        """Read the constraints. One on a single continuous parameter becomes part of its range."""
        known = {symbol.name: symbol for symbol in self.symbols}
        names_by_segment = [{**known, **aliases} for aliases in aliases_by_segment(arms)]
        self.constraints = narrowing.read(given, names_by_segment)
        if self.constraints and any(isinstance(arm, list | np.ndarray) for arm in arms):
            raise InputError("Constraints need formulas. From a table, remove the rows instead.")
        self._ranges = self.domains
        self.domains = tuple(
            narrowing.narrowed(symbol, domain, self.constraints)
            for symbol, domain in zip(self.symbols, self._ranges, strict=True)
        )

    @cached_property
    def _ties(self) -> dict[sp.Basic, set[int]]:
        """The constraints that are not part of a range, each with its parameters' numbers."""
        numbers = {symbol: i for i, symbol in enumerate(self.symbols)}
        params_by_condition = {
            condition: {numbers[s] for s in condition.free_symbols}
            for condition in self.constraints
        }
        return {
            tie: params
            for tie, params in params_by_condition.items()
            if len(params) > 1 or isinstance(self._ranges[min(params)], Values)
        }

    def _read_formulas(self, unpaired: Sequence[Any], arms: Sequence[Any], utility: Any) -> None:
        self.table: np.ndarray | None = None
        if any(isinstance(arm, list | np.ndarray) for arm in arms):
            self.table = reading.table(self.by_name(arms), self.domains)
            arms = [LISTED] * len(arms)
        elif any(isinstance(d, Values) and d.labels for d in self.domains):
            raise InputError("Formulas cannot use text labels. List each arm's means, one a label.")
        utilities = per_arm("utility", MEAN if utility is None else utility, self.names, MEAN)
        stated = self.by_name(arms)
        self.means, self.utilities = formulas(stated, utilities, self.symbols, self.domains)
        self.shared, self.cells = SharedFormula.of(
            unpaired, arms, utilities, self.symbols, self.cells
        )

    @cached_property
    def templates(self) -> tuple[Template, ...]:
        """Each cell's formulas as compiled code takes them, with its settings apart."""
        expanded = [Template(*pair, {}) for pair in zip(self.means, self.utilities, strict=True)]
        if not self.shared:
            return tuple(expanded)
        (shared,) = self.shared
        return shared.templates(self.cells, expanded, self.symbols, ranges_of(self.domains))

    def _proven_sound(self) -> set[int]:
        """The cells whose formulas need no check of their own, since the shared one passes."""
        link = self.noise.family.link
        args = self.cells, self.symbols, ranges_of(self.domains), (link.low, link.high)
        return {cell for shared in self.shared for cell in shared.sound(*args)}

    @working("Checking the formulas")
    def _split(self, sound: Collection[int]) -> tuple[parts.Part, ...]:
        pairs = zip(self.means, self.utilities, strict=True)
        named = [mean.free_symbols | utility.free_symbols for mean, utility in pairs]
        uses = np.array([[symbol in used for symbol in self.symbols] for used in named], int)
        solved = []
        for params, arms in parts.groups(uses, [*self.priors, *map(list, self._ties.values())]):
            if not arms:
                name = self.symbols[params[0]]
                raise InputError(f'No arm depends on the parameter "{name}". Use it or remove it.')
            solved.append(parts.solved(self.part(params, arms), self.table, sound))
        return tuple(solved)

    def sharing(self, shared: tuple[SharedFormula, ...], cells: Cells) -> Self:
        """A copy that knows the cells and the formula which its arms were expanded from."""
        problem = self.changed(shared=shared, cells=cells)
        problem.parts = tuple(map(copy.copy, self.parts))
        for part in problem.parts:
            part.templates = tuple(problem.templates[k] for k in part.arms)
        return problem

    @property
    def separate_models(self) -> list[parts.Part]:
        """The independent parts; for rival formulas, the rivals."""
        return [model for part in self.parts for model in getattr(part, "rivals", [part])]

    def part(self, params: Sequence[int], arms: Sequence[int]) -> parts.Part:
        """The part that has the parameters and the arms with these numbers."""
        symbols = tuple(self.symbols[i] for i in params)
        conditions = [condition for condition, tied in self._ties.items() if tied <= {*params}]
        return parts.Part(
            tuple(params),
            tuple(arms),
            tuple(self.names[k] for k in arms),
            symbols,
            tuple(self.domains[i] for i in params),
            tuple(self.means[k] for k in arms),
            tuple(self.utilities[k] for k in arms),
            tuple(self.templates[k] for k in arms),
            self.noise.family,
            narrowing.Constraint(conditions, symbols) if conditions else None,
        )

    @cached_property
    def arms(self) -> dict[str, Any]:
        """Each arm's mean: a formula in the symbols that were given, or a table's column."""
        if self.table is not None:
            return self.by_name(self.table.T)
        as_given = dict(zip(self.symbols, self.given_symbols, strict=True))
        return self.by_name(mean.xreplace(as_given) for mean in self.means)

    @property
    def params(self) -> dict[str, sp.Set]:
        """Each parameter's domain, by name."""
        return {s.name: d.set for s, d in zip(self.symbols, self.domains, strict=True)}

    @cached_property
    def domain(self) -> sp.Set:
        """Θ, whose points list the parameters in their order."""
        first, *others = self.params.values()
        ranges = ProductSet(first, *others) if others else first
        return ParameterSet(self.symbols, joined(sp.And, [*self._ties]), ranges)

    @property
    def sigma(self) -> np.ndarray:
        """Each arm's stated σ, or 1/2 for Bernoulli rewards. Raises InputError if it has none."""
        if self.noise.scales is None:
            remedy = (
                "State one"
                if self.noise.family.takes_sigma
                else f"{self.family.title()} rewards have none"
            )
            raise InputError(f"This needs a stated sigma. {remedy}; or simulate, which needs none.")
        return self.noise.scales

    @property
    def mean_range(self) -> list[Cell]:
        """The means that the reward family allows."""
        return self.noise.family.link.means.cells()

    @property
    def is_plain(self) -> bool:
        """Whether the utility is the mean itself."""
        return all(part.is_plain for part in self.parts)

    @cached_property
    def utility_needs_theta(self) -> bool:
        """Whether a utility names a parameter, so that a mean alone does not fix it."""
        return any(utility.free_symbols - {MEAN} for utility in self.utilities)

    @property
    def cohort(self) -> int:
        """The rounds that one choice serves."""
        return (self.rules.cohort if self.rules else None) or 1

    @property
    def blanks_become_zero(self) -> bool:
        """Whether a blank counts as 0 once the window has closed. In a trial it never does."""
        return self.window is not None and self.rules is None

    def with_sigma(self, sigma: Any) -> "Problem":
        """The same problem with another σ, or a prior on it."""
        return self.changed(noise=Noise(self.noise.family, sigma, self.names))

    def changed(self, **attributes: Any) -> Self:
        """A copy with other values of attributes that the parts do not depend on."""
        problem, kind = object.__new__(type(self)), type(self)
        stated = {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(kind, name, None), cached_property)
        }
        vars(problem).update(stated, **attributes)
        return problem

    def only(self, is_kept: np.ndarray) -> "Problem":
        """The problem of some cells, without segments and without the parameters of the others."""
        if is_kept.all() and not self.cells.segments:
            return self
        kept = np.flatnonzero(is_kept).tolist()
        params, cells = self.params_of(kept), self.cells.only(kept)
        symbols = {self.symbols[i] for i in params}
        segment = kept[0] // len(self.cells.arms)
        problem = self.changed(
            whole=self.whole or self,
            cells=cells,
            names=cells.names,
            noise=self.noise.only(kept),
            table=None if self.table is None else self.table[:, kept],
            shared=tuple(x.of_segment(segment) for x in self.shared if cells.settings),
            constraints=[x for x in self.constraints if x.free_symbols <= symbols],
            derived={name: x for name, x in self.derived.items() if x.free_symbols <= symbols},
            priors={
                tuple(map(params.index, key)): prior
                for key, prior in self.priors.items()
                if key[0] in params
            },
            **{name: _some(getattr(self, name), kept) for name in _BY_CELL},
            **{name: _some(getattr(self, name), params) for name in _BY_PARAMETER},
        )
        problem.parts = problem._split(sound=range(len(kept)))
        return problem

    def with_cells(self, cells: Cells, **by_cell: Any) -> Self:
        """The problem on other cells of its shared formula, with all that is by cell."""
        problem = self.changed(cells=cells, names=cells.names, **by_cell)
        problem.parts = problem._split(problem._proven_sound())
        return problem

    def params_of(self, cells: Sequence[int]) -> list[int]:
        """The parameters that these cells depend on, and any that are tied to those."""
        used = {
            s for k in cells for f in (self.means[k], self.utilities[k]) for s in f.free_symbols
        }
        params = {i for i, s in enumerate(self.symbols) if s in used or self.table is not None}
        params = params or {0}  # cells with constant means still make a problem
        ties = [*map(set, self.priors), *self._ties.values()]
        while more := {i for tie in ties if params & tie for i in tie} - params:
            params |= more
        return sorted(params)

    def statistics(self, data: Data) -> Statistics:
        """A Tally, a data frame or a log file, checked against the arms and the reward family."""
        rows = records.read_statistics(data, self.cells, self.noise.family)
        if self.window:
            records.refuse_stray_time(rows, self.window)
        if self.rules:
            records.refuse_guessed_order(rows)
        return rows

    def point(self, theta: Any) -> tuple[sp.Expr, ...]:
        """A value of θ as exact numbers, after checking that it lies in Θ."""
        if isinstance(theta, Mapping):
            given = {reading.position("θ", key, self.symbols): x for key, x in theta.items()}
        else:
            given = dict(enumerate(theta if np.ndim(theta) == 1 else [theta]))
        if sorted(given) != list(range(len(self.symbols))):
            example = ", ".join(f"{symbol}=..." for symbol in self.symbols)
            raise InputError(f"θ needs one value for each parameter: {example}.")
        numbers = []
        for i, symbol in enumerate(self.symbols):
            with about(symbol.name):
                numbers.append(self.domains[i].member(given[i]))
        at = dict(zip(self.symbols, numbers, strict=True))
        for condition in self._ties:
            if not holds(condition, at, slack=1e-13):
                raise InputError(f'θ breaks the constraint "{written(condition)[:80]}".')
        return tuple(numbers)

    def shown(self, point: Sequence[sp.Expr]) -> tuple[sp.Basic, ...]:
        """A value of θ with a label in place of its number."""
        first = self.domains[0]
        if isinstance(first, Values) and first.labels:
            return first.shown[point[0]], *point[1:]
        return tuple(point)

    def label(self, point: Sequence[sp.Expr]) -> float | str:
        """A value of θ for a table or an axis: a number if it is one, else text."""
        values = self.by_param(float(x) if x.is_number else str(x) for x in self.shown(point))
        if len(values) == 1:
            return next(iter(values.values()))
        return ", ".join(f"{k}={x if isinstance(x, str) else f'{x:g}'}" for k, x in values.items())

    def readable(self, theta: np.ndarray) -> dict[str, float | str]:
        """A computed value of θ as floats and labels, by parameter."""
        first, values = self.domains[0], theta.tolist()
        if isinstance(first, Values) and first.labels:
            values[0] = first.labels[int(values[0])]
        return self.by_param(values)

    def by_param(self, values: Iterable[T]) -> dict[str, T]:
        """One value for each parameter, keyed by its name."""
        return dict(zip((symbol.name for symbol in self.symbols), values, strict=True))

    def in_force(self, points: np.ndarray) -> np.ndarray:
        """Draws of θ, with the parameters on the last axis, as users get them."""
        return points

    def by_name(self, values: Iterable[T]) -> dict[str, T]:
        """One value for each arm, keyed by its name."""
        return dict(zip(self.names, values, strict=True))

    @cached_property
    def payoffs(self) -> tuple[sp.Expr, ...]:
        """Each arm's utility as a formula in the parameters."""
        by_arm = {
            k: payoff
            for part in self.parts
            for k, payoff in zip(part.arms, part.payoffs, strict=True)
        }
        return tuple(by_arm[k] for k in range(len(by_arm)))

    def evaluate(self, point: Sequence[sp.Expr]) -> tuple[list[Real], list[Real]]:
        """Each arm's mean and utility at exact numbers."""
        if isinstance(table := self.parts[0], parts.Table) and self.table is not None:
            row = table.row(point)
            means, payoffs = zip(*(table.exact(row, k) for k in table.arms), strict=True)
        else:
            means, payoffs = self.means, self.payoffs
        at = dict(zip(self.symbols, point, strict=True))
        with about("A formula"):
            return [Real.at(f, at) for f in means], [Real.at(f, at) for f in payoffs]

    def to_dict(self) -> dict[str, Any]:
        """Write the problem as a dictionary that is fit for JSON, with the keys of a model file."""
        model: dict[str, Any] = {"description": self.description} | self.noise.to_dict()
        model["params"] = {
            s.name: d.to_dict() for s, d in zip(self.symbols, self._ranges, strict=True)
        }
        text = partial(written, names=self.symbols)
        columns = map(text, self.means) if self.table is None else self.table.T.tolist()
        model["arms"] = self.by_name(columns)
        if not self.is_plain:
            model["utility"] = [*map(text, self.utilities)]
        model["prior"] = self._stated_priors()
        if self.constraints:
            model["constraints"] = [*map(text, self.constraints)]
        if self.rules:
            model["rules"] = self.rules.to_dict()
        if self.derived:
            model["derived"] = {name: text(quantity) for name, quantity in self.derived.items()}
        if self.shared:
            model["curve"] = [shared.to_dict(self.cells) for shared in self.shared]
        lengths = {"window": self.window, "period": self.period}
        model |= {key: dates.in_words(length) for key, length in lengths.items() if length}
        return model | self.cells.to_dict()

    def _stated_priors(self) -> dict[str, Any]:
        return {
            ", ".join(self.symbols[i].name for i in key): stated_prior(prior)
            for key, prior in self.priors.items()
        }

    def to_latex(self, standalone: bool = False) -> str:
        """Write the arms, Θ and the prior as LaTeX, for a paper.

        Args:
            standalone: Whether to make it a whole file for pdflatex.

        Returns:
            The LaTeX source, which needs the packages amsmath and amssymb.
        """
        return latex.document(latex.statement(self), standalone)

    @cached_property
    def own_priors(self) -> dict[str, Any]:
        """The priors that are objects of the user's own, by the keys of `to_dict`."""
        texts = self._stated_priors() | {SIGMA: self.noise.to_dict().get("sigma")}
        pairs = zip(texts.items(), [*self.priors.values(), self.noise.sigma_prior], strict=True)
        return {key: prior for (key, text), prior in pairs if text == OWN_OBJECT}

    @cached_property
    def statement(self) -> tuple[str | int, ...]:
        """What tells this problem from all others: the rest of `to_dict`, and then its curve."""
        stated = self.to_dict()
        curve = json.dumps(stated.pop("curve", None))
        return json.dumps(stated), *map(id, self.own_priors.values()), curve

    @property
    def _identity(self) -> tuple[str | int, ...]:
        """The statement without its curve: arms listed one by one equal those of one curve."""
        return self.statement[:-1]

    @property
    def fingerprint(self) -> str | None:
        """The statement as text; None if it holds a user's own code."""
        is_built_in = type(self.noise.family).__module__.startswith("symbandit.")
        return str(self.statement) if is_built_in and not self.own_priors else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Problem) and (self is other or self._identity == other._identity)

    def __hash__(self) -> int:
        return hash(self._identity)

    def __reduce__(self) -> tuple[Any, ...]:
        from symbandit.problem.model_file import from_dict  # it imports this module

        return from_dict, (self.to_dict(), self.own_priors)

    def __repr__(self) -> str:
        lines = [f"Problem with {len(self.names)} arms and {self.family} rewards"]
        lines += [f"  {name} in {describe(members)}" for name, members in self.params.items()]
        lines += [f"  where {written(condition)}" for condition in self.constraints[:20]]
        if self.table is None:
            lines += [f"  {name}: {mean}" for name, mean in self.arms.items()][:20]
        return "\n".join(lines)


def _some(values: Sequence[T], indices: Sequence[int]) -> tuple[T, ...]:
    return tuple(values[i] for i in indices)


def checked(problem: Any) -> Problem:
    """`problem`, if it is one."""
    if not isinstance(problem, Problem):
        raise InputError(
            f"Expected a Problem, not {quoted(problem)}. Get one from load or Problem."
        )
    return problem
