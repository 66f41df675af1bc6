"""symbandit replay"""

from typing import Annotated

from typer import Option

import symbandit as sb
from symbandit.cli import options, output


def replay(
    model: options.ModelOrUrl,
    log: options.Log = None,
    policies: options.Policies = None,
    horizon: Annotated[
        int | None, Option(help="Rounds to play. The default is as many as were logged.")
    ] = None,
    among: options.Among = None,
    min_share: options.MinShare = None,
    batch: Annotated[int, Option(help="Rewards arrive after every so many rounds.")] = 1,
    seed: options.Seed = 0,
    arm: options.ArmColumn = "arm",
    reward: options.RewardColumn = None,
    propensity: Annotated[
        str | None, Option(help="The column of each row's chance of its arm.")
    ] = None,
    time: options.TimeColumn = None,
    segment: options.SegmentColumn = None,
    id: options.IdColumn = None,
    now: options.Now = None,
    only: options.Segment = None,
    plot: options.Plot = None,
    json: options.Json = False,
) -> None:
    """Estimate from a log what each policy would have earned."""
    given = locals()
    output.check_targets([plot], [model, log])
    problem, data = options.problem_and_data(given, rows=True)
    table = sb.replay(
        problem,
        data,
        options.split(policies) or None,
        horizon,
        seed,
        among=options.arms(among, problem.cells.arms),
        segment=only,
        min_share=options.shares(min_share),
        batch=batch,
    )
    if json:
        output.as_json(table.attrs | {"policies": table.to_dict("index")})
    else:
        output.say(f"Mean utility a round, over {table.attrs['horizon']:,} rounds:")
        output.table(["policy", "value", "se", "2.5%", "97.5%"], table.itertuples())
        output.say(
            f"The logged experiment earned {table.attrs['logged']:.4g}.", *table.attrs["notes"]
        )
    output.picture(plot, lambda p: p.replay(table))
