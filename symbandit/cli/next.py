"""symbandit next"""

import csv
import sys
from collections import Counter
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import symbandit as sb
from symbandit.cli import options, output
from symbandit.errors import InputError

if TYPE_CHECKING:
    from symbandit.run.status import Status


def next_arm(
    model: options.Model,
    log: options.Log,
    batch: Annotated[
        int | None, Option(help="Plan so many pulls, as a count for each arm.")
    ] = None,
    policy: Annotated[str | None, Option(help="A short form. The default is guarded.")] = None,
    among: Annotated[
        list[str] | None, Option(help="An arm that is available. Repeat for several.")
    ] = None,
    min_share: Annotated[list[str] | None, Option(help="A least share: control=0.1.")] = None,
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
    plot: options.Plot = None,
    json: options.Json = False,
) -> None:
    """Read a log, and say what to try next, why, and whether you may stop."""
    output.check_targets([plot], [model, log])
    problem = sb.load(model)
    data = sb.read_log(log, arm=arm, reward=reward, count=count, sum=sum, user=by)
    if among and not set(among) <= set(problem.names):
        among = options.split(among)
    if by is not None:
        if batch or min_share or plot:
            raise InputError(
                "--by gives one arm for each user. Drop --batch, --min-share and --plot."
            )
        _print_users(
            sb.next_arms(problem, data, "user", policy, seed, among=among).rename_axis(by), json
        )
        return
    agent = sb.Agent(problem, policy, seed, min_share=dict(map(_share, min_share or [])))
    agent.observe(data)
    status, verdict, chances = (
        agent.status(among),
        agent.verdict(delta, margin, among),
        agent.probabilities(among),
    )
    plan = Counter(agent.choose(1 if batch is None else batch, among))
    counts = {name: plan[name] for name in problem.names}
    if json:
        found: dict[str, Any] = {"next": next(iter(plan))} if batch is None else {"batch": counts}
        fields = ("candidates", "reasons", "uses_formulas")
        found |= {
            "policy": agent.policy.name,
            "probabilities": chances,
            "tally": vars(status.tally),
        }
        found |= {key: getattr(status, key) for key in fields} | {
            "confidence_set": status.confidence_set.set
        }
        output.as_json(found | {"check": vars(status.check), "verdict": vars(verdict)})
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
        output.say("", *status.remarks(), verdict, "")
        if batch is None:
            (name,) = plan
            output.say(f"Next: {name}", _why(name, status, agent.policy.name, chances[name]))
        else:
            output.say("Next: " + ", ".join(f"{n:,} × {name}" for name, n in counts.items() if n))
            if status.uses_formulas and plan.keys() - set(status.candidates):
                output.say(
                    "Arms that are out get a few pulls if a guard or a minimum share asks for them."
                )
    output.picture(
        plot,
        lambda p: (
            p.bands(problem, data)
            if len(problem.symbols) == 1
            else p.fit(sb.posterior(problem, data, seed))
        ),
    )


def _why(name: str, status: "Status", policy: str, chance: float) -> str:
    if name in status.owed:
        return "It has too little data to check its formula, so the guard gives it a pull."
    how = (
        f"The policy {policy}"
        if status.uses_formulas
        else "Without the formulas, Thompson sampling"
    )
    standing = "is a candidate" if name in status.candidates else "is no candidate by the formulas"
    return f"It {standing}. {how} picks it with a chance of {chance:.0%}."


def _share(text: str) -> tuple[str, float]:
    name, _, share = text.rpartition("=")
    try:
        return name, float(share)
    except ValueError:
        raise InputError(
            f'"{text}" is not a share. Write the arm and a number: control=0.1.'
        ) from None


def _print_users(arms: Any, json: bool) -> None:
    from symbandit.data.sheets import as_text

    if json:
        output.as_json({"next": arms.to_dict()})
    else:
        rows = [(arms.index.name, "arm"), *arms.items()]
        csv.writer(sys.stdout, lineterminator="\n").writerows(
            [as_text(output.printable(x)) for x in row] for row in rows
        )
