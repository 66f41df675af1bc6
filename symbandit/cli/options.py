"""Arguments and options that several commands share."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import symbandit as sb
from symbandit.errors import InputError, without_password

Model = Annotated[str, Argument(help="A model file, or the name of a built-in model.")]
ModelOrUrl = Annotated[
    str, Argument(help="A model file or a built-in's name; or an experiment's URL, with no log.")
]
Log = Annotated[
    str | None,
    Argument(
        help="A CSV of (arm, reward) rows or (arm, count, sum) totals; or an experiment's URL."
    ),
]
Policy = Annotated[
    str | None,
    Option(help="A short form. The default is ids; for a trial, crm or ts-robust."),
]
Delta = Annotated[float, Option(help="The error rate of the verdict.")]
Baseline = Annotated[str | None, Option(help="The arm that lifts are over; the first by default.")]
PerDay = Annotated[
    float | None, Option(help="Pulls a day; by default those of the log's last week.")
]
MaxLoss = Annotated[
    float,
    Option(help="A choice is safe once its expected loss is under this share of its utility."),
]
Json = Annotated[bool, Option("--json", help="Print JSON instead of tables.")]
Plot = Annotated[Path | None, Option(help="Write the picture to this file.")]
Seed = Annotated[int, Option(help="Fixes all randomness.")]
Policies = Annotated[
    list[str] | None, Option("--policy", "--policies", help="Short forms; repeat, or use commas.")
]
Margin = Annotated[float, Option(help="An arm within this of the best counts as best.")]
Among = Annotated[list[str] | None, Option(help="An arm that is available. Repeat for several.")]
MinShare = Annotated[list[str] | None, Option(help="A share of rounds set aside: control=0.1.")]
Dispersion = Annotated[
    float | None, Option(help="The true dispersion, or σ², if the model leaves it open.")
]
SdColumn = Annotated[
    str | None, Option("--sd", help="The column of standard deviations, for totals.")
]
MeanColumn = Annotated[
    str | None, Option("--mean-column", help="The column of mean rewards, in place of sums.")
]
SeColumn = Annotated[
    str | None, Option("--se", help="The column of the means' standard errors, in place of --sd.")
]
Cumulative = Annotated[
    bool | None, Option(help="Whether each row of totals includes its arm's earlier ones.")
]
ArmColumn = Annotated[str, Option("--arm", help="The log's column of arms.")]
RewardColumn = Annotated[str | None, Option("--reward", help="The log's column of rewards.")]
CountColumn = Annotated[str | None, Option("--count", help="The column of counts, for totals.")]
SumColumn = Annotated[str | None, Option("--sum", help="The column of summed rewards, for totals.")]
TimeColumn = Annotated[str | None, Option("--time", help="The column of each pull's date or time.")]
SegmentColumn = Annotated[str | None, Option("--segment", help="The column of segments.")]
IdColumn = Annotated[str | None, Option("--id", help="A column of ids. Repeated rows count once.")]
Now = Annotated[
    str | None, Option(help="The present: by default a log's latest time, or for a URL the clock.")
]
Segment = Annotated[str | None, Option("--for", help="One segment of the model.")]

_COLUMNS = ("arm", "reward", "count", "sum", "sd", "se", "propensity", "time", "segment", "id")
_URLS: dict[str, str] = {}


def hidden(arguments: Sequence[str]) -> list[str]:
    """The arguments with stars for passwords, which no message may show. `url` puts them back."""
    masked = [*map(without_password, arguments)]
    _URLS.update(zip(masked, arguments, strict=True))
    return masked


def url(argument: str) -> str:
    """A URL as it was typed."""
    return _URLS.get(argument, argument)


def problem_and_data(given: Mapping[str, Any], rows: bool = False) -> tuple["sb.Problem", Any]:
    """The problem and data that a command's `model`, `log`, `now` and columns name.

    A database gives its totals, or with `rows` a row for each unit.
    """
    from symbandit.problem.between_steps import covered
    from symbandit.reporting.source import from_database, is_database  # --help needs no SymPy

    model, log = given["model"], given["log"]
    columns = {role: given[role] for role in _COLUMNS if given.get(role) not in (None, role)}
    columns |= {"user": given["by"]} if given.get("by") else {}
    columns |= {"mean": given["mean_column"]} if given.get("mean_column") else {}
    if not is_database(model if log is None else log):
        if log is None:
            raise InputError(
                "The log is missing. Give a model and its log, or an experiment's URL."
            )
        named = {role: given[role] for role in _COLUMNS if role in given}
        loaded = sb.load(model)
        reading = {"now": given["now"], "cumulative": given.get("cumulative")}
        rows_read = sb.read_log(log, settings=loaded.cells.columns, **reading | named | columns)
        return covered(loaded, rows_read)
    for role in columns:
        raise InputError(f"An experiment has no columns to name. Leave out the one for the {role}.")
    if given.get("cumulative") is not None:
        raise InputError("An experiment sums up its own results. Leave out --cumulative.")
    problem = None if log is None else sb.load(model)
    return from_database(problem, url(log or model), given["now"], rows=rows)


def refuse_unused(
    command: Callable[..., None], given: Mapping[str, Any], names: Sequence[str], why: str
) -> None:
    """Refuse each of the command's named options that was given, since it would have no effect."""
    defaults = inspect.signature(command).parameters
    for name in (name for name in names if given[name] != defaults[name].default):
        option = "for" if name == "only" else name.replace("_", "-")
        raise InputError(f"--{option} has no effect {why}. Leave it out.")


def split(values: list[str] | None) -> list[str]:
    """The items of an option that may be repeated or hold commas."""
    return [item.strip() for value in values or () for item in value.split(",") if item.strip()]


def numbers(option: str, values: list[str] | None) -> list[float]:
    """The numbers of an option that may be repeated or hold commas."""
    try:
        return [*map(float, split(values))]
    except ValueError:
        raise InputError(f"{option} takes numbers with commas between them: 0.1,0.25.") from None


def arms(values: list[str] | None, names: Sequence[str]) -> list[str] | None:
    """The arms of --among. Commas part them, unless they belong to a name."""
    return split(values) if values and not set(values) <= set(names) else values or None


def shares(values: list[str] | None) -> dict[str, float]:
    """The shares of --min-share, by arm."""
    by_arm = {}
    for text in values or []:
        name, _, share = text.rpartition("=")
        try:
            by_arm[name] = float(share)
        except ValueError:
            raise InputError(
                f'"{text}" is not a share. Write the arm and a number: control=0.1.'
            ) from None
    return by_arm


def theta(text: str, count: int) -> Any:
    """A value of θ as typed: `0.5`, `a=0.5,b=0.02`, or `0.5,0.02` in the parameters' order."""
    if "=" not in text:
        return split([text]) if count > 1 else text
    pairs = [[word.strip() for word in item.split("=")] for item in text.split(",")]
    if any(len(pair) != 2 for pair in pairs) or len({pair[0] for pair in pairs}) < len(pairs):
        raise InputError(f'"{text}" is not a value of θ. Name each parameter once: a=0.5,b=0.02.')
    return dict(pairs)
