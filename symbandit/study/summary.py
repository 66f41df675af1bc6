"""A simulation's results as one table."""

import numpy as np
import pandas as pd
import xarray as xr


def summary(result: xr.Dataset) -> pd.DataFrame:
    """A row for each truth and policy, at the horizon.

    The columns are the mean `regret` with its standard error `se`, its `median`, the share of
    choices in which an arm was `pruned`, and the share of runs that `recommend_best`.
    A study with `delta` adds, for `stop` and for `model_stop`, the `_median` round, and the
    `_share` of runs that stopped and that stopped `_wrong`.

    Args:
        result: What `simulate` returned.

    Returns:
        A data frame.

    Example:
        >>> result = sb.simulate(sb.load("three-arm"), 0.5, ["uniform", "ts-c"], 1000, 20)
        >>> sb.summary(result)["regret"].idxmin()[1]
        'ts-c'
    """
    for name in ("truth", "policy"):
        result = result if name in result.dims else result.expand_dims(name)
    regret = result["regret"].isel(round=-1, drop=True)
    runs = result.sizes["run"]
    columns = {
        "regret": regret.mean("run"),
        "se": regret.std("run") / (runs - 1) ** 0.5
        if runs > 1
        else regret.mean("run") * float("nan"),
        "median": regret.median("run"),
        "pruned": result["pruned"].mean("run"),
        "recommend_best": (result["gap"].sel(arm=result["recommended"]) == 0).mean("run"),
    }
    for verdict in result["verdict"].values if "verdict" in result.dims else ():
        own = result.sel(verdict=verdict, drop=True)
        prefix = "stop" if verdict == "stop" else "model_stop"
        rounds = own["stop_round"].fillna(np.inf)
        columns[f"{prefix}_median"] = rounds.median("run")
        columns[f"{prefix}_share"] = (rounds < np.inf).mean("run")
        columns[f"{prefix}_wrong"] = own["stop_wrong"].mean("run")
    return xr.Dataset(columns).to_dataframe(["truth", "policy"])[list(columns)]
