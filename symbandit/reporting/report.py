"""The report of an experiment."""

import json
import os
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from symbandit._jax.threads import started
from symbandit.data.cells import MANY_ARMS, Cells
from symbandit.data.files import printable, replacing, strict_json
from symbandit.data.log import read_log
from symbandit.data.names import Among, Arm
from symbandit.data.statistics import Statistics
from symbandit.data.tally import Tally
from symbandit.decision.decision import Question
from symbandit.errors import InputError
from symbandit.inference.fitted import DRAWS, described, landmarks
from symbandit.inference.logs import over_time
from symbandit.inference.prediction import smooth_curve
from symbandit.problem.between_steps import covered
from symbandit.problem.either import Either
from symbandit.problem.problem import Problem, checked
from symbandit.progress import working
from symbandit.reporting.section import Section, traffic
from symbandit.reporting.source import from_database, is_database
from symbandit.run.agent import Agent

_PERIODS_IN_TEXT, _STRETCHES = 6, 8


@working("Reporting")
def report(
    problem: Any,
    data: Any = None,
    baseline: Arm | None = None,
    per_day: float | None = None,
    *,
    max_loss: float = Question.max_loss,
    delta: float = Question.delta,
    margin: float = 0,
    among: Among = None,
    segment: Arm | None = None,
    now: Any = None,
) -> "Report":
    """Sum up an experiment for someone who has to decide. The means may miss the formulas.

    Args:
        problem: The problem; or an `Experiment` or its URL, which needs no data.
        data: A Tally, a data frame, the path of a log, or an `Experiment` or its URL.
        baseline: The arm that lifts are over; by default the first that is not retired.
        per_day: The pulls a day from now on; by default those of the log's last week.
        max_loss: A choice counts as safe once its expected loss is under this share of its utility.
        delta: The error rate of the verdict.
        margin: For the verdict, any arm within this of the best is a right answer.
        among: The arms that may be chosen; all by default.
        segment: One segment to report on; each of them by default.
        now: The present, to which a window counts ages.

    Returns:
        A `Report`. It prints as text, and has a `headline`, a `table`, `to_json` and `to_html`.

    Examples:
        >>> means = {"arm1": 2, "arm2": 3.5, "arm3": 3}
        >>> data = sb.Tally(dict.fromkeys(means, 900), means)
        >>> sb.report(sb.load("three-arm"), data).headline[:23]
        'You can choose arm2 now'
    """
    if is_database(problem) and data is None:
        problem, data = from_database(None, problem, now)
    elif is_database(data):
        problem, data = from_database(checked(problem), data, now)
    elif not (data is None or isinstance(data, Tally)):
        data = read_log(data, now=now, settings=checked(problem).cells.columns)
    elif now is not None:
        raise InputError("A Tally has no time, so now has no use. Give a log, or leave it out.")
    question = Question(baseline, per_day, max_loss, delta, margin, among)
    return Report(*covered(problem, data), question, segment)


def told(agent: Agent, data: Tally | pd.DataFrame | None) -> Statistics:
    """Let an agent observe all the data of an experiment, and return their rows."""
    if isinstance(data, pd.DataFrame):
        # Repeats are gone, so ids would only cost memory. With a source, blanks are pending.
        log = data.drop(columns="id", errors="ignore")
        log.attrs, data = {"source": "The data"} | log.attrs, log
    rows = agent.problem.statistics(data)
    agent.observe(rows)
    return rows


