"""symbandit next"""

import csv
import sys
from collections import Counter
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import symbandit as sb
from symbandit.cli import options, output
from symbandit.data.files import printable

if TYPE_CHECKING:
    from symbandit.reporting.report import Report
    from symbandit.reporting.section import Section

_LISTED = 0.02
"""Of many arms, those with a larger chance are listed beside the ones that a report shows."""


def next_arm(
    model: options.ModelOrUrl,
    log: options.Log = None,
    batch: Annotated[
        int | None, Option(help="Plan so many pulls, as a count for each arm.")
    ] = None,
    policy: options.Policy = None,
    among: options.Among = None,
    min_share: options.MinShare = None,
    by: Annotated[
        str | None, Option(help="A column of users. Prints each one's next arm as CSV.")
    ] = None,
    baseline: options.Baseline = None,
    per_day: options.PerDay = None,
    max_loss: options.MaxLoss = 0.01,
    delta: options.Delta = 0.05,
    margin: options.Margin = 0,
    seed: options.Seed = 0,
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
    only: options.Segment = None,
    plot: options.Plot = None,
    timeline: Annotated[
        Path | None, Option(help="Write a picture of shares and means over time.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Read a log, and say what to try next, why, and whether you may stop."""
    given = locals()
    output.check_targets([plot, timeline], [model, log])
    problem, data = options.problem_and_data(given)
    among, shares = options.arms(among, problem.cells.arms), options.shares(min_share)
    if by is not None:
        of_one_experiment = "batch", "baseline", "per_day", "max_loss", "delta", "margin", "only"
        why = "with --by, which gives only an arm for each user"
        options.refuse_unused(next_arm, given, [*of_one_experiment, "plot", "timeline"], why)
        _print_users(
            sb.next_arms(
                problem, data, "user", policy, seed, among=among, min_share=shares
            ).rename_axis(by),
            json,
        )
        return
    from symbandit.decision.decision import Question  # it imports JAX, which --help does not need
    from symbandit.reporting.report import Report

    agent, segments = sb.Agent(problem, policy, seed, min_share=shares), problem.cells.segments
    question = Question(baseline, per_day, max_loss, delta, margin, among)
    report, by_segment = Report(problem, data, question, only, agent), {}
    for i, (segment_name, section) in enumerate(report.sections.items()):
        chances, plan = dict.fromkeys(problem.cells.arms, 0.0), Counter[str]()
        if section.status.next is not None:
            chances = agent.probabilities(among, segment=segment_name)
            plan.update(agent.choose(1 if batch is None else batch, among, segment=segment_name))
        counts = None if batch is None else {name: plan[name] for name in problem.cells.arms}
        if json:
            by_segment[segment_name] = _as_json(agent, section, chances, counts)
        else:
            output.say(*["", f"Segment {segment_name}"][i == 0 :] if segments else ())
            _print(agent, section, chances, counts, is_first=i == 0)
    if json:
        output.as_json({"segments": by_segment} if segments else by_segment[None])
    output.picture(timeline, lambda p: p.timeline(problem, data, segment=only))
    output.picture(plot, lambda p: _draw(p, report, only))


def _draw(plot: ModuleType, report: "Report", segment: str | None) -> Any:
    problem = report.problem
    if len(problem.symbols) > 1 or len(report.sections) > 1:
        return plot.fit(report.draws, segment=segment if problem.shared else None)
    among = [problem.cells.arm(k) for k, is_in in enumerate(report.status.allowed) if is_in]
    return plot.bands(problem, report.data, among=among, segment=segment)


def _as_json(
    agent: "sb.Agent", section: "Section", chances: dict[str, float], counts: dict[str, int] | None
) -> dict[str, Any]:
    status = section.status
    document: dict[str, Any] = (
        {"next": status.next, "why": status.why}
        if counts is None
        else {"batch": counts, "made_by": agent.reasons if status.next else {}}
    )
    document |= {"policy": agent.policy.name, "probabilities": chances}
    document |= {key: getattr(status, key) for key in ("candidates", "reasons", "notes")}
    document["confidence_set"] = status.confidence_set.set
    reports = {key: getattr(status, key) for key in ("tally", "adjusted", "check", "departures")}
    return document | {key: vars(report) for key, report in reports.items()} | section.to_dict()


def _print(
    agent: "sb.Agent",
    section: "Section",
    chances: dict[str, float],
    counts: dict[str, int] | None,
    is_first: bool,
) -> None:
    """Print one segment's part. What holds for all segments is said with the first."""
    status, verdict, (header, *rows) = section.status, section.verdict, section.status.rows()
    output.say(section.headline, "")
    if not agent.problem.rules:  # a trial goes by the rules' own posterior
        output.cells(section.comparison.cells(), without=("count", "observed"))
        output.say("")
    amounts, shown = counts or chances, {*section.comparison.shown}
    table, others = [], []
    for row, (arm, amount) in zip(rows, amounts.items(), strict=True):
        if row[0] in shown or chances[arm] > _LISTED:
            table.append((*row[:-1], amount if counts else _percent(amount), row[-1]))
        else:
            others.append(amount)
    if others:
        rest = sum(others) if counts else _percent(sum(others))
        table.append((f"{len(others):,} others", *[None] * (len(header) - 2), rest, None))
    output.table([*header[:-1], "next batch" if counts else "chance", header[-1]], table)
    output.say("", *(*status.notes, *status.findings()) if is_first else (), verdict.text)
    output.say(*section.verdict_notes())
    output.say(*section.outlook(), "")
    if status.next is None:
        output.say(f"Next: none. {status.why}")
    elif counts is None:
        name = status.next
        output.say(f"Next: {name}", f"{status.why} Its chance was {_percent(chances[name])}.")
    else:
        output.say("Next: " + ", ".join(f"{n:,} × {name}" for name, n in counts.items() if n))
        if reserved := agent.reasons.get("min_share"):
            output.say(f"{reserved:,} of these are set aside for minimum shares.")
    if status.next is not None and agent.problem.cohort > 1:
        odds = (f"{name} {_percent(x)}" for name, x in chances.items() if 0 < x < 1)
        drawn = (
            f" It is drawn at random, with the chances {text}." if (text := ", ".join(odds)) else ""
        )
        output.say(f"One choice serves a cohort of {agent.problem.cohort}.{drawn}")


def _percent(chance: float) -> str:
    """A chance as a percentage. Only what is impossible has 0%, and only what is certain 100%."""
    return "<1%" if 0 < chance <= 0.005 else ">99%" if 0.995 <= chance < 1 else f"{chance:.0%}"


def _print_users(arms: Any, json: bool) -> None:
    from symbandit.data.sheets import as_text

    if json:
        output.as_json({"next": arms.to_dict()})
    else:
        rows = [(arms.index.name, "arm"), *arms.fillna("").items()]
        csv.writer(sys.stdout, lineterminator="\n").writerows(
            [as_text(printable(x)) for x in row] for row in rows
        )
