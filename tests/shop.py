"""A price test in time, drawn by NumPy apart from symbandit's own draws."""

import numpy as np
import pandas as pd
from scipy.special import expit

import symbandit as sb

PRICES = np.arange(5.99, 18, 2).round(2)
RATES = expit(-2.55 - 0.09 * PRICES)
CLEAR = RATES * [1, 1, 1.5, 1, 1, 1, 1]
START = pd.Timestamp("2026-03-02")


def problem(prices=PRICES, **options):
    params = options.pop("params", {"a": (-5, 0), "b": (0, 0.4)})
    arms = sb.each("expit(a - b*price)", price=prices)
    return sb.Problem(arms, params, family="bernoulli", utility="price*mean", **options)


def visits(days, rates=RATES, lifts=1, shares=None, a_day=2000, seed=0):
    """A row for each visitor. `lifts` and `shares` may differ by day."""
    rng, day = np.random.default_rng(seed), np.repeat(np.arange(days), a_day)
    shares = np.broadcast_to(1.0 if shares is None else shares, (days, len(rates)))
    arms = np.concatenate([rng.choice(len(rates), a_day, p=own / own.sum()) for own in shares])
    bought = rng.random(len(day)) < rates[arms] * np.broadcast_to(lifts, days)[day]
    date = START + pd.to_timedelta(day, "D")
    return pd.DataFrame({"date": date, "arm": PRICES[arms].astype(str), "reward": 1.0 * bought})


def as_known(log, wait=7):
    """Purchases show at once, and the other rows stay blank for so many days."""
    is_young = log["date"] > log["date"].max() - pd.Timedelta(days=wait)
    return log.assign(reward=log["reward"].mask(is_young & (log["reward"] == 0)))


def totals(log):
    return log.groupby(["date", "arm"])["reward"].agg(["count", "sum"]).reset_index()


def agent_on(problem, log, folder, policy="ts", **roles):
    """An agent that has read the log from a file."""
    log.to_csv(folder / "log.csv", index=False)
    agent = sb.Agent(problem, policy)
    agent.observe(folder / "log.csv", **roles)
    return agent


def serve(experiment, days, rates=RATES, a_day=300, seed=0, **options):
    """Visitors come for so many days, sales alone are recorded, and each day ends in an update."""
    rng, rates = (
        np.random.default_rng(seed),
        dict(zip(experiment.problem.names, rates, strict=True)),
    )
    for day in range(days):
        time = (START + pd.Timedelta(days=day, hours=9)).to_pydatetime()
        for i in range(a_day):
            if rng.random() < rates[experiment.assign(f"{day}-{i}", time=time).arm]:
                experiment.record(f"{day}-{i}", 1, time=time)
        experiment.update(now=START + pd.Timedelta(days=day + 1), **options)