class Report:
    """An experiment summed up. It prints as text, and can be written as JSON or HTML.

    Attributes:
        table: By arm: the `count` and `observed` mean; the `utility`, from `low` to `high` (95%);
            the `lift`, from `lift_low` to `lift_high`; `p_best`; and the expected `loss`.
        sections: A `Section` for each segment, or one under None. It has the `action`, the
            `choice`, the `verdict` and the days `left`.
    """

    def __init__(
        self,
        problem: Problem,
        data: Tally | pd.DataFrame | None,
        question: Question,
        segment: Arm | None = None,
        agent: Agent | None = None,
    ) -> None:
        self.problem, self.data, cells = problem, data, problem.cells
        self.agent = Agent(problem) if agent is None else agent
        self._rows = told(self.agent, data)
        self.question = question = replace(
            question, per_day=question.per_day or traffic(self._rows)
        )
        if segment is not None:
            segment = (cells.segments or ("",))[cells.start(segment) // len(cells.arms)]
        wanted = cells.segments if segment is None and cells.segments else [segment]
        statuses = {name: self.agent.status(question.among, segment=name) for name in wanted}
        self.status = statuses[wanted[0]]
        self._evidence = self.status.evidence
        with started(partial(Section, statuses[name], name, question) for name in wanted) as made:
            _ = self._evidence.sample  # drawn here, while the first verdicts are searched for
            self.sections = {name: x.result() for name, x in zip(wanted, made, strict=True)}
        self.table = pd.concat(section.comparison.table for section in self.sections.values())

    @property
    def headline(self) -> str:
        """What to do, in a sentence for each segment."""
        return "\n".join(section.headline for section in self.sections.values())

    @cached_property
    def draws(self) -> dict[str, xr.Dataset]:
        """The robust posterior behind the report, as `plot.fit`, `predict` and `target` take it."""
        problem, (drawn, tally, _) = self.problem, self._evidence.sample
        theta = np.asarray(drawn.theta)
        columns = problem.in_force(theta).T[:, None]
        variables = {name: (DRAWS, x) for name, x in zip(problem.params, columns, strict=True)}
        for name, values in (("mean", drawn.mean), ("formula", drawn.formula)):
            variables[name] = (*DRAWS, "arm"), values[None]  # type: ignore[assignment]
        draws = xr.Dataset(variables, {"arm": [*problem.names]})
        constants = landmarks(problem, tally)
        if isinstance(problem, Either):
            counts = np.bincount(theta[:, 0].astype(int), minlength=len(problem.rivals))
            constants["p_model"] = xr.DataArray(counts / counts.sum(), {"model": [*problem.rivals]})
        return {
            "posterior": described(problem, draws, theta[None]),
            "constant_data": constants,
        }

    def shares(self, segment: Arm | None = None) -> pd.DataFrame:
        """Each arm's share of the pulls, by the start of each period; empty without two periods.

        Args:
            segment: One segment; by default all are pooled.
        """
        try:
            edges, table = over_time(self.problem, self._rows, segment)
        except InputError:
            return pd.DataFrame()
        pulls = np.asarray(table.pulls)
        start = pd.Index(edges[:-1], name={"M": "date", "f": "day"}.get(edges.dtype.kind, "pull"))
        return pd.DataFrame(
            pulls / np.maximum(pulls.sum(1, keepdims=True), 1), start, self.problem.cells.arms
        )

    def _forecast(self) -> None:
        """Have every section work out the time that is left, on all the cores."""
        with started(partial(getattr, x, "left") for x in self.sections.values()) as forecasts:
            for forecast in forecasts:
                forecast.result()

    def findings(self) -> list[str]:
        """Sentences on how well the formulas hold, and on rows that were held back."""
        status = self.status
        return [
            repr(status.departures),
            status.check.text,
            *self._evidence.assumptions(),
            *status.notes,
        ]

    def to_dict(self) -> dict[str, Any]:
        """All of the report in plain values. With segments, each has its part under `segments`."""
        self._forecast()
        parts = {}
        for segment, section in self.sections.items():
            shares, curve = self.shares(segment), smooth_curve(self.draws["posterior"], segment)
            parts[segment] = section.to_dict() | {
                "curve": curve and curve.band(),
                "shares": {str(start): row.to_dict() for start, row in shares.iterrows()},
            }
        status = self.status
        whole = {"departures": vars(status.departures), "check": vars(status.check)}
        whole |= {"notes": [*self._evidence.assumptions(), *status.notes]}  # type: ignore[dict-item]
        decisions = parts.get(None) or {"headline": self.headline, "segments": parts}
        plain: dict[str, Any] = strict_json(decisions | whole)
        return plain

    def to_json(self, path: str | os.PathLike[str] | None = None) -> str:
        """The report as strict JSON, in which NaN is null and infinity is "inf".

        Args:
            path: A file to write it to as well.
        """
        return _written(json.dumps(self.to_dict(), indent=2), path)

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """One page with its pictures inside, which needs no network and runs no script.

        Args:
            path: A file to write it to as well.
        """
        from symbandit.reporting.page import page  # Matplotlib takes a while to import

        return _written(page(self), path)

    def blocks(self) -> list[str | dict[Any, dict[Any, str]]]:
        """The text in its order: each line as a string, and each table by arm and heading."""
        self._forecast()
        lines: list[str | dict[Any, dict[Any, str]]] = [self.headline]
        for segment, section in self.sections.items():
            lines += ["", *[f"Segment {segment}"] * (segment is not None)]
            lines += [section.comparison.cells(), section.comparison.legend(), ""]
            lines += [*section.rulings(), section.verdict.text, *section.outlook()]
            if len(shares := self.shares(segment)):
                periods = np.linspace(0, len(shares) - 1, _PERIODS_IN_TEXT).round().astype(int)
                shown = _pooled(shares.iloc[np.unique(periods)], self.problem.cells)
                cells = shown.set_axis(shown.index.astype(str)).map("{:.0%}".format).to_dict()
                lines += ["", f"Share of the pulls, by {shares.index.name}:", cells]
        return [*lines, "", *self.findings()]

    def __repr__(self) -> str:
        return printable("\n".join(x if isinstance(x, str) else _aligned(x) for x in self.blocks()))


def _pooled(shares: pd.DataFrame, cells: Cells) -> pd.DataFrame:
    """The shares of many arms in a few columns: by stretches of a setting, or the largest few."""
    if len(cells.arms) <= MANY_ARMS:
        return shares
    is_large = shares.sum().rank(method="first", ascending=False) <= _STRETCHES
    groups = np.where(is_large, cells.arms, "others").astype(object)
    if cells.has_place.any():
        name, values = next(iter(cells.settings)), cells.places[:, 0]
        steps = np.unique(values[cells.has_place])
        for stretch in np.array_split(steps, min(_STRETCHES, len(steps))):
            ends = dict.fromkeys(f"{end:.15g}" for end in stretch[[0, -1]])
            groups[np.isin(values, stretch)] = f"{name} {' to '.join(ends)}"
    return shares.T.groupby(groups, sort=False).sum().T


def _aligned(cells: dict[Any, dict[Any, str]]) -> str:
    rows = [["arm", *next(iter(cells.values()))]]
    rows += [[" ".join(name.split()), *row.values()] for name, row in cells.items()]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([a.ljust(first), *map(str.rjust, b, widths)]).rstrip() for a, *b in rows
    )


def _written(text: str, path: str | os.PathLike[str] | None) -> str:
    if path is not None:
        with replacing(path) as draft:
            draft.write_text(text, encoding="utf-8")
    return text
