"""An experiment in a database, and its report: `python serving.py [NAME ...]`; see `ALL`."""

import itertools
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import psycopg
import sqlalchemy as sa
from report import row, seconds, table
from scipy.special import expit

import symbandit as sb

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import crowd
import postgres
import shop

ALL = "crashes", "rates", "memory", "replay", "coverage", "days_left"


def databases():
    """A name, and a function that gives the URL of an empty one."""
    with tempfile.TemporaryDirectory() as folder, postgres.Server() as server:
        numbers = itertools.count()
        yield "SQLite", lambda: f"sqlite:///{folder}/{next(numbers)}.db"
        yield "PostgreSQL", server.database


def crashes():
    table("database", "units", "sent twice", "kills", "updates", "faults")
    for name, new in databases():
        with tempfile.TemporaryDirectory() as folder:
            kills, updates, repeats, faults = crowd.served(new(), 100_000, folder)
        row(name, "100,000", f"{repeats:,}", kills, updates, faults or "none")


def rates(count=1000):
    """The bare insert is the driver's own, into the same table, on a connection that stays open."""
    table("database", "bare inserts a second", "assignments a second", "÷ bare")
    for name, new in databases():
        experiment = sb.Experiment.create(url := new(), shop.problem(window="1d"))
        if name == "SQLite":
            bare, mark = sqlite3.connect(url.removeprefix("sqlite:///"), isolation_level=None), "?"
        else:
            bare, mark = psycopg.connect(url, autocommit=True), "%s"
        insert = f"INSERT INTO symbandit_assignments VALUES ({mark}, '', '5.99', 0.5, 0)"
        ways = (
            lambda unit, bare=bare, insert=insert: bare.execute(insert, [unit]),
            experiment.assign,
        )
        units = map(str, np.random.default_rng(0).permutation(10 * count))
        times = [
            [
                seconds(lambda way=way, units=units: [*map(way, itertools.islice(units, count))])
                for way in ways
            ]
            for _ in range(5)
        ]
        plain, ours = count / np.median(times, 0)
        row(name, f"{plain:,.0f}", f"{ours:,.0f}", f"{ours / plain:.2f}")
        bare.close()


