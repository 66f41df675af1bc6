"""A price test with late results, drift or segments: `python timing.py [STUDY ...]`."""

import sys
import tempfile
import tracemalloc
from functools import lru_cache, partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pandas as pd
from policies import QUIET, ratio
from report import row, seconds, table
from scipy.special import expit, logit

import symbandit as sb
from symbandit.data.arrays import TallyArrays
from symbandit.data.dates import DAY
from symbandit.data.statistics import TIMED, Statistics
from symbandit.inference.logs import counted
from symbandit.inference.periods import summed
from symbandit.inference.timeline import Timeline, Usable
from symbandit.run.block import LateRewards

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import shop

RUNS, A_DAY, PIECE, WAIT = 500, 2000, 125, 7
LIFTS = {
    "steady": lambda day: 1 + 0 * day,
    "late": lambda day: 1 + 0 * day,
    "promotion": lambda day: np.where(day // 7 == 3, 2.5, 1),
    "weekday cycle": lambda day: 1 + 0.3 * np.sin(2 * np.pi * day / 7),
    "doubling": lambda day: 1 + day / day[-1],
}
LOGS = {"steady": ["time"], "late": ["time and window", "time", "no time"]}
PROBLEMS = {False: shop.problem(), True: shop.problem(window=f"{WAIT}d")}


@lru_cache(maxsize=4096)
def pieces(day):
    """A day's visitors in a random order, as counts and sales by piece and arm."""
    counts, sales = np.frombuffer(day).reshape(2, -1).astype(int)
    cells = np.repeat(np.arange(2 * len(counts)), np.r_[counts - sales, sales])
    cells = np.random.default_rng([*counts, *sales]).permutation(cells).reshape(-1, PIECE)
    found = (cells[..., None] == np.arange(2 * len(counts))).sum(1).reshape(-1, 2, len(counts))
    return found.sum(1), found[:, 1]


def logged(log, wait, job, days):
    """What an agent makes of the log: purchases show at once, and other rows after `wait` days."""
    counts, sums, step = days.counts, days.sums, A_DAY
    if log == "no time":
        split = (pieces(np.r_[own].tobytes()) for own in zip(counts, sums, strict=True))
        (counts, sums), step = map(np.concatenate, zip(*split, strict=True)), PIECE
    index, arms = np.indices(counts.shape).reshape(2, -1)
    counts, sums, day = counts.ravel(), sums.ravel(), index * step // A_DAY
    shown, zeros = np.where(day > day[-1] - wait, sums, counts), np.zeros(len(arms))
    when = (zeros - np.inf, 1.0 * index * step) if log == "no time" else (day * DAY, zeros + TIMED)
    results = arms, shown, sums, sums * (1 - sums / shown.clip(1)), (shown - 1).clip(0), *when
    blanks = arms, counts - shown, zeros + np.nan, zeros, zeros, *when
    problem = PROBLEMS["window" in log]
    rows = Statistics(problem.names, *results).joined(Statistics(problem.names, *blanks))
    return Timeline.of(problem, rows.at(rows.counts > 0), day[-1] * DAY)


def told(wait, job, days):
    """The finished days, with the true levels taken out by maximum likelihood."""
    done = max(len(days.counts) - wait, 0)
    counts, sums, levels = (
        days.counts[:done],
        days.sums[:done].sum(0),
        job.timing.levels[:done, None],
    )
    exposure = (counts * np.exp(levels)).sum(0)
    effects = logit(((sums + 1e-9) / (exposure + 1)).clip(0, 0.5))
    for _ in range(8):
        rates = expit(effects + levels)
        information = (counts * rates * (1 - rates)).sum(0) + 1e-300
        effects += (sums > 0) * ((sums - (counts * rates).sum(0)) / information).clip(-1, 1)
    means = expit(effects)
    worth = np.where(sums > 0, information / (means * (1 - means)), exposure).round()
    means, pending = means * (sums > 0), days.counts[done:].sum(0)
    columns = worth * means, worth * means * (1 - means), (worth - 1).clip(0), pending
    tally = TallyArrays(worth, *columns)
    return SimpleNamespace(usable=Usable(tally, tally, tally, 0 * pending, ()))


def at_face_value(*args):
    """The plain tally of all results so far."""
    timeline = logged("time", *args)
    tally = summed(timeline.table)
    return SimpleNamespace(usable=Usable(tally, tally, tally, 0 * tally.counts, ()))


def study(case, view, rates, policy, days, **options):
    middle = rates.mean()
    levels = logit(middle * LIFTS[case](np.arange(days))) - logit(middle)
    wait = WAIT * (case == "late")
    with patch.object(LateRewards, "timeline", lambda self, days: view(wait, self._job, days)):
        return sb.simulate(
            PROBLEMS[False],
            sb.Means(rates),
            policy,
            days * A_DAY,
            RUNS,
            batch=A_DAY,
            drift=levels,
            **QUIET,
            **options,
        ).squeeze("policy")


def default(cases=LIFTS):
    table("world", "log", "wrong verdicts", "any verdict", "regret ÷ that with the truth told")
    for case in cases:
        best = study(case, told, shop.RATES, "ids", 28)["regret"].values[:, -1]
        for log in LOGS.get(case, ["time", "no time"]):
            found = study(case, partial(logged, log), shop.RATES, "ids", 28, delta=0.05)
            shares = (
                found["stop_wrong"].any("verdict"),
                found["stop_round"].notnull().any("verdict"),
            )
            share = "{:.2f} ± {:.2f}".format(*ratio(found["regret"].values[:, -1], best))
            row(case, log, *(f"{float(x.mean()):.1%}" for x in shares), share)


def ignored():
    table("world", "wrong verdicts if it is ignored")
    for case in ("late", "promotion"):
        found = study(case, at_face_value, shop.RATES, "ids", 28, delta=0.05)
        row(case, f"{float(found['stop_wrong'].any('verdict').mean()):.1%}")


def clear(cases=LIFTS):
    table(
        "world", "log", "wrong verdicts", "stops at 9.99", "mean day", "÷ that with the truth told"
    )
    for case in cases:

        def days(view, case=case):
            found = study(case, view, shop.CLEAR, "uniform", 56, delta=0.05)
            own = found.sel(verdict="stop")
            return found, own["stop_round"].where(~own["stop_wrong"]).values / A_DAY

        best = np.nanmean(days(told)[1])
        for log in LOGS.get(case, ["time", "no time"]):
            found, own = days(partial(logged, log))
            shares = found["stop_wrong"].any("verdict").mean(), np.isfinite(own).mean()
            mean = np.nanmean(own)
            row(
                case, log, *(f"{float(x):.1%}" for x in shares), f"{mean:.1f}", f"{mean / best:.2f}"
            )


def segments(runs=40, count=8):
    """Real agents. Each run has its own slope, and a level of its own for each segment."""
    names, params = [f"s{i}" for i in range(count)], {"a": sb.by("land", (-5, 0)), "b": (0, 0.4)}
    joint, regrets = shop.problem(params=params, segments={"land": names}), np.zeros((2, runs))
    for run in range(runs):
        rng = np.random.default_rng(run)
        rates = expit(rng.uniform(-3, -2, (count, 1)) - rng.uniform(0.06, 0.14) * shop.PRICES)
        gaps = (revenue := rates * shop.PRICES).max(1, keepdims=True) - revenue
        one = sb.Agent(joint, seed=run)
        apart = [(sb.Agent(PROBLEMS[False], seed=count * run + i), None) for i in range(count)]
        for way, agents in enumerate(([(one, name) for name in names], apart)):
            for _ in range(28):
                plans = [agent.choose(A_DAY // count, segment=own) for agent, own in agents]
                for i, (agent, own) in enumerate(agents):
                    arms = pd.Index(joint.cells.arms).get_indexer(plans[i])
                    agent.observe(
                        plans[i], 1.0 * (rng.random(len(arms)) < rates[i, arms]), segment=own
                    )
                    regrets[way, run] += gaps[i, arms].sum()
    table("segments", "regret of one agent", "of one for each", "ratio")
    row(count, *(f"{x:,.0f}" for x in regrets.mean(1)), "{:.2f} ± {:.2f}".format(*ratio(*regrets)))


def reading():
    """A year of rows with ids and times to the second, from the file to the adjusted tally."""
    table("rows", "seconds", "peak MB")
    for rows in (10**6, 10**7):
        log = shop.visits(365, lifts=LIFTS["doubling"](np.arange(365)), a_day=rows // 365 + 1)
        log["date"] += pd.to_timedelta(log.groupby("date").cumcount() * 86_000 * 365 // rows, "s")
        with tempfile.TemporaryDirectory() as folder:
            shop.as_known(log).to_csv(path := Path(folder) / "log.csv", index_label="visit")
            del log

            def read(path=path):
                assert len(counted(PROBLEMS[True], sb.read_log(path, id="visit")).notes) == 2

            took = seconds(read)
            tracemalloc.start()
            read()
            row(f"{rows:,}", f"{took:.1f}", f"{tracemalloc.get_traced_memory()[1] / 1e6:,.0f}")
            tracemalloc.stop()


if __name__ == "__main__":
    for each in (default, ignored, clear, segments, reading):
        if each.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            each()
