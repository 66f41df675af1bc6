"""The fitted means over the observed ones."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from symbandit.plot import style


def fit(idata: Any, ax: Axes | None = None) -> Axes:
    """Each arm's posterior mean with its 95% band, and its observed mean, from `posterior`.

    Arms that are named by a number, such as a dose, stand at that number and are joined. Dashed
    lines show each rival's fit with its chance, or the formula in the robust model.

    Args:
        idata: What `posterior` returned.
        ax: The axes to draw on; new ones by default.

    Example:
        >>> data = sb.Tally(counts={"arm2": 9000}, means={"arm2": 3.5})
        >>> ax = sb.plot.fit(sb.posterior(sb.load("three-arm"), data))
    """
    ax, draws = style.axes(ax), idata["posterior"]["mean"]
    names = draws["arm"].values
    try:
        x, is_curve = names.astype(float), len(names) > 1
    except ValueError:
        x, is_curve = np.arange(len(names)), False
        ax.set_xticks(x, map(style.text, names), rotation=40, ha="right", fontsize="x-small")
    order, colour = np.argsort(x), style.COLOURS[0]
    low, high = draws.quantile([0.025, 0.975], ("chain", "draw")).values[:, order]
    dashes = "-" if is_curve else "_"
    entries: dict[str, Any] = {}
    (entries["fitted"],) = ax.plot(
        x[order], draws.mean(("chain", "draw"))[order], dashes, color=colour, ms=14
    )
    if is_curve:
        entries["95% band"] = ax.fill_between(x[order], low, high, color=colour, alpha=0.2, lw=0)
    else:
        entries["95% band"] = ax.vlines(x, low, high, color=colour, alpha=0.25, lw=10)
    rows = idata["constant_data"]
    for i, (name, curve) in enumerate(_formulas(idata).items()):
        look: dict[str, Any] = style.line(i + 1) | {"linestyle": "--" if is_curve else "none"}
        marker = "" if is_curve else style.marker(i + 1)
        (entries[name],) = ax.plot(x[order], curve[order], marker=marker, lw=1, **look)
    if rows.sizes["row"]:
        own = rows["row_arm"].values == names[:, None]
        counts, sums = own @ rows["row_count"].values, own @ idata["observed_data"]["reward"].values
        seen = counts > 0
        sizes = 12 + 60 * counts[seen] / counts.max()
        entries["observed (area: count)"] = ax.scatter(
            x[seen], sums[seen] / counts[seen], sizes, "none", edgecolors="black", zorder=3
        )
    ax.set(xlabel="arm", ylabel="mean reward")
    style.legend(ax, entries)
    return ax


def _formulas(idata: Any) -> dict[str, Any]:
    """The mean curves that lie behind the fit, by their entry in the legend."""
    draws, constants, over = idata["posterior"], idata["constant_data"], ("chain", "draw")
    if "p_model" not in constants:
        return {"the formula": draws["formula"].mean(over)} if "formula" in draws else {}
    curves = draws["formula" if "formula" in draws else "mean"]
    return {
        f"{name} ({chance:.0%})": curves.where(draws["model"] == i).mean(over)
        for i, (name, chance) in enumerate(constants["p_model"].to_series().items())
        if (draws["model"] == i).any()
    }
