"""The fitted curve between the arms, and the settings at which it reaches a level.

A level is found by a scan and then bisection. Branch and bound (`peaks.py`) looks for an earlier
spike that the scan missed. Means are arrays of draws by points, with all the chains run together.
"""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp
import xarray as xr

from symbandit.calculus.arrays import NUMPY, for_arrays
from symbandit.calculus.stack import Stack
from symbandit.data.cells import Cells
from symbandit.data.names import Arm
from symbandit.errors import InputError, listing, number, suggest
from symbandit.inference.fitted import DRAWS, fitted, is_by_arm
from symbandit.inference.peaks import peaks
from symbandit.problem.formula import MEAN
from symbandit.problem.problem import Problem
from symbandit.problem.shared import SharedFormula
from symbandit.progress import working

MAX_PREDICTIONS = 100_000_000
_STEPS, _HALVINGS = 256, 40
_AT_ONCE = 4096
_SLACK = 1e-4
"""The share of a curve's height by which a spike must pass a level to be found for sure."""

Rows = slice | np.ndarray

Settings = Mapping[str, np.ndarray]
"""Arrays that broadcast against draws by points."""


class FittedCurve:
    """One segment's curve in each draw. Results are arrays of draws by points.

    Attributes:
        axes: The settings that the mean depends on.
        settings: Each setting's value by arm; NaN for an arm that is not on the curve.
        pairs: Those arms' numbers in the problem.
        arms: The draws of their means.
    """

    def __init__(self, draws: xr.Dataset, segment: Arm | None) -> None:
        if "curve" not in draws.attrs:
            raise InputError(
                "This needs arms that share one formula over a setting, as each() or [each] states "
                "them. For draws of your own sampler, also pass problem=."
            )
        stated = json.loads(draws.attrs["curve"])
        size = draws["mean"].shape[-1] // (len(stated["segments"]) or 1)
        cells = Cells(("",) * size, tuple(stated["segments"]))
        self._rivals, cells = SharedFormula.from_dicts(stated["responses"], cells)
        self.axes = [*dict.fromkeys(name for x in self._rivals for name in x.axes(cells))]
        self.settings = {name: np.array(x, float) for name, x in cells.settings.items()}
        start = cells.start(segment)
        self._segment = start // size
        self._range, self._shape = stated["range"], draws["mean"].shape
        flat = {str(k): x.values.reshape(np.prod(x.shape[:2]), -1) for k, x in draws.items()}
        self._draws, self.pairs = flat, np.arange(start, start + size)
        self.arms = flat["mean"][:, self.pairs].astype(float)
        is_robust = is_by_arm(draws, "formula")
        self._formulas = flat["formula"][:, self.pairs] if is_robust else None

    def as_draws(self, values: np.ndarray, *dims: str) -> xr.DataArray:
        """The values as a labelled array, with their first axis split into chains and draws."""
        labelled = xr.DataArray(
            values.reshape(*self._shape[:2], *values.shape[1:]), dims=(*DRAWS, *dims)
        )
        return labelled.assign_coords({dim: np.arange(labelled.sizes[dim]) for dim in DRAWS})

    def _evaluated(self, kind: str, known: Mapping[str, np.ndarray], rows: Rows) -> np.ndarray:
        """The formulas for "means" or "utilities", with each draw following its own rival."""
        values: Any = np.zeros(())
        for i, response in enumerate(self._rivals):
            formula = getattr(response, kind)[self._segment]
            symbols: list[sp.Symbol] = [*formula.free_symbols]
            point = [
                known[s.name] if s.name in known else self._draws[s.name][rows] for s in symbols
            ]
            with np.errstate(all="ignore"):
                of_rival = Stack([formula], symbols)(NUMPY, [x.astype(float) for x in point])[0]
            values = np.where(self._draws["model"][rows] == i, of_rival, values) if i else of_rival
        shape = np.broadcast_shapes(self.arms[rows, :1].shape, *map(np.shape, known.values()))
        return np.array(np.broadcast_to(values, shape))

    def means(self, at: Settings, rows: Rows = slice(None)) -> np.ndarray:
        """The means at some settings.

        At an arm's own settings that is the arm's mean, so a placebo keeps its limit.
        """
        on_curve, is_arm = self._evaluated("means", at, rows), np.zeros((), bool)
        if self._formulas is not None and len(self.axes) == 1:
            on_curve = np.clip(on_curve + self._departures(at[self.axes[0]], rows), *self._range)
        for k in range(self.arms.shape[1]):
            is_this_arm = np.all(
                np.broadcast_arrays(*(at[x] == self.settings[x][k] for x in self.axes)), 0
            )
            if is_this_arm.any():
                on_curve = np.where(is_this_arm, self.arms[rows, k : k + 1], on_curve)
                is_arm = is_arm | is_this_arm
        if self._formulas is not None and len(self.axes) > 1 and not is_arm.all():
            raise InputError(
                "These draws let each arm miss the formula, and with several settings that says "
                "nothing of the points between the arms. Draw with robust=False."
            )
        return on_curve

    def _departures(self, x: np.ndarray, rows: Rows) -> np.ndarray:
        """The true mean less the formula's, on straight lines from arm to arm."""
        assert self._formulas is not None
        nodes, arms = np.unique(self.settings[self.axes[0]], return_index=True)
        arms, misses = arms[~np.isnan(nodes)], self.arms[rows] - self._formulas[rows]
        place = np.interp(x, nodes[: len(arms)], np.arange(len(arms))) + 0 * misses[:, :1]
        below, above = (
            np.take_along_axis(misses, arms[end(place).astype(int)], 1)
            for end in (np.floor, np.ceil)
        )
        return np.asarray(below + place % 1 * (above - below))

    def _bounds(self, rows: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """By row, the bounds of the mean and of its slope on a cell that lies between two arms."""
        bounds, axis = np.zeros((2, 2, len(rows))), self.axes[0]
        for i, response in enumerate(self._rivals):
            is_of_rival = self._draws["model"][rows, 0] == i if len(self._rivals) > 1 else rows >= 0
            stack, symbols = _with_slope(response.means[self._segment], axis)
            box = (
                [
                    x[is_of_rival] if s.name == axis else self._draws[s.name][rows[is_of_rival], 0]
                    for s in symbols
                ]
                for x in (low, high)
            )
            ends = np.array(stack.bounds(NUMPY, *(np.array(x, float) for x in box)))
            may_jump = (ends[0, 2:] != ends[1, 2:]).any(0)
            ends[:, 1, may_jump] = [[-np.inf], [np.inf]]
            bounds[..., is_of_rival] = ends[:, :2]
        if self._formulas is not None:
            misses = self._departures(np.c_[low, high], rows).T
            bounds[:, 0] = np.clip(bounds[:, 0] + np.sort(misses, 0), *self._range)
            bounds[:, 1] += (misses[1] - misses[0]) / (high - low)
        return bounds

    def peak(
        self,
        rows: np.ndarray,
        side: np.ndarray,
        stop: np.ndarray,
        level: np.ndarray,
        slack: np.ndarray,
    ) -> np.ndarray:
        """By row, the setting before `stop` that is furthest past the level; NaN if none is."""

        def look(i: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            value = side[i] * self.means({self.axes[0]: (low + high)[:, None] / 2}, rows[i])[:, 0]
            ends, (down, up) = self._bounds(rows[i], low, high).swapaxes(0, 1)
            by_slope = value + np.maximum(-down, up) * (high - low) / 2
            bound = np.fmin((side[i] * ends).max(0), by_slope)
            return value, np.where((down >= 0) | (up <= 0), -np.inf, bound)

        with np.errstate(all="ignore"):
            return peaks(look, self.steps(2), stop, side * level, slack)

    def utilities(self, at: Settings, means: np.ndarray) -> np.ndarray | None:
        """The utility of those means; None unless the arms share one, in these settings alone."""
        others = self.settings.keys() - at.keys()
        for rival in self._rivals:
            if not rival.utilities or others & {s.name for s in rival.utilities[0].free_symbols}:
                return None
        return self._evaluated("utilities", {**at, MEAN.name: means}, slice(None))

    def band(self) -> dict[str, list[float]]:
        """The setting at some points, and there the posterior mean with its 95% interval."""
        at = {self.axes[0]: self.steps(25)}
        means = self.means(at)
        low, high = np.quantile(means, [0.025, 0.975], axis=0)
        columns = at | {"mean": means.mean(0), "low": low, "high": high}
        return {key: values.tolist() for key, values in columns.items()}

    def steps(self, count: int = _STEPS) -> np.ndarray:
        """Points from the least setting of an arm to the greatest, the arms' own among them."""
        if len(self.axes) > 1:
            raise InputError(
                f"This needs a curve over one setting. The mean depends on {listing(self.axes)}."
            )
        nodes = np.unique(self.settings[self.axes[0]])
        nodes = nodes[~np.isnan(nodes)]
        between = np.interp(np.linspace(0, len(nodes) - 1, count), np.arange(len(nodes)), nodes)
        return np.unique(np.r_[nodes, between, np.linspace(nodes[0], nodes[-1], count)])


@lru_cache(maxsize=64)
def _with_slope(formula: sp.Expr, axis: str) -> tuple[Stack, list[sp.Symbol]]:
    """The formula, its slope between any jumps, and then terms that change at those jumps."""
    core, x = for_arrays(formula), sp.Symbol(axis, real=True)
    steps = {step: sp.Dummy(real=True) for step in core.atoms(sp.floor)}
    slope = core.xreplace(steps).diff(x).xreplace({name: step for step, name in steps.items()})
    tests = [sp.Piecewise((1, relation), (0, True)) for relation in core.atoms(sp.Rel)]
    symbols = [x, *formula.free_symbols - {x}]
    return Stack([core, slope, *steps, *tests], symbols), symbols


def smooth_curve(draws: xr.Dataset, segment: Arm | None) -> FittedCurve | None:
    """The curve, if it is over one setting, has all the arms on it, and has a value between."""
    try:
        curve = FittedCurve(draws, segment)
        is_whole = np.isfinite(curve.means({curve.axes[0]: curve.steps(8)})).all()
    except InputError:
        return None
    nodes = curve.settings[curve.axes[0]]
    return (
        curve if is_whole and 1 < len(np.unique(nodes[np.isfinite(nodes)])) == len(nodes) else None
    )


def predict(
    idata: Any, /, *, problem: Problem | None = None, segment: Arm | None = None, **settings: Any
) -> xr.DataArray:
    """Draws of the mean at any settings, such as doses between those that were tried.

    With rival formulas, each draw follows its own rival. In robust draws, the arms' departures
    from the formula are joined by straight lines.

    Args:
        idata: What `posterior` returned.
        problem: Needed only for what `az.from_numpyro` returns.
        segment: The segment, if the problem has segments.
        **settings: A value or a list for each setting of the mean. Lists are read side by side.

    Returns:
        An array by chain, draw and setting; with several settings, by `point`.

    Examples:
        >>> line = sb.Problem(sb.each("b*dose", dose=[0, 1, 2]), {"b": (0, 5)}, sigma=1)
        >>> idata = sb.posterior(line, sb.Tally({"2": 9000}, {"2": 6}))
        >>> sb.predict(idata, dose=[0.5, 1.5]).mean(["chain", "draw"]).values.round(1)
        array([1.5, 4.5])
    """
    curve = FittedCurve(fitted(idata, problem).draws, segment)
    for name in settings.keys() - curve.settings.keys():
        raise InputError(f'"{name}" is not a setting of the formula. {suggest(name, curve.axes)}')
    for name in (name for name in curve.axes if name not in settings):
        raise InputError(f"The mean depends on {name}. Give its values: {name}=[...].")
    try:
        columns = np.array(
            np.broadcast_arrays(*(np.array(x, float, ndmin=1) for x in settings.values()))
        )
    except (TypeError, ValueError):
        columns = np.zeros(0)
    if columns.ndim != 2 or not (columns.size and np.isfinite(columns).all()):
        raise InputError(
            "Give each setting a number, or a list of numbers; all lists of one length."
        )
    if len(curve.arms) * columns.shape[1] > MAX_PREDICTIONS:
        raise InputError(
            f"Draws times points pass the limit of {MAX_PREDICTIONS:,}. Ask for fewer."
        )
    at = dict(zip(settings, columns, strict=True))
    means = curve.means(at)
    _refuse_gaps(means, at)
    dim = next(iter(at)) if len(at) == 1 else "point"
    predicted = curve.as_draws(means, dim).rename("mean")
    return predicted.assign_coords({name: (dim, values) for name, values in at.items()})


def _refuse_gaps(means: np.ndarray, at: Settings) -> None:
    for i in np.flatnonzero(~np.isfinite(means).all(0))[:1]:
        place = ", ".join(f"{name} = {values[i]:g}" for name, values in at.items())
        raise InputError(f"The formula has no value at {place}. Stay where it is defined.")


@working("Solving")
def target(
    idata: Any,
    effect: float | None = None,
    *,
    share: float | None = None,
    mean: float | None = None,
    problem: Problem | None = None,
    segment: Arm | None = None,
) -> xr.DataArray:
    """Draws of the least setting at which the curve reaches a level.

    Give one of `effect`, `share` and `mean`. The range is that of the arms' settings. Interval
    bounds find a spike however narrow, if it passes the level by 0.01% of the curve's height.

    Args:
        idata: What `posterior` returned.
        effect: The mean exceeds the first arm's by this much: the least effective dose. A negative
            effect is a fall.
        share: The effect is this share of the largest in the range: 0.9 gives the ED90 within it.
        mean: The mean equals this: for toxicity, the maximum tolerated dose.
        problem: Needed only for what `az.from_numpyro` returns.
        segment: The segment, if the problem has segments.

    Returns:
        An array by chain and draw. It is NaN in the draws where no setting in the range does.

    Examples:
        >>> line = sb.Problem(sb.each("b*dose", dose=[0, 1, 2]), {"b": (0, 5)}, sigma=1)
        >>> idata = sb.posterior(line, sb.Tally({"2": 9000}, {"2": 6}))
        >>> round(float(sb.target(idata, effect=1.5).median()), 2)
        0.5
    """
    if [effect, share, mean].count(None) != 2:
        raise InputError("Give one of effect, share and mean, such as effect=0.25.")
    effect, mean = (
        None if x is None else number(name, x, -np.inf)
        for name, x in (("effect", effect), ("mean", mean))
    )
    share = None if share is None else number("share", share, 0, 1)
    if effect == 0:
        raise InputError("An effect of 0 is had at the first arm. Give one above or below 0.")
    curve = FittedCurve(fitted(idata, problem).draws, segment)
    steps, axis = curve.steps(), curve.axes[0]

    def least(rows: np.ndarray) -> np.ndarray:
        means, base = curve.means({axis: steps}, rows), curve.arms[rows, 0]
        _refuse_gaps(means, {axis: steps})
        if mean is not None:
            level, side = np.full_like(base, mean), np.where(means[:, 0] > mean, -1, 1)
        else:
            change = (
                np.full_like(base, effect)
                if share is None
                else share * _largest(curve, rows, means)
            )
            level, side = base + change, np.where(change == 0, np.nan, np.sign(change))
        return _first_reached(curve, rows, means, level, side)

    blocks = np.split(np.arange(len(curve.arms)), range(_AT_ONCE, len(curve.arms), _AT_ONCE))
    return curve.as_draws(np.concatenate([*map(least, blocks)])).rename(axis)


def _slack(scanned: np.ndarray, level: np.ndarray) -> np.ndarray:
    return np.asarray(_SLACK * np.ptp(np.c_[scanned, level], axis=1) + 1e-12 * abs(level))


def _largest(curve: FittedCurve, rows: np.ndarray, scanned: np.ndarray) -> np.ndarray:
    """By row, the largest change from the first arm's mean, with its sign."""
    base, end = curve.arms[rows, 0], np.full(len(rows), curve.steps()[-1])
    furthest = abs(scanned.T - base).argmax(0)
    change = (scanned - base[:, None])[np.arange(len(rows)), furthest]
    for side in (np.ones(len(rows)), -np.ones(len(rows))):
        level = base + side * abs(change)
        place = curve.peak(rows, side, end, level, _slack(scanned, level))
        has_peak = ~np.isnan(place)
        at_peak = curve.means({curve.axes[0]: place[has_peak, None]}, rows[has_peak])[:, 0]
        change[has_peak] = at_peak - base[has_peak]
    return np.asarray(change)


def _first_reached(
    curve: FittedCurve, rows: np.ndarray, scanned: np.ndarray, level: np.ndarray, side: np.ndarray
) -> np.ndarray:
    """By row, the least setting at which the curve is at the level or to that side of it."""
    steps, slack = curve.steps(), _slack(scanned, level)
    is_reached = (side * (scanned.T - level) >= 0).T
    setting = np.where(is_reached.any(1), steps[is_reached.argmax(1)], np.nan)
    unsettled = np.flatnonzero(~np.isnan(side))
    while len(unsettled):
        high = setting[unsettled]
        low = steps[np.maximum(np.searchsorted(steps, high) - 1, 0)]
        for _ in range(_HALVINGS):
            middle = np.fmax((low + high) / 2, low)
            means = curve.means({curve.axes[0]: middle[:, None]}, rows[unsettled])[:, 0]
            is_past = side[unsettled] * (means - level[unsettled]) >= 0
            low, high = np.where(is_past, low, middle), np.where(is_past, middle, high)
        setting[unsettled] = high
        earlier = curve.peak(
            rows[unsettled], side[unsettled], low, level[unsettled], slack[unsettled]
        )
        unsettled, earlier = unsettled[~np.isnan(earlier)], earlier[~np.isnan(earlier)]
        setting[unsettled] = earlier
    return setting
