"""symbandit start, update and revise"""

from typing import Annotated

from typer import Argument, Option

import symbandit as sb
from symbandit.cli import options, output

Url = Annotated[str, Argument(help="The database, such as sqlite:///prices.db.")]


def start(
    model: options.Model,
    url: Url,
    complete: Annotated[
        bool, Option("--complete", help="Every unit gets a record, so no window is needed.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Start an experiment in a database, which workers can then serve."""
    experiment = sb.Experiment.create(options.url(url), sb.load(model), complete=complete)
    _print(experiment, "Started", json)


def update(
    url: Url,
    policy: options.Policy = None,
    min_share: options.MinShare = None,
    floor: Annotated[
        float, Option(help="Each arm gets at least an even part of this share of the traffic.")
    ] = 0.05,
    seed: options.Seed = 0,
    now: options.Now = None,
    json: options.Json = False,
) -> None:
    """Refit an experiment on its results, and publish new shares."""
    experiment = sb.Experiment(options.url(url))
    experiment.update(policy, min_share=options.shares(min_share), floor=floor, seed=seed, now=now)
    _print(experiment, "Updated", json)


def revise(model: options.Model, url: Url, json: options.Json = False) -> None:
    """Give an experiment a changed model, and keep its data."""
    experiment = sb.Experiment(options.url(url))
    experiment.revise(sb.load(model))
    _print(experiment, "Revised", json)


def _print(experiment: "sb.Experiment", done: str, json: bool) -> None:
    """Print the shares that are in force."""
    problem, rows = experiment.problem, experiment.shares()
    shares = dict.fromkeys(problem.names, 0.0)
    for row in rows[rows["publication"] == rows["publication"].max()].itertuples():
        shares[problem.names[problem.cells.index(row.arm, row.segment or None)]] = row.share
    if json:
        output.as_json({"shares": shares})
    else:
        output.say(f"{done} the experiment. New units get these shares:")
        output.table(["arm", "share"], [(name, f"{x:.1%}") for name, x in shares.items()])
