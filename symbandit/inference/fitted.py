"""What predictions and pictures need beside the parameters, for our own draws and for a user's."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from symbandit._jax.backend import in_float64
from symbandit.calculus.arrays import NUMPY
from symbandit.calculus.stack import Stack
from symbandit.data.arrays import TallyArrays
from symbandit.data.records import Data
from symbandit.errors import InputError
from symbandit.inference.dispersion import LEVEL_95, UNKNOWN, estimate
from symbandit.inference.logs import counted
from symbandit.inference.model import model_of
from symbandit.inference.utility import utilities_of
from symbandit.problem.between_steps import covered
from symbandit.problem.problem import Problem

DRAWS = ("chain", "draw")


class Fitted(NamedTuple):
    """The groups `posterior` and `constant_data`."""

    draws: xr.Dataset
    constants: xr.Dataset


def is_by_arm(draws: Any, name: str) -> bool:
    """Whether the draws have that variable for each arm, and not a parameter of its name."""
    return name in draws and draws[name].ndim == 3


def utility_in(draws: Any) -> str:
    """The name of the variable that holds the utilities: "mean", unless a utility is stated."""
    return next((name for name in ("utility", "utility_") if is_by_arm(draws, name)), "mean")


def described(problem: Problem, draws: xr.Dataset, points: np.ndarray) -> xr.Dataset:
    """Draws that have a `mean` by arm, with the derived quantities, the utility and the curve."""
    theta = np.moveaxis(points, -1, 0)[: len(problem.symbols)]
    with np.errstate(all="ignore"):
        for name, formula in problem.derived.items():
            draws[name] = DRAWS, Stack([formula], problem.symbols)(NUMPY, theta)[0]
        if not problem.is_plain:
            utilities = utilities_of(problem)
            by_arm = utilities.rowwise(NUMPY, np.moveaxis(draws["mean"].values, -1, 0), theta)
            variable = "utility_" if "utility" in problem.params else "utility"
            draws[variable] = (*DRAWS, "arm"), by_arm.transpose(1, 2, 0)
    if problem.shared:
        link = problem.noise.family.link
        curve = {
            "responses": [shared.to_dict(problem.cells) for shared in problem.shared],
            "segments": problem.cells.segments,
            "range": (link.low, link.high),
        }
        draws.attrs["curve"] = json.dumps(curve)
    return draws


def landmarks(problem: Problem, tally: TallyArrays) -> xr.Dataset:
    """By arm the count, and the observed mean with its own 95% interval; any target and limit."""
    dispersion = estimate(problem.noise, tally, NUMPY).upper(LEVEL_95, NUMPY)
    with np.errstate(all="ignore"):
        budget = LEVEL_95 * dispersion / np.maximum(tally.counts, 1)
        ends = np.array(problem.noise.family.interval(NUMPY, tally.means, budget))
    low, high = np.where((tally.counts > 0) & (dispersion < UNKNOWN), ends, np.nan)
    by_arm = {"count": tally.counts, "observed": np.where(tally.counts > 0, tally.means, np.nan)}
    by_arm |= {"observed_low": low, "observed_high": high}
    constants = xr.Dataset(
        {key: ("arm", x) for key, x in by_arm.items()}, {"arm": [*problem.names]}
    )
    with suppress(InputError):  # a utility that names a parameter peaks at no fixed mean
        if (target := model_of(problem).utility.target) is not None:
            constants["target"] = target
    if problem.rules and problem.rules.limit is not None:
        constants["limit"] = problem.rules.limit
    return constants


def _group(idata: Any, name: str) -> xr.Dataset:
    try:
        return xr.Dataset(dict(idata[name].data_vars), attrs=dict(idata[name].attrs))
    except (KeyError, TypeError, AttributeError, IndexError):
        return xr.Dataset()


def _by_arm(draws: xr.Dataset, names: Any) -> xr.Dataset:
    """The draws with an `arm` dimension and its names, which NumPyro leaves out."""
    for key in draws.keys() & {"mean", "formula", "misfit"}:
        if draws[key].ndim == 3 and "arm" not in draws[key].dims:
            unnamed = draws[key]
            draws = draws.drop_dims(unnamed.dims[-1:]).assign(
                {key: ((*DRAWS, "arm"), unnamed.values)}
            )
    return draws if names is None else draws.assign_coords(arm=[*names])


@in_float64
def fitted(idata: Any, problem: Problem | None = None, data: Data = None) -> Fitted:
    """Read what `posterior` returned, or what ArviZ made of a run on `numpyro_model`."""
    draws, constants = _group(idata, "posterior"), _group(idata, "constant_data")
    if "mean" not in draws or draws["mean"].ndim != 3:
        raise InputError(
            "These are no draws of the arms' means. Give what posterior returned, or what "
            "az.from_numpyro returns for numpyro_model."
        )
    if problem is None:
        if data is not None:
            raise InputError("The data name arms, so they need their problem. Pass problem= too.")
        names = None if "arm" in draws.coords else map(str, range(1, draws["mean"].shape[-1] + 1))
        return Fitted(_by_arm(draws, names), constants)
    problem, data = covered(problem, data)
    points = _points(problem, draws)
    draws = described(problem, _by_arm(draws, problem.names), points)
    known = landmarks(problem, counted(problem, data).adjusted.by_cell)
    return Fitted(
        draws, constants.assign(known if data is not None or "count" not in constants else {})
    )


def _points(problem: Problem, draws: Mapping[Any, xr.DataArray]) -> np.ndarray:
    """The draws of θ, after checking that they are this problem's."""
    means = draws["formula" if is_by_arm(draws, "formula") else "mean"]
    if problem.params.keys() <= draws.keys() and means.shape[-1] == len(problem.names):
        points = np.stack([draws[name].values for name in problem.params], -1).astype(float)
        recomputed = np.asarray(model_of(problem).values(points[0, :20].T)[0]).T
        tolerance = 1e-3 * np.ptp(recomputed) + 1e-6
        if np.allclose(recomputed, means.values[0, :20], 1e-2, tolerance, equal_nan=True):
            return points
    raise InputError("The draws are not of this problem. Pass the one that they were drawn for.")
