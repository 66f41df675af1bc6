"""symbandit report"""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

import symbandit as sb
from symbandit.cli import options, output


def report(
    model: options.ModelOrUrl,
    log: options.Log = None,
    baseline: options.Baseline = None,
    per_day: options.PerDay = None,
    max_loss: options.MaxLoss = 0.01,
    delta: options.Delta = 0.05,
    margin: options.Margin = 0,
    among: options.Among = None,
    only: options.Segment = None,
    arm: options.ArmColumn = "arm",
    reward: options.RewardColumn = None,
    count: options.CountColumn = None,
    sum: options.SumColumn = None,
    mean_column: options.MeanColumn = None,
    sd: options.SdColumn = None,
    se: options.SeColumn = None,
    cumulative: options.Cumulative = None,
    time: options.TimeColumn = None,
    segment: options.SegmentColumn = None,
    id: options.IdColumn = None,
    now: options.Now = None,
    html: Annotated[Path | None, Option(help="Also write the report to this HTML file.")] = None,
    json: options.Json = False,
) -> None:
    """Say what to do, what each arm earns, and how many days are left."""
    given = locals()
    output.check_targets([html], [model, log])
    problem, data = options.problem_and_data(given)
    summary = sb.report(
        problem,
        data,
        baseline,
        per_day,
        max_loss=max_loss,
        delta=delta,
        margin=margin,
        among=options.arms(among, problem.cells.arms),
        segment=only,
    )
    if json or not sys.stdout.isatty():
        output.say(summary.to_json() if json else summary)
    else:  # the tables have to fit the terminal
        for block in summary.blocks():
            if isinstance(block, str):
                output.say(block)
            else:
                output.cells(block)
    if html:
        summary.to_html(html)
