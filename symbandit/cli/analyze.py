"""symbandit analyze"""

from types import ModuleType
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import symbandit as sb
from symbandit.cli import options, output
from symbandit.errors import InputError

if TYPE_CHECKING:
    from symbandit.analysis.analysis import Analysis
    from symbandit.analysis.display import Printable
    from symbandit.analysis.lower_bound import LowerBound
    from symbandit.analysis.point import Point


def analyze(
    model: options.Model,
    truth: Annotated[str | None, Option("--truth", "--at", help="Also analyse this θ*.")] = None,
    horizon: Annotated[
        float | None, Option(help="Bound the pulls at θ* after so many rounds.")
    ] = None,
    alpha: Annotated[float, Option(help="The α of UCB-C, for those bounds.")] = 3,
    dispersion: options.Dispersion = None,
    only: options.Segment = None,
    formulas: Annotated[
        bool, Option("--formulas", help="Also ε and the lower bound as formulas in θ*.")
    ] = False,
    latex: Annotated[bool, Option("--latex", help="Print LaTeX, with the problem.")] = False,
    plot: options.Plot = None,
    json: options.Json = False,
) -> None:
    """Say where each arm is best, which arms cost regret, and how much."""
    given = locals()
    output.check_targets([plot], [model])
    if horizon is None:
        options.refuse_unused(analyze, given, ["alpha"], "without --horizon")
    if truth is None and plot is None:
        options.refuse_unused(analyze, given, ["dispersion"], "without --truth or --plot")
    if json:
        options.refuse_unused(analyze, given, ["latex"], "with --json")
    if horizon is not None and truth is None:
        raise InputError("The bounds at a horizon depend on θ*. Add --truth.")
    analysis = sb.analyze(sb.load(model), only)
    has_bound = dispersion is not None or not analysis.problem.noise.is_open
    reports: list[Printable] = [analysis] if analysis.has_map or truth is None else []
    document = _overall(analysis, bool(reports)) if json else {}
    document |= {
        k: getattr(analysis, k) for k in ("epsilon", "lower_bound", "unsolved") if formulas
    }
    if truth is not None:
        point = analysis.at(options.theta(truth, len(analysis.problem.symbols)))
        lower = point.lower_bound(dispersion) if has_bound else None
        reports += [point, lower] if lower else [point]
        document |= {"at": _at(point, lower)} if json else {}
        if horizon is not None:
            bound = point.pull_bound(horizon, alpha)
            reports.append(bound)
            fields = ("horizon", "alpha", "t0", "theorem1", "theorem2", "regret")
            document["pull_bound"] = {"pulls": dict(bound)} | {
                key: getattr(bound, key) for key in fields
            }
    if json:
        output.as_json(document)
    elif latex:
        print(analysis.problem.to_latex(), *(part.to_latex() for part in reports), sep="\n", end="")
    else:
        output.say("\n\n".join(map(repr, reports)))
        for words, formula in analysis.formulas().items() if formulas else ():
            output.say("", f"{words}:", *_cases(formula))
        if truth is not None and not has_bound:
            output.say("", "The lower bound needs a stated sigma, or --dispersion.")
    output.picture(plot, lambda p: _draw(p, analysis, has_bound, dispersion))


def _cases(formula: Any) -> list[str]:
    """A piecewise formula, a line for each case."""
    from symbandit.analysis.display import plain

    unit, cases = formula.as_independent(type(formula.args[-1])) if formula.is_Mul else (1, formula)
    if not getattr(cases, "is_Piecewise", False):
        return [f"  {plain(formula)}"]
    return [f"  {plain(unit * value)}  if {test}" for value, test in cases.args]


def _overall(analysis: "Analysis", is_whole: bool) -> dict[str, Any]:
    has_sets = is_whole and not hasattr(analysis.problem, "rivals")
    fields = ("competitive", "counts", "bounded") if has_sets else ()
    return {key: getattr(analysis, key) for key in ("optimal", *fields, "exact", "notes")}


def _at(point: "Point", bound: "LowerBound | None") -> dict[str, Any]:
    """The analysis at one θ*, for JSON. Exact numbers become their text, such as "1/2"."""
    fields = (
        "theta",
        "best",
        "competitive",
        "bounded",
        "means",
        "gaps",
        "epsilon",
        "epsilon_bounds",
    )
    return {key: getattr(point, key) for key in (*fields, "exact", "notes")} | {
        "witnesses": {name: vars(witness) for name, witness in point.witnesses.items()},
        "lower_bound": bound
        and {key: getattr(bound, key) for key in ("constant", "rates", "lai_robbins")},
    }


def _draw(plot: ModuleType, analysis: "Analysis", has_bound: bool, dispersion: float | None) -> Any:
    import matplotlib.pyplot as plt

    rivals = getattr(analysis.problem, "rivals", {}).values()
    if any(len(rival.symbols) == 1 for rival in rivals):
        return plot.means(analysis)
    if len(analysis.problem.symbols) > 1:
        return plot.regions(analysis)
    if not has_bound:
        return plot.means(analysis)
    upper, lower = plt.subplots(2, figsize=(9, 7.5), height_ratios=(3, 2), layout="constrained")[1]
    plot.lower_bound(analysis, lower, dispersion)
    return plot.means(analysis, upper)
