"""A trial's operating characteristics."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from symbandit.errors import InputError
from symbandit.plot import style
from symbandit.run.summary import summary


def operating_characteristics(result: xr.Dataset, ax: np.ndarray | None = None) -> np.ndarray:
    """By dose, the share of trials that recommend it and the patients that it treats.

    Each truth has a row of two panels. Doses whose true mean is above the limit are shaded.

    Args:
        result: What `simulate` returned.
        ax: An array of axes, truths by 2; new ones by default.

    Returns:
        The array of axes.

    Examples:
        >>> result = sb.simulate(sb.load("crm"), 0, "ts-theta", horizon=36, runs=8)
        >>> sb.plot.operating_characteristics(result).shape
        (1, 2)
    """
    doses, trials = summary(result, "arm"), summary(result)
    truths, policies = (doses.index.unique(level) for level in ("truth", "policy"))
    if ax is None:
        size = max(10, 0.35 * result.sizes["arm"]), 0.6 + 2.6 * len(truths)
        ax = plt.subplots(len(truths), 2, figsize=size, layout="constrained", squeeze=False)[1]
    if np.size(ax) != 2 * len(truths):
        raise InputError(f"The result has {len(truths)} truths. Give two axes for each.")
    rows, entries = np.reshape(ax, (-1, 2)), dict[str, Any]()
    for truth, (left, right) in zip(truths, rows, strict=True):
        for i, policy in enumerate(policies):
            by_dose = doses.xs((truth, policy), level=("truth", "policy"))
            none = [trials.loc[(truth, policy), "recommend_none"]] if "patients" in trials else []
            entries[policy] = _bars(left, [*by_dose["recommended"], *none], i, len(policies))
            _bars(right, [*by_dose["pulls"]], i, len(policies))
        names = [*map(style.text, by_dose.index)]
        if "mean" in by_dose:
            gap = "\n" if len(names) <= 12 else " "
            names = [
                f"{name}{gap}({mean:.2g})"
                for name, mean in zip(names, by_dose["mean"], strict=True)
            ]
            for k in np.flatnonzero(by_dose["mean"] > result.attrs.get("limit", np.inf) + 1e-12):
                for panel in (left, right):
                    shade = panel.axvspan(k - 0.5, k + 0.5, color="0.92", lw=0, zorder=0)
                entries["true mean above the limit"] = shade
        for panel, labels in ((left, names + ["none"] * len(none)), (right, names)):
            panel.set_xticks(range(len(labels)), labels, size="small" if len(names) <= 12 else 6)
            panel.tick_params("x", rotation=0 if len(names) <= 12 else 90)
            panel.set_xlim(-0.5, len(labels) - 0.5)
        left.set_title(style.truth(truth), loc="left", size="medium")
        left.yaxis.set_major_formatter(PercentFormatter(1, 0))
        left.set_ylabel("trials that recommend it")
        right.set_ylabel("patients a trial")
    for panel in rows[-1]:
        panel.set_xlabel("arm (true mean)" if "mean" in doses else "arm")
    style.legend(rows[0, 1], {key: entries[key] for key in (*policies, *entries)})
    return ax


def _bars(ax: Axes, heights: list[float], number: int, count: int) -> Any:
    x = np.arange(len(heights)) + 0.8 * ((number + 0.5) / count - 0.5)
    return ax.bar(x, heights, 0.8 / count, color=style.fill(number))
