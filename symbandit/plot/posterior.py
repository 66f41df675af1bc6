"""The fitted curve over the observed means."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from symbandit.data.names import Arm
from symbandit.data.records import Data
from symbandit.errors import InputError
from symbandit.inference.fitted import DRAWS, fitted, is_by_arm, utility_in
from symbandit.inference.prediction import FittedCurve, smooth_curve, target
from symbandit.plot import style
from symbandit.problem.problem import Problem

_MOST_COUNTS, _MOST_NAMES = 16, 50
_MOST_DRAWS = 4_000


def fit(
    idata: Any,
    ax: Axes | Sequence[Axes] | np.ndarray | None = None,
    *,
    problem: Problem | None = None,
    data: Data = None,
    effect: float | None = None,
    segment: Arm | None = None,
) -> Any:
    """The fitted curve with its 95% band, and each arm's observed mean with its interval and count.

    A second panel has the utility, if the problem states one. Arms that share no curve stand side
    by side. Lines mark the mean that the utility aims at, and the limit of the rules. Dashed curves
    are each rival's fit with its chance, or the formula in the robust model.

    Args:
        idata: What `posterior` returned, or what `az.from_numpyro` returns for `numpyro_model`.
        ax: Axes for the means alone, or a pair that includes the utility's; new ones by default.
        problem: For draws from NumPyro, the problem. It gives them the arms' names and curve.
        data: For draws from NumPyro, the data. They give the observed means.
        effect: Also mark this effect over the first arm, and the least setting that has it.
        segment: One segment's curve; by default the arms of all segments stand side by side.

    Returns:
        The axes of the means; or the pair that was given.

    Examples:
        >>> data = sb.Tally(counts={"0": 70, "4": 70}, means={"0": 0.2, "4": 0.6})
        >>> ax = sb.plot.fit(sb.posterior(sb.load("emax"), data))
    """
    draws, constants = fitted(idata, problem, data)
    draws = draws.isel(draw=slice(None, None, -(-draws["mean"][..., 0].size // _MOST_DRAWS)))
    layout = _Layout(draws, segment)
    has_utility = utility_in(draws) != "mean"
    upper, lower = _panels(ax, has_utility)
    entries = layout.draw(upper, "mean", layout.means)
    for i, (name, curve) in enumerate(layout.formulas(constants).items(), 1):
        look: dict[str, Any] = {"linestyle": "--"} if layout.curve else _apart(i)
        (entries[name],) = upper.plot(layout.steps, curve, lw=1, **style.line(i) | look)
    if "count" in constants and constants["count"].any():
        entries["observed, 95% interval"] = _observed(
            upper, layout, constants.isel(arm=layout.arms)
        )
    for name, colour, dashes in (("target", "0.2", ":"), ("limit", style.COLOURS[3], "--")):
        if name in constants:
            level = float(constants[name])
            entries[f"{name} {level:g}"] = upper.axhline(level, color=colour, ls=dashes, lw=1)
    if effect is not None:
        least = target(idata, effect, problem=problem, segment=segment)
        entries |= _effect(upper, float(draws["mean"][..., layout.arms[0]].mean()), effect, least)
    upper.set_ylabel("mean reward")
    style.legend(upper, entries)
    if lower is not None:
        layout.draw(lower, utility_in(draws), layout.utilities)
        lower.set_ylabel("utility")
    layout.label(upper if lower is None else lower)
    return upper if ax is None else ax


def _panels(ax: Any, has_utility: bool) -> tuple[Axes, Axes | None]:
    if isinstance(ax, Axes) or (ax is None and not has_utility):
        return style.axes(ax), None
    if ax is None:
        look: dict[str, Any] = {"sharex": True, "height_ratios": (5, 3), "layout": "constrained"}
        ax = plt.subplots(2, figsize=(8, 6.5), **look)[1]
    if np.size(ax) != 2 or not has_utility:
        raise InputError("Give one Axes; or a pair, if the problem states a utility.")
    return ax[0], ax[1]


def _apart(number: int) -> dict[str, Any]:
    return {"linestyle": "none", "marker": style.marker(number)}


class _Layout:
    """The arms along their setting, if they lie on one curve; else side by side.

    Attributes:
        arms: The numbers of the arms that are shown.
        x: Their places.
        steps: The places at which `means` and `utilities` are drawn, if there is a `curve`.
    """

    def __init__(self, draws: xr.Dataset, segment: Arm | None) -> None:
        self._draws, self._segment, self.curve = draws, segment, smooth_curve(draws, segment)
        self.means = self.utilities = None
        self.arms = (
            np.arange(draws.sizes["arm"]) if segment is None else FittedCurve(draws, segment).pairs
        )
        self.x = self.steps = np.arange(len(self.arms), dtype=float)
        if self.curve is not None:
            self.x, self.steps = self.curve.settings[self.curve.axes[0]], self.curve.steps(100)
            at = {self.curve.axes[0]: self.steps}
            self.means = self.curve.means(at)
            self.utilities = self.curve.utilities(at, self.means)

    def draw(self, ax: Axes, name: str, smooth: np.ndarray | None) -> dict[str, Any]:
        """The posterior mean and band of a variable by arm."""
        colour = style.COLOURS[0]
        values = self._draws[name].values[..., self.arms] if smooth is None else smooth
        values = values.reshape(-1, values.shape[-1])
        with np.errstate(invalid="ignore"):
            mean, (low, high) = values.mean(0), np.quantile(values, [0.025, 0.975], axis=0)
        if smooth is None:
            width = float(np.clip(250 / len(self.x), 1, 10))
            band: Any = ax.vlines(self.x, low, high, color=colour, alpha=0.25, lw=width)
            (line,) = ax.plot(self.x, mean, "_", color=colour, ms=1.4 * width, mew=1.5)
        else:
            band = ax.fill_between(self.steps, low, high, color=colour, alpha=0.2, lw=0)
            (line,) = ax.plot(self.steps, mean, color=colour)
        return {"fitted": line, "95% band": band}

    def formulas(self, constants: xr.Dataset) -> dict[str, np.ndarray]:
        """The mean curves that lie behind the fit, by their entry in the legend."""
        draws = self._draws
        is_robust = is_by_arm(draws, "formula")
        if is_robust:
            draws = draws.assign(mean=draws["formula"]).drop_vars("formula")
        if (curve := smooth_curve(draws, self._segment)) is None:
            values = draws["mean"].values.reshape(-1, draws.sizes["arm"])[:, self.arms]
        else:
            values = curve.means({curve.axes[0]: self.steps})
        if "p_model" not in constants:
            return {"the formula": values.mean(0)} if is_robust else {}
        models = draws["model"].values.ravel()
        return {
            f"{name} ({chance:.0%})": values[models == i].mean(0)
            for i, (name, chance) in enumerate(constants["p_model"].to_series().items())
            if (models == i).any()
        }

    def label(self, ax: Axes) -> None:
        """Name the horizontal axis."""
        if self.curve is not None:
            ax.set_xlabel(style.text(self.curve.axes[0]))
            return
        names = [*map(style.text, self._draws["arm"].values[self.arms])]
        look: dict[str, Any] = {}
        if len(names) > style.MANY:
            look = {"rotation": 90, "size": "x-small"}
        elif sum(map(len, names)) > 50:
            look = {"rotation": 40, "ha": "right", "size": "x-small"}
        named = slice(None, None, -(-len(names) // _MOST_NAMES))
        ax.set_xticks(self.x[named], names[named], **look)
        ax.set_xlabel("arm")


def _observed(ax: Axes, layout: _Layout, seen: xr.Dataset) -> Any:
    counts, means, low, high = (
        seen[name].values for name in ("count", "observed", "observed_low", "observed_high")
    )
    errors = np.maximum([means - low, high - means], 0)
    bars = ax.errorbar(layout.x, means, errors, fmt="o", color="black", ms=4, lw=1, capsize=2)
    if len(counts) <= _MOST_COUNTS:
        is_crowded = np.diff(np.sort(layout.x)).min(initial=np.inf) < np.ptp(layout.x) / 12
        top = ax.secondary_xaxis("top")
        labels = [f"n = {n:,.0f}" for n in counts]
        top.set_xticks(layout.x, labels, size="x-small", rotation=90 if is_crowded else 0)
    return bars


def _effect(ax: Axes, base: float, effect: float, least: xr.DataArray) -> dict[str, Any]:
    """The level, and the interval of the least setting in the draws that have one."""
    entries: dict[str, Any] = {
        f"effect {effect:+g}": ax.axhline(base + effect, color="0.2", ls=":", lw=1)
    }
    if chance := float(least.notnull().mean()):
        low, median, high = least.quantile([0.025, 0.5, 0.975], DRAWS).values
        errors, colour = [[median - low], [high - median]], style.COLOURS[2]
        entries[f"least {least.name} (exists: {chance:.0%})"] = ax.errorbar(
            median, base + effect, xerr=errors, fmt="D", color=colour, ms=5, capsize=3
        )
    return entries
