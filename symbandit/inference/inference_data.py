"""Draws of θ, with all that follows from them, as ArviZ's groups."""

import importlib.metadata
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from symbandit.calculus.arrays import NUMPY
from symbandit.data.statistics import Statistics
from symbandit.inference.fitted import described, landmarks
from symbandit.inference.numpyro_model import log_density, sampled_names
from symbandit.inference.observed import Observed
from symbandit.inference.posterior import Draw
from symbandit.problem.domain import Values
from symbandit.problem.either import Either
from symbandit.problem.problem import Problem

MAX_POINTWISE = 20_000_000


class Samples(NamedTuple):
    """What the samplers found. `rivals` are their chances, and `report` says how it went."""

    prior: Draw
    posterior: Draw
    diverging: np.ndarray | None
    rivals: np.ndarray | None
    report: Mapping[str, Any]


def inference_data(
    problem: Problem, records: Statistics, observed: Observed, samples: Samples, seed: int
) -> Any:
    """The draws as an InferenceData for ArviZ 0.x, or as a DataTree for 1.x."""
    rng = np.random.default_rng(seed)
    arms, counts, sums = _rows(records, samples.posterior.theta[..., 0].size)
    groups: dict[str, Any] = {}
    for name, drawn in (("prior", samples.prior), ("posterior", samples.posterior)):
        points, by_arm = np.asarray(drawn.theta), drawn.by_arm
        columns, means = np.moveaxis(problem.in_force(points), -1, 0), by_arm["mean"]
        variables = dict(zip(sampled_names(problem), columns, strict=True))
        groups[name] = _group({key: (("chain", "draw"), x) for key, x in variables.items()})
        for key, x in by_arm.items():
            groups[name][key] = xr.DataArray(
                x, {"arm": list(problem.names)}, ("chain", "draw", "arm")
            )
        groups[name] = described(problem, groups[name], points)
        if not len(arms):
            continue
        expected, family = means[..., arms], problem.noise.family
        dispersion = (
            columns[-1][..., None] ** 2
            if problem.noise.samples_sigma
            else observed.dispersion[arms]
        )
        # A wide prior may give a mean so large that chance is below the precision of a float.
        with np.errstate(all="ignore"):
            is_sure = ~(counts * expected**2 < 1e17 * dispersion * family.variance(NUMPY, expected))
        is_sure &= (expected > 1) & (family.link.low == 0)
        predicted = family.total(NUMPY, rng, counts, np.where(is_sure, 1, expected), dispersion)
        predicted = np.where(is_sure, counts * expected, predicted) if is_sure.any() else predicted
        by_row = ("chain", "draw", "row")
        groups[f"{name}_predictive"] = _group({"reward": (by_row, predicted)})
        if name == "prior":
            continue
        fit = log_density(NUMPY, family, counts, sums, expected, dispersion)
        groups["log_likelihood"] = _group({"reward": (by_row, fit)})
        groups["observed_data"] = _group(
            {"reward": ("row", sums.round().astype(int) if family.is_discrete else sums)}
        )

    points, payoffs = np.asarray(samples.posterior.theta), np.asarray(samples.posterior.utility)
    active = problem.cells.active
    payoffs = payoffs.reshape(*payoffs.shape[:2], -1, len(active))
    is_best = active & (payoffs >= payoffs[..., active].max(axis=-1, keepdims=True))
    chances = (is_best / is_best.sum(axis=-1, keepdims=True)).mean(axis=(0, 1)).ravel()
    constants = _group(
        {"row_arm": ("row", np.array(problem.names)[arms]), "row_count": ("row", counts)}
    )
    constants["p_best"] = xr.DataArray(chances, {"arm": list(problem.names)})
    if problem.noise.known is None and not problem.noise.samples_sigma and len(arms):
        constants["dispersion"] = observed.dispersion[0]
    if observed.scale is not None:
        constants["spread"] = observed.scale.spread
    if isinstance(problem, Either):
        constants["p_model"] = xr.DataArray(samples.rivals, {"model": [*problem.rivals]})
    elif isinstance(first := problem.domains[0], Values) and first.labels:
        shares = np.bincount(points[..., 0].astype(int).ravel(), minlength=len(first.labels))
        constants["p_label"] = xr.DataArray(shares / shares.sum(), {"label": first.labels})
    groups["constant_data"] = constants.assign(landmarks(problem, observed.tally))
    groups["posterior"].attrs.update(samples.report)
    if samples.diverging is not None:
        groups["sample_stats"] = _group({"diverging": (("chain", "draw"), samples.diverging)})
    if int(importlib.metadata.version("arviz").split(".")[0]) >= 1:
        return xr.DataTree.from_dict(groups)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # ArviZ 0.23 announces 1.0 on import
        import arviz
    return arviz.InferenceData(**groups)


def _rows(records: Statistics, draws: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The arm, count and sum of each finished row; or of each arm, if the rows are too many."""
    if len(records.arms) * draws > MAX_POINTWISE:
        warnings.warn(
            f"Rows times draws pass {MAX_POINTWISE:,}, so the pointwise log likelihood and the "
            "predictions are by arm, not by row. Lower draws to keep the rows.",
            stacklevel=5,
        )
        records = Statistics.of(records.names, records.by_cell)
    rows = records.finished()
    return rows.arms, rows.counts, rows.sums


def _group(variables: Mapping[str, Any]) -> xr.Dataset:
    group = xr.Dataset(variables)
    return group.assign_coords({name: np.arange(size) for name, size in group.sizes.items()})
