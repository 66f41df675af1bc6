"""Pictures of a simulation's results."""

from typing import Any, cast

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from symbandit.errors import InputError
from symbandit.plot import style
from symbandit.run.summary import summary


def regret(result: xr.Dataset, ax: Axes | np.ndarray | None = None) -> Any:
    """Mean regret against rounds, shaded two standard errors either way.

    Args:
        result: What `simulate` returned.
        ax: The axes to draw on, or an array with one for each truth; new ones by default.

    Returns:
        The axes; with several truths, an array with a panel for each.

    Examples:
        >>> result = sb.simulate(sb.load("three-arm"), 0.5, ["uniform", "ts-c"], 1000, 20)
        >>> ax = sb.plot.regret(result)
    """
    if result.sizes.get("truth", 1) == 1:
        ax = style.axes(cast("Axes | None", ax))
        style.legend(ax, _curves(result.squeeze("truth") if "truth" in result.dims else result, ax))
        return ax
    count = result.sizes["truth"]
    if ax is None:
        columns = min(count, 3)
        rows = -(-count // columns)
        size = 3.6 * columns + 1.5, 3.4 * rows
        grid = plt.subplots(rows, columns, figsize=size, layout="constrained")[1].ravel()
        for spare in grid[count:]:
            spare.remove()
        ax = grid[:count]
    panels = np.asarray(ax).ravel()
    if len(panels) != count:
        raise InputError(
            f"The result has {count} truths. Give as many axes, or use .sel(truth=...)."
        )
    curves = [_curves(result.isel(truth=i), panel) for i, panel in enumerate(panels)]
    style.legend(panels[min(count, 3) - 1], curves[0])
    return ax


def _curves(result: xr.Dataset, ax: Axes) -> dict[str, Any]:
    regrets = (
        result["regret"] if "policy" in result.dims else result["regret"].expand_dims("policy")
    )
    rounds, curves = np.r_[0, result["round"]], {}
    for i, policy in enumerate(regrets["policy"].values):
        of_policy = regrets.sel(policy=policy)
        mean = np.r_[0, of_policy.mean("run")]
        error = np.r_[0, 2 * of_policy.std("run") / max(of_policy.sizes["run"] - 1, 1) ** 0.5]
        (curves[policy],) = ax.plot(rounds, mean, label=style.text(policy), **style.line(i))
        ax.fill_between(
            rounds, mean - error, mean + error, color=style.line(i)["color"], alpha=0.2, lw=0
        )
    ax.set(xlabel="round", ylabel="mean regret", xlim=(0, rounds[-1]), ylim=(0, None))
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    if "truth" in result.coords:
        ax.set_title(style.truth(result["truth"].item()))
    return curves


def regret_by_truth(result: xr.Dataset, ax: Axes | None = None) -> Axes:
    """Mean regret at the horizon against θ*, with bars of two standard errors.

    Args:
        result: What `simulate` returned.
        ax: The axes to draw on; new ones by default.

    Examples:
        >>> result = sb.simulate(sb.load("three-arm"), [0.5, 1.5, 2.6], "ts-c", 1000, 20)
        >>> ax = sb.plot.regret_by_truth(result)
    """
    ax, curves = style.axes(ax), {}
    table = summary(result)
    truths = table.index.unique("truth")
    is_numeric = truths.dtype.kind == "f"
    for i, policy in enumerate(table.index.unique("policy")):
        by_truth = table.xs(policy, level="policy")
        by_truth = by_truth.sort_index() if is_numeric else by_truth
        look: dict[str, Any] = style.line(i) | ({} if is_numeric else {"linestyle": "none"})
        x = by_truth.index if is_numeric else np.arange(len(by_truth))
        curves[policy] = ax.errorbar(
            x, by_truth["regret"], 2 * by_truth["se"], marker=style.marker(i), ms=4, **look
        )
    if not is_numeric:
        ax.set_xticks(range(len(truths)), map(style.text, truths), rotation=30, ha="right")
    ax.set(
        xlabel="θ*",
        ylabel=f"mean regret after {result['round'].values[-1]:,} rounds",
        ylim=(0, None),
    )
    style.legend(ax, curves)
    return ax


def replay(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The values from `replay` with their 95% intervals, against what the log itself earned.

    Args:
        table: What `replay` returned.
        ax: The axes to draw on; new ones by default.

    Examples:
        >>> log = pd.DataFrame({"arm": ["arm1", "arm2", "arm3"] * 30, "reward": [2, 3.5, 3] * 30})
        >>> ax = sb.plot.replay(sb.replay(sb.load("three-arm"), log, "uniform"))
    """
    ax, rows = style.axes(ax, (8, 1.8 + 0.35 * len(table))), np.arange(len(table))
    errors = np.array([table["value"] - table["low"], table["high"] - table["value"]])
    bars = ax.errorbar(table["value"], rows, xerr=errors, fmt="o", color=style.COLOURS[0])
    logged = ax.axvline(table.attrs["logged"], color="black", linestyle="--")
    ax.set_yticks(rows, map(style.text, table.index))
    ax.set(xlabel="mean utility a round", ylabel="policy", ylim=(len(table) - 0.5, -0.5))
    style.legend(ax, {"estimate, 95% interval": bars, "logged experiment": logged})
    return ax
