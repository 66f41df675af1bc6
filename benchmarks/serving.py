"""An experiment in a database, and its report: `python serving.py [NAME ...]`; see `ALL`."""

import itertools
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import many_arms
import numpy as np
import psycopg
import sqlalchemy as sa
from report import row, seconds, table
from scipy.special import expit

import symbandit as sb
from symbandit.data.cells import FLOOR
from symbandit.serving.shares import floored

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import crowd
import postgres
import shop

ALL = "crashes", "rates", "memory", "replay", "coverage", "safe_choice", "days_left"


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
    """One more day, in the shares that `update` would publish."""
    problem, chances = agent.problem, np.array([*agent.probabilities().values()])
    has_floor = problem.cells.spread(problem.cells.active)
    shares = floored(chances, 0 * chances, FLOOR * has_floor / has_floor.sum())
    counts = rng.multinomial(per_day, shares / shares.sum())
    if problem.family == "bernoulli":
        observed = rng.binomial(counts, means) / counts.clip(1)
    else:
        observed = rng.normal(means, problem.sigma / counts.clip(1) ** 0.5)
    agent.observe(sb.Tally(problem.by_name(counts), problem.by_name(observed)))


def compared(agent):
    """The report's comparison, taken from the agent, which spares the verdict."""
    return agent.status().evidence.comparison(agent.problem.cells.active, None)


def _shop(rng):
    means = expit(rng.uniform(-3, -2) - rng.uniform(0.04, 0.14) * shop.PRICES)
    return means, lambda means: means * shop.PRICES


def _emax(rng):
    (e0, emax, ed50), doses = rng.uniform([-0.5, 0, 0.05], [1, 1.5, 6]), np.arange(5)
    return e0 + emax * doses / (ed50 + doses), lambda means: means - 0.05 * doses


def _missed(draw, off):
    """Truths in which each arm is off by a normal error of so many times the spread."""

    def truth(run):
        rng = np.random.default_rng(run)
        means, utility = draw(rng)
        means = means + off * means.std() * rng.normal(size=len(means))
        means = np.maximum(means, 0.001) if draw is _shop else means
        return means, utility(means)

    return truth


def _bent(name, case):
    return lambda run: [x[many_arms.CASES.index(case)] for x in many_arms.truths(name, run)]


def _coverage_cases():
    """Each case's name, its problem, its truth in a run, and its traffic a day."""
    few = ("the shop", shop.problem(), _shop, 2000), ("`emax`", sb.load("emax"), _emax, 50)
    for (name, problem, draw, per_day), off in itertools.product(few, (0, 0.3)):
        yield (name, f"off {off}" if off else "right"), problem, _missed(draw, off), per_day
    for name, per_day in (("101 prices, 1 to 5% †", 2000), ("96 times of day, counts", 400)):
        label = name.removesuffix(" †"), "off 0.3"
        yield label, many_arms.model(name), _bent(name, "off 0.3"), per_day


def coverage(runs=100):
    table("model", "formulas", "lifts covered", "the leader's lift", "the best setting")
    for label, problem, truth, per_day in _coverage_cases():
        lifts_covered, leaders, settings = [], [], []
        for run in range(runs):
            agent, rng = sb.Agent(problem, seed=run), np.random.default_rng([run, 1])
            means, utilities = truth(run)
            for _ in range(10):
                played(agent, means, per_day, rng)
            comparison = compared(agent)
            first, rows = utilities[0], comparison.table
            lifts = utilities / first - 1 if comparison.is_relative else utilities - first
            is_in = (rows["lift_low"] <= lifts) & (lifts <= rows["lift_high"])
            lifts_covered += [*is_in.iloc[1:]]
            leaders += [is_in[comparison.leader]] * (comparison.leader != comparison.baseline)
            ((_, low, high),) = comparison.best_setting.values()
            settings.append(low <= problem.cells.places[utilities.argmax(), 0] <= high)
        row(*label, *(f"{np.mean(x):.1%}" for x in (lifts_covered, leaders, settings)))


def safe_choice(runs=100, days=28):
    """When the report's rule lets the experiment end, under the default and under `ts-robust`."""
    table("model", "policy", "safe within 28 days", "mean day, at most 28", "mean loss")
    many = "101 prices, 1 to 5% †"
    for name, problem, truth, per_day, count in [
        ("the shop", shop.problem(), _missed(_shop, 0.3), 2000, runs),
        ("`emax`", sb.load("emax"), _missed(_emax, 0.3), 50, runs),
        ("101 prices", many_arms.model(many), _bent(many, "off 0.3"), 2000, runs // 2),
    ]:
        for policy in ("ids", "ts-robust"):
            options = {"batch": per_day, "checkpoints": days, "max_loss": 0.01, "progress": False}
            results = [
                sb.simulate(
                    problem, sb.Means(truth(run)[0]), policy, days * per_day, 1, run, **options
                )
                for run in range(count)
            ]
            day, loss = (np.ravel([x[key] for x in results]) for key in ("safe_round", "safe_loss"))
            capped = np.fmin(day / per_day, days)
            mean_day = f"{capped.mean():.1f} ± {capped.std() / count**0.5:.1f}"
            row(
                name,
                f"`{policy}`",
                f"{np.isfinite(day).mean():.0%}",
                mean_day,
                f"{np.nanmean(loss):.2%}",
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
            if compared(agent).lead.is_safe(0.01):
                break
            played(agent, means, 2000, rng)
            days += 1
        found += [np.sign(days - np.clip(days, low, high))] * (high > 0)
    table("a safe choice came", "before the range", "within it", "after it")
    row("experiments", *(found.count(side) for side in (-1, 0, 1)))


if __name__ == "__main__":
    for name in sys.argv[1:] or ALL:
        globals()[name]()
