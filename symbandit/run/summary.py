"""A simulation's results as one table."""

import numpy as np
import pandas as pd
import xarray as xr

from symbandit.errors import InputError


def summary(result: xr.Dataset, by: str = "policy") -> pd.DataFrame:
    """Sum up a simulation at its horizon, in one table.

    The columns are the mean `regret` with its standard error `se`, its `median`, the share of
    choices in which an arm was `pruned`, and the share of runs that `recommend_best`.
    A study with `delta` adds the median round of the first stop (`stop_median`), and the shares
    of runs that stopped (`stop_share`) and that named a wrong arm (`stop_wrong`). The columns that
    begin with `model_stop` give the same for a stop that trusts the formulas. A trial with a limit
    adds the mean number of `patients`, those treated `above_limit`, and the shares of trials that
    `stop_early` and that `recommend_none`. Both tables have a trial's mean number of `toxicities`.
    A study with `max_loss` adds the median round of the first safe choice (`safe_median`), the
    share of runs that reached one (`safe_share`), and their mean `safe_loss`.

    By arm, the columns are its true `mean`, the share of runs in which it is `recommended`, and
    its mean number of `pulls` with their `share`: a trial's operating characteristics.

    Args:
        result: What `simulate` returned.
        by: "policy" gives a row for each truth and policy, and "arm" one for each arm of those.

    Returns:
        A data frame.

    Examples:
        >>> result = sb.simulate(sb.load("three-arm"), 0.5, ["uniform", "ts-c"], 1000, 20)
        >>> sb.summary(result)["regret"].idxmin()[1]
        'ts-c'
    """
    for name in ("truth", "policy"):
        result = result if name in result.dims else result.expand_dims(name)
    if by not in ("policy", "arm"):
        raise InputError(f'by must be "policy" or "arm", not {by!r}.')
    regret, pulls = (result[name].isel(round=-1, drop=True) for name in ("regret", "pulls"))
    is_named = result["recommended"] == result["arm"]
    if by == "arm":
        columns = {"mean": result["mean"].mean("run")} if "mean" in result else {}
        columns |= {"recommended": is_named.mean("run"), "pulls": pulls.mean("run")}
        columns["share"] = columns["pulls"] / columns["pulls"].sum("arm")
        if "toxicities" in result:
            columns["toxicities"] = result["toxicities"].isel(round=-1, drop=True).mean("run")
        return xr.Dataset(columns).to_dataframe(["truth", "policy", "arm"])[list(columns)]
    runs = result.sizes["run"]
    columns = {
        "regret": regret.mean("run"),
        "se": regret.std("run") / (runs - 1) ** 0.5
        if runs > 1
        else regret.mean("run") * float("nan"),
        "median": regret.median("run"),
        "pruned": result["pruned"].mean("run"),
        "recommend_best": (is_named & (result["gap"] == 0)).any("arm").mean("run"),
    }
    if "above_limit" in result:
        columns["patients"] = pulls.sum("arm").mean("run")
        columns["above_limit"] = result["above_limit"].mean("run")
        columns["stop_early"] = (pulls.sum("arm") < result["round"].values[-1]).mean("run")
        columns["recommend_none"] = 1 - is_named.any("arm").mean("run")
    if "toxicities" in result:
        columns["toxicities"] = (
            result["toxicities"].isel(round=-1, drop=True).sum("arm").mean("run")
        )
    for verdict in result["verdict"].values if "verdict" in result.dims else ():
        of_verdict = result.sel(verdict=verdict, drop=True)
        prefix = "stop" if verdict == "stop" else "model_stop"
        rounds = of_verdict["stop_round"].fillna(np.inf)
        columns[f"{prefix}_median"] = rounds.median("run")
        columns[f"{prefix}_share"] = (rounds < np.inf).mean("run")
        columns[f"{prefix}_wrong"] = of_verdict["stop_wrong"].mean("run")
    if "safe_round" in result:
        rounds = result["safe_round"].fillna(np.inf)
        columns["safe_median"] = rounds.median("run")
        columns["safe_share"] = (rounds < np.inf).mean("run")
        columns["safe_loss"] = result["safe_loss"].mean("run")
    return xr.Dataset(columns).to_dataframe(["truth", "policy"])[list(columns)]
