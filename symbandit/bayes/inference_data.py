"""Draws of θ, with all that follows from them, as ArviZ's groups."""

import importlib.metadata
import warnings
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import xarray as xr

from symbandit.bayes.model import Observed, log_density, sampled_names
from symbandit.calculus.arrays import NUMPY
from symbandit.data.records import Records
from symbandit.engine.engine import Engine
from symbandit.problem.domain import Values

MAX_POINTWISE = 20_000_000
_values = jax.jit(Engine.values, static_argnums=0)


def inference_data(
    engine: Engine,
    records: Records,
    observed: Observed,
    points: np.ndarray,
    from_prior: np.ndarray,
    diverging: np.ndarray | None,
    report: Mapping[str, Any],
    seed: int,
) -> Any:
    """An InferenceData for ArviZ 0.x, and a DataTree for 1.x."""
    problem, rng = engine.problem, np.random.default_rng(seed)
    arms, counts, sums = _rows(records, points[..., 0].size)
    groups: dict[str, Any] = {}
    for name, draws in (("prior", from_prior), ("posterior", points)):
        columns = np.moveaxis(draws, -1, 0)
        means, payoffs = (
            np.moveaxis(x, 0, -1)
            for x in jax.device_get(_values(engine, columns[: len(problem.symbols)]))
        )
        variables = dict(zip(sampled_names(problem), columns, strict=True))
        groups[name] = _group({key: (("chain", "draw"), x) for key, x in variables.items()})
        groups[name]["mean"] = xr.DataArray(
            means, {"arm": list(problem.names)}, ("chain", "draw", "arm")
        )
        if not len(arms):
            continue
        expected, family = means[..., arms], engine.family
        dispersion = (
            columns[-1][..., None] ** 2
            if problem.noise.samples_sigma
            else observed.dispersion[arms]
        )
        predicted = family.total(NUMPY, rng, counts, expected, dispersion)
        fit = log_density(NUMPY, family, counts, sums, expected, dispersion)
        by_row = ("chain", "draw", "row")
        groups[f"{name}_predictive"] = _group({"reward": (by_row, predicted)})
        groups["log_likelihood"] = _group({"reward": (by_row, fit)})
        groups["observed_data"] = _group(
            {"reward": ("row", sums.astype(int) if family.is_discrete else sums)}
        )

    is_best = payoffs >= payoffs.max(axis=-1, keepdims=True)
    chances = (is_best / is_best.sum(axis=-1, keepdims=True)).mean(axis=(0, 1))
    constants = _group(
        {"row_arm": ("row", np.array(problem.names)[arms]), "row_count": ("row", counts)}
    )
    constants["p_best"] = xr.DataArray(chances, {"arm": list(problem.names)})
    if problem.noise.known is None and not problem.noise.samples_sigma and len(arms):
        constants["dispersion"] = observed.dispersion[0]
    if isinstance(first := problem.domains[0], Values) and first.labels:
        shares = np.bincount(points[..., 0].astype(int).ravel(), minlength=len(first.labels))
        constants["p_label"] = xr.DataArray(shares / shares.sum(), {"label": first.labels})
    groups["constant_data"] = constants
    groups["posterior"].attrs.update(report)
    if diverging is not None:
        groups["sample_stats"] = _group({"diverging": (("chain", "draw"), diverging)})
    if int(importlib.metadata.version("arviz").split(".")[0]) >= 1:
        return xr.DataTree.from_dict(groups)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # ArviZ 0.23 announces 1.0 on import
        import arviz
    return arviz.InferenceData(**groups)


def _rows(records: Records, draws: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The arm, count and sum of each finished row; or of each arm, if the rows are too many."""
    if len(records.arms) * draws > MAX_POINTWISE:
        warnings.warn(
            f"Rows times draws pass {MAX_POINTWISE:,}, so the pointwise log likelihood and the "
            "predictions are by arm, not by row. Lower draws to keep the rows.",
            stacklevel=5,
        )
        records = Records.of(records.names, records.arrays)
    rows = records.finished()
    return rows.arms, rows.counts, rows.sums


def _group(variables: Mapping[str, Any]) -> xr.Dataset:
    group = xr.Dataset(variables)
    return group.assign_coords({name: np.arange(size) for name, size in group.sizes.items()})
