"""symbandit next"""

import csv
import sys
from collections import Counter
from typing import Annotated, Any

from typer import Option

import symbandit as sb
from symbandit.cli import options, output
from symbandit.errors import InputError

_FORCED = {
    "min_share": "{:,} of these are set aside for minimum shares.",
    "forced_exploration": "{:,} of these are forced by the guard to check a formula, however bad "
    "their arms look.",
}


def next_arm(
    model: options.Model,
    log: options.Log,
    batch: Annotated[
        int | None, Option(help="Plan so many pulls, as a count for each arm.")
    ] = None,
    policy: Annotated[str | None, Option(help="A short form. The default is ts-robust.")] = None,
    among: options.Among = None,
    min_share: options.MinShare = None,
    by: Annotated[
        str | None, Option(help="A column of users. Prints each one's next arm as CSV.")
    ] = None,
    delta: Annotated[float, Option(help="The error rate of the verdict.")] = 0.05,
    margin: options.Margin = 0,
    seed: options.Seed = 0,
    arm: options.ArmColumn = "arm",
    reward: options.RewardColumn = None,
    count: options.CountColumn = None,
    sum: options.SumColumn = None,
    sd: options.SdColumn = None,
    plot: options.Plot = None,
    json: options.Json = False,
) -> None:
    """Read a log, and say what to try next, why, and whether you may stop."""
    output.check_targets([plot], [model, log])
    problem = sb.load(model)
    data = sb.read_log(log, arm=arm, reward=reward, count=count, sum=sum, sd=sd, user=by)
    among, shares = options.arms(among, problem.names), options.shares(min_share)
    if by is not None:
        if batch or plot:
            raise InputError("--by gives one arm for each user. Drop --batch and --plot.")
        _print_users(
            sb.next_arms(
                problem, data, "user", policy, seed, among=among, min_share=shares
            ).rename_axis(by),
            json,
        )
        return
    agent = sb.Agent(problem, policy, seed, min_share=shares)
    agent.observe(data)
    status, verdict, chances = (
        agent.status(among),
        agent.verdict(delta, margin, among),
        agent.probabilities(among),
    )
    plan = Counter(agent.choose(1 if batch is None else batch, among))
    counts = {name: plan[name] for name in problem.names}
    if json:
        found: dict[str, Any] = (
            {"next": status.next, "why": status.why}
            if batch is None
            else {"batch": counts, "made_by": agent.reasons}
        )
        fields = ("candidates", "reasons", "uses_formulas")
        found |= {
            "policy": agent.policy.name,
            "probabilities": chances,
            "tally": vars(status.tally),
        }
        found |= {key: getattr(status, key) for key in fields} | {
            "confidence_set": status.confidence_set.set
        }
        reports = {"check": status.check, "departures": status.departures, "verdict": verdict}
        output.as_json(found | {key: vars(report) for key, report in reports.items()})
    else:
        header, *rows = status.rows()
        column = (
            [f"{chance:.0%}" for chance in chances.values()] if batch is None else counts.values()
        )
        title = "chance" if batch is None else "next batch"
        output.table(
            [*header[:-1], title, header[-1]],
            [(*row[:-1], x, row[-1]) for row, x in zip(rows, column, strict=True)],
        )
        output.say("", *status.findings(), verdict, "")
        if batch is None:
            (name,) = plan
            output.say(f"Next: {name}", f"{status.why} Its chance was {chances[name]:.0%}.")
        else:
            output.say("Next: " + ", ".join(f"{n:,} × {name}" for name, n in counts.items() if n))
            output.say(
                *(_FORCED[why].format(n) for why, n in agent.reasons.items() if why in _FORCED)
            )
    output.picture(
        plot,
        lambda p: (
            p.bands(problem, data)
            if len(problem.symbols) == 1
            else p.fit(sb.posterior(problem, data, seed, robust=True))
        ),
    )


def _print_users(arms: Any, json: bool) -> None:
    from symbandit.data.sheets import as_text

    if json:
        output.as_json({"next": arms.to_dict()})
    else:
        rows = [(arms.index.name, "arm"), *arms.items()]
        csv.writer(sys.stdout, lineterminator="\n").writerows(
            [as_text(output.printable(x)) for x in row] for row in rows
        )
