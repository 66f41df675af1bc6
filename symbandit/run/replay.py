"""What other policies would have earned, estimated from a log.

Each policy is simulated on the log's rewards, resampled by arm with inverse propensity weights.
Its value is the best arm's utility less its regret a round. Bayesian bootstrap copies of the log
(Rubin, 1981) give the bias that is taken off, and the variance. To that are added the noise of
the runs, and the effect of one more extreme reward of each arm.

`arms`, `rewards` and `weights` have an entry for each finished row of the log.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from symbandit._jax.backend import in_float64
from symbandit._jax.keys import MAX_SEED
from symbandit.data.log import Log
from symbandit.data.names import Among, Arm
from symbandit.data.statistics import Statistics
from symbandit.errors import InputError, whole_number
from symbandit.inference.logs import counted
from symbandit.notes import Kind, without_kind
from symbandit.policies.catalogue import default_policy
from symbandit.policies.user_policy import Policies
from symbandit.problem.between_steps import covered
from symbandit.problem.problem import Problem
from symbandit.progress import working
from symbandit.run.simulate import simulate
from symbandit.run.truth import Resample
from symbandit.sets.engine import Engine, engine_of

LEAST_ROWS = 20
_LONGEST = 20_000
_BOOTSTRAPS = 32
_RUNS = 8
_ALARM = 1e-5


@in_float64
@working("Replaying")
def replay(
    problem: Problem,
    data: Log,
    policies: Policies | None = None,
    horizon: int | None = None,
    seed: int = 0,
    *,
    among: Among = None,
    segment: Arm | None = None,
    min_share: Mapping[Any, float] | None = None,
    batch: int = 1,
) -> pd.DataFrame:
    """Estimate each policy's mean utility a round, had it run in place of the logged experiment.

    The policies play against the log's own rewards, drawn by arm and weighted by the inverse
    of the `propensity` column if there is one. The formulas are not trusted for the rewards.
    Error bars, and a correction for luck in the log, come from bootstrap copies of it.

    Args:
        problem: The problem.
        data: A data frame or the path of a log, with a row for each reward. The rows have a time,
            or else are in the order of the pulls.
        policies: Policies or their short forms; a mapping gives them labels. By default they are
            that of `Agent`, and beside it "uniform", "ts" and "ts-c".
        horizon: The rounds to play; by default as many as were logged, up to 20,000.
        seed: Fixes all randomness.
        among: The arms that are available, if not all are.
        segment: The one whose rows to replay, if the problem has segments.
        min_share: The least share of the rounds for some arms, such as `{"control": 0.1}`.
        batch: Rewards arrive only after every so many rounds.

    Returns:
        A data frame with a row for each policy. It has the `value`, its standard error `se`, and a
        95% interval from `low` to `high`. Its `attrs` have the `horizon`, the `logged` policy's
        own mean utility, and `notes` on rows that were held back.

    Examples:
        >>> log = pd.DataFrame({"arm": ["arm1", "arm2", "arm3"] * 30, "reward": [2, 3.5, 3] * 30})
        >>> table = sb.replay(sb.load("three-arm"), log, "uniform")
        >>> round(float(table.loc["uniform", "value"]), 1)
        2.8
    """
    problem, data = covered(problem, data)
    rows, _, notes = counted(problem, data)
    cells, available = problem.cells, problem.cells.available(among, segment)
    among = [*map(cells.arm, np.flatnonzero(available).tolist())]
    in_segment = cells.beside(available)
    is_replayed = np.isin(np.arange(len(available)), in_segment)
    is_replayed[in_segment] = cells.active | (rows.by_cell.counts[in_segment] >= LEAST_ROWS)
    problem, rows = problem.only(is_replayed), rows.at(is_replayed[rows.arms])
    engine, numbers = engine_of(problem), is_replayed.cumsum() - 1
    rows = replace(rows, names=problem.names, arms=numbers[rows.arms])
    policies = [default_policy(problem), "uniform", "ts", "ts-c"] if policies is None else policies
    arms, rewards, weights = rows.weighted_rows()
    _check_support(rows, arms, weights)
    horizon = (
        min(len(arms), _LONGEST)
        if horizon is None
        else whole_number("horizon", horizon, 1, len(arms))
    )
    rng = np.random.default_rng(whole_number("seed", seed, 0, MAX_SEED))

    def frame(scales: np.ndarray | float) -> pd.DataFrame:
        inverse = 1 / (weights * scales)
        names = pd.Categorical.from_codes(arms, pd.Index(problem.names))
        return pd.DataFrame(
            {"arm": names, "reward": rewards, "propensity": inverse / inverse.max()}
        )

    def values(scales: Sequence[np.ndarray | float], runs: int) -> tuple[xr.DataArray, ...]:
        truths = [Resample(frame(scale)) for scale in scales]
        result = simulate(
            problem,
            truths,
            policies,
            horizon,
            runs,
            seed,
            checkpoints=1,
            among=among,
            min_share=min_share,
            batch=batch,
        )
        means = [
            np.bincount(arms, weights * scale * rewards) / np.bincount(arms, weights * scale)
            for scale in scales
        ]
        tops = [
            float(engine.utility(scale)[problem.cells.available(among)].max()) for scale in means
        ]
        last = result.isel(round=-1)  # a trial's rules may have ended it before the horizon
        pulls = last["pulls"].sum("arm")
        return xr.DataArray(tops, dims="truth") - last["regret"] / pulls, last["pulls"] / pulls

    plain, shares = (x.isel(truth=0, drop=True) for x in values([1.0], _BOOTSTRAPS * _RUNS // 2))
    # The Bayesian bootstrap (Rubin, 1981) reweights rows, so that no copy loses an arm.
    copies, _ = values([rng.exponential(size=len(arms)) + 1e-12 for _ in range(_BOOTSTRAPS)], _RUNS)
    # The copies' runs have the luck of the first plain ones, which cancels in the bias.
    bias = copies.mean("truth") - plain.isel(run=slice(_RUNS))
    variance = copies.mean("run").var("truth", ddof=1) * (1 + 1 / _BOOTSTRAPS)
    variance += sum(by_run.var("run", ddof=1) / by_run.sizes["run"] for by_run in (plain, bias))
    moves = xr.DataArray(_one_more(engine, arms, rewards, weights), dims=("end", "arm"))
    moves = moves * shares.mean("run")
    unseen = (moves**2).max("end")
    variance += unseen.sum("arm")
    value, error = (plain.mean("run") - bias.mean("run")).to_series(), variance.to_series() ** 0.5
    z = stats.t.ppf(0.975, _BOOTSTRAPS - 1)
    # With skewed rewards a low estimate has too small an error, so one side reaches further, as in
    # Wilson's interval.
    skew = (unseen * moves.sum("end")).sum("arm") / (unseen.sum("arm") + 1e-300)
    lean = z**2 / 2 * skew.to_series()
    low, high = value - z * error + lean.clip(upper=0), value + z * error + lean.clip(lower=0)
    table = pd.DataFrame({"value": value, "se": error, "low": low, "high": high})
    logged = np.asarray(engine.utility(np.bincount(arms, rewards) / np.bincount(arms)))[arms].mean()
    table.attrs.update(
        horizon=horizon,
        logged=float(logged),
        notes=without_kind(notes, Kind.DRIFT),
    )
    return table


def _one_more(
    engine: Engine, arms: np.ndarray, rewards: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """How far one more reward, at its lowest or its highest, would move each arm's utility.

    A bootstrap cannot see the conversions that happen to be missing from a log that has few.
    """
    by_arm, means = pd.Series(rewards).groupby(arms), np.bincount(arms, weights * rewards)
    ends = (0, 1) if engine.problem.family == "bernoulli" else (by_arm.min(), by_arm.max())
    moved = [means + np.bincount(arms, weights**2) * (np.asarray(end) - means) for end in ends]
    return np.array([engine.utility(x) - engine.utility(means) for x in moved])


def _check_support(rows: Statistics, arms: np.ndarray, weights: np.ndarray) -> None:
    """Refuse a log from which the estimate would be biased or empty."""
    assert rows.log is not None
    effective = 1 / np.bincount(arms, weights**2)
    if effective.min() < LEAST_ROWS - 1e-6:
        raise InputError(
            f"The log has the worth of {effective.min():.0f} rewards of arm "
            f'"{rows.names[int(effective.argmin())]}", and replay needs {LEAST_ROWS} of each. '
            "Log more of that arm, or drop it from the model."
        )
    if "propensity" in rows.log:
        # Inverse propensities of each arm add up to the number of rows, give or take chance.
        inverse = 1 / rows.log["propensity"].to_numpy()[~np.isnan(rows.sums)]
        totals, variances = np.bincount(arms, inverse), np.bincount(arms, inverse * (inverse - 1))
        misses = abs(totals - len(arms)) / np.sqrt(
            variances * np.maximum(len(arms) / totals, 1) + 1
        )
        if misses.max() > 6:
            k = int(misses.argmax())
            raise InputError(
                f'The propensities of arm "{rows.names[k]}" stand for {totals[k]:,.0f} rounds, '
                f"not {len(arms):,}. They are wrong, or the arm had no chance in some rounds."
            )
    elif len(rows.names) > 1:
        if rows.has_times:
            ranks = stats.rankdata(rows.times[~np.isnan(rows.sums)], method="min") - 1
        else:
            ranks = np.arange(len(arms))
        by_period = pd.crosstab(ranks * 4 // len(arms), arms)
        if stats.chi2_contingency(by_period).pvalue < _ALARM:
            raise InputError(
                "The arms' shares shift through the log, and it has no propensity column, so a "
                "drift in time would pass for a difference between arms. Add the propensities; "
                "or, if the rows are only sorted, shuffle them."
            )