def memory():
    table("database", "units", "`update`, seconds", "peak MB")
    code = (
        "import sys, symbandit as sb; sb.Experiment(sys.argv[1]).update(); "
        "print(next(x for x in open('/proc/self/status') if 'VmHWM' in x).split()[1])"
    )
    for (name, new), count in ((own, count) for own in databases() for count in (10**5, 10**7)):
        experiment = sb.Experiment.create(url := new(), shop.problem(window="1d"))
        start, step = int(shop.START.timestamp()) * 10**6, 28 * 86_400 * 10**6 // count
        numbers = "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + {} FROM n WHERE i < {})"
        unit, time = "CAST(i + 100000000 AS TEXT)", f"{start} + CAST(i AS BIGINT) * {step}"
        with experiment._database.transaction() as connection:
            for rows, every, values in (
                ("assignments", 1, f"{unit}, '', (5 + 2 * (i % 7)) || '.99', 0.14, {time}"),
                ("rewards", 29, f"{unit}, {unit}, 1, {time}"),
            ):
                source = numbers.format(every, count - every)
                connection.execute(
                    sa.text(f"{source} INSERT INTO symbandit_{rows} SELECT {values} FROM n")
                )
        peak = []
        command = [sys.executable, "-c", code, url]
        took = seconds(
            lambda peak=peak, command=command: peak.append(int(subprocess.check_output(command)))
        )
        row(name, f"{count:,}", f"{took:.0f}", peak[0] // 1024)


def replay(runs=200):
    prices, rates = shop.PRICES[:4], np.array([0.3, 0.27, 0.16, 0.1])
    problem, covered = shop.problem(prices, window="1h"), []
    for run in range(runs):
        with tempfile.TemporaryDirectory() as folder:
            experiment = sb.Experiment.create(f"sqlite:///{folder}/a.db", problem, seed=run)
            shop.serve(experiment, 8, rates, a_day=400, seed=run)
            log = experiment.log()
        for among, value in ((None, (prices * rates).mean()), (prices[3], prices[3] * rates[3])):
            found = sb.replay(problem, log, "uniform", seed=run, among=among).iloc[0]
            covered.append(found["low"] <= value <= found["high"])
    table("replayed policy", "intervals that cover its value")
    for name, count in zip(
        ("even shares", "the worst price"), np.reshape(covered, (-1, 2)).sum(0), strict=True
    ):
        row(name, f"{count} of {runs}")


def played(agent, means, per_day, rng):
    """One more day, in the shares of 200 choices of the policy, with the floor of `update`."""
    problem, plan = agent.problem, agent.choose(200)
    agent.cancel()
    shares = np.maximum([plan.count(arm) / 200 for arm in problem.names], 0.05 / len(means))
    counts = np.maximum(rng.multinomial(per_day, shares / shares.sum()), 1)
    if problem.family == "bernoulli":
        found = rng.binomial(counts, means) / counts
    else:
        found = rng.normal(means, problem.sigma / counts**0.5)
    agent.observe(sb.Tally(problem.by_name(counts), problem.by_name(found)))


def _shop(rng):
    means = expit(rng.uniform(-3, -2) - rng.uniform(0.04, 0.14) * shop.PRICES)
    return means, lambda means: means * shop.PRICES


def _emax(rng):
    (e0, emax, ed50), doses = rng.uniform([-0.5, 0, 0.05], [1, 1.5, 6]), np.arange(5)
    return e0 + emax * doses / (ed50 + doses), lambda means: means - 0.05 * doses


def coverage(runs=150):
    """It takes the report's table from the agent, which spares the verdict."""
    from symbandit.decision.comparison import Comparison

    table("model", "formulas", "intervals", "cover the lift", "of the leader")
    cases = ("shop", shop.problem(), _shop, 2000), ("emax", sb.load("emax"), _emax, 50)
    for (name, problem, draw, per_day), off in itertools.product(cases, (0, 0.3)):
        covered, leaders = [], []
        for run in range(runs):
            agent, rng = sb.Agent(problem, seed=run), np.random.default_rng(run)
            means, utility = draw(rng)
            means = means + off * means.std() * rng.normal(size=len(means))
            means = np.maximum(means, 0.001) if name == "shop" else means
            for _ in range(10):
                played(agent, means, per_day, rng)
            status, true = agent.status(), utility(means)
            found = Comparison.of(
                problem, status.draws.payoffs, status.tally, problem.cells.active, None
            )
            lifts = true / true[0] - 1 if found.is_relative else true - true[0]
            is_in = (found.table["lift_low"] <= lifts) & (lifts <= found.table["lift_high"])
            covered += [*is_in.iloc[1:]]
            leaders += [is_in[found.leader]] * (found.leader != found.baseline)
        row(
            name,
            f"off {off}" if off else "right",
            f"{len(covered):,}",
            f"{np.mean(covered):.1%}",
            f"{np.mean(leaders):.1%}",
        )


def days_left(runs=60):
    problem, found = shop.problem(), []
    for run in range(runs):
        agent, rng = sb.Agent(problem, seed=run), np.random.default_rng(run)
        means = _shop(rng)[0]
        for _ in range(5):
            played(agent, means, 2000, rng)
        (low, _, high), days = (
            sb.report(problem, agent.tally, per_day=2000).sections[None].left["loss"],
            0,
        )
        while days <= high:
            payoffs = agent.status().draws.payoffs
            if payoffs.max(1).mean() <= 1.01 * payoffs.mean(0).max():
                break
            played(agent, means, 2000, rng)
            days += 1
        found += [np.sign(days - np.clip(days, low, high))] * (high > 0)
    table("a safe choice came", "before the range", "within it", "after it")
    row("experiments", *(found.count(side) for side in (-1, 0, 1)))


if __name__ == "__main__":
    for name in sys.argv[1:] or ALL:
        globals()[name]()
