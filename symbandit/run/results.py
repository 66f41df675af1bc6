"""A study's outcomes as a dataset."""

import json

import numpy as np
import xarray as xr

from symbandit.decision.dose_order import dose_order
from symbandit.decision.verdict import STOP, STOP_IF_MODEL_HOLDS, Stopping
from symbandit.run.job import Outcome, Timing
from symbandit.run.truth import Truths
from symbandit.sets.engine import Engine

FORMAT = 1


class TrueGaps:
    """How far each arm's utility lies below the best available one's, by truth and run."""

    def __init__(
        self,
        engine: Engine,
        truths: Truths,
        available: np.ndarray,
        timing: Timing | None,
        batch: int,
    ) -> None:
        self._engine, self._truths, self._available, self._batch = engine, truths, available, batch
        self.timing = timing if timing is not None and timing.levels.any() else None

    def _below(self, payoffs: np.ndarray) -> np.ndarray:
        return np.asarray(payoffs[..., self._available].max(axis=-1, keepdims=True) - payoffs)

    def utilities(self, first: int = 0, end: int | None = None) -> np.ndarray:
        """The true utilities at the average means of some batches; by default of all."""
        if self.timing is None:
            return self._truths.payoffs
        means, levels = self._truths.source.means, self.timing.levels[first:end]
        means = np.asarray(sum(self._engine.family.shifted(means, x) for x in levels)) / len(levels)
        return np.asarray(self._engine.utility(means.T)).T

    def over(self, first: int = 0, end: int | None = None) -> np.ndarray:
        """The gaps at the average means of the batches from `first` to `end`; by default of all."""
        return self._below(self.utilities(first, end))

    def unit(self) -> np.ndarray:
        """What a loss is a share of: the best utility if that is positive, and else their range."""
        utilities = self.utilities()[..., self._available]
        return np.where(
            utilities.max(-1) > 0, utilities.max(-1), np.ptp(utilities, axis=-1) + 1e-300
        )

    def regret(self, pulls: np.ndarray, rounds: np.ndarray) -> np.ndarray:
        """The regret at the given rounds, which under drift include the end of every batch."""
        if self.timing is None:
            return np.asarray(np.einsum("ptrck,trk->ptrc", pulls, self.over()))
        gaps = np.stack([self.over(i, i + 1) for i in (rounds - 1) // self._batch], axis=2)
        return np.asarray((np.diff(pulls, axis=3, prepend=0) * gaps).sum(-1).cumsum(-1))

    def of_stops(self, rounds: np.ndarray, arms: np.ndarray) -> np.ndarray:
        """The gaps of the arms that stops named, over the batches whose rewards had come in."""
        ends, gaps = np.zeros_like(arms), np.zeros(arms.shape)
        if self.timing is not None:
            ends = np.maximum(np.ceil(rounds / self._batch).astype(int) - self.timing.delay, 1)
        for end in np.unique(ends).tolist():
            gaps += (ends == end) * np.take_along_axis(self.over(0, end)[None], arms, axis=-1)
        return gaps


def dataset(
    engine: Engine,
    outcome: Outcome,
    truths: Truths,
    gaps: TrueGaps,
    labels: list[str],
    rounds: np.ndarray,
    choices: int,
) -> xr.Dataset:
    """Gather a study's outcome in a dataset by policy, truth, run and round."""
    problem, by_run = engine.problem, ("policy", "truth", "run")
    result = xr.Dataset(
        {
            "regret": ((*by_run, "round"), gaps.regret(outcome.pulls, rounds)),
            "pulls": ((*by_run, "round", "arm"), outcome.pulls.astype(np.int64)),
            "recommended": (by_run, np.array([*problem.names, ""])[outcome.recommended]),
            "pruned": (by_run, outcome.pruned / choices),
            "gap": (("truth", "run", "arm"), gaps.over()),
            "mean": (("truth", "run", "arm"), truths.source.means),
        },
        coords={
            "policy": labels,
            "truth": truths.labels,
            "run": np.arange(outcome.pruned.shape[-1]),
            "round": rounds,
            "arm": list(problem.names),
        },
        attrs={"format": FORMAT, "problem": json.dumps(problem.to_dict())},
    )
    if outcome.sums is not None and np.isfinite(dose_order(problem).too_toxic).any():
        result["toxicities"] = result["pulls"].dims, outcome.sums
    if problem.rules and problem.rules.limit is not None:
        result.attrs["limit"] = problem.rules.limit
        is_above = result["mean"] > problem.rules.limit + 1e-12 * abs(problem.rules.limit)
        result["above_limit"] = (result["pulls"].isel(round=-1, drop=True) * is_above).sum("arm")
    if truths.thetas is not None:
        result["theta"] = xr.DataArray(
            problem.in_force(truths.thetas), {"run": result["run"], "param": list(problem.params)}
        )
    return result


def with_safe_choices(result: xr.Dataset, safe: np.ndarray, gaps: TrueGaps) -> xr.Dataset:
    """Add the round of each run's first safe choice, and the loss that followed."""
    dims, (rounds, arms) = ("policy", "truth", "run"), np.moveaxis(safe, -1, 0)
    losses = gaps.of_stops(rounds[..., None], arms[..., None])[..., 0] / gaps.unit()
    rounds, losses = (np.where(rounds >= 0, x, np.nan) for x in (rounds, losses))
    return result.assign(safe_round=(dims, rounds), safe_loss=(dims, losses))


def with_stops(
    result: xr.Dataset, stops: np.ndarray, gaps: TrueGaps, stopping: Stopping
) -> xr.Dataset:
    """Add the round of each run's first verdict of each kind, and whether it was wrong."""
    dims, (rounds, arms) = ("policy", "truth", "run", "verdict"), np.moveaxis(stops, -1, 0)
    is_wrong = (rounds >= 0) & (gaps.of_stops(rounds, arms.astype(int)) > stopping.margin)
    extended = result.assign(
        stop_round=(dims, np.where(rounds >= 0, rounds, np.nan)), stop_wrong=(dims, is_wrong)
    )
    return extended.assign_coords(verdict=[STOP, STOP_IF_MODEL_HOLDS]).assign_attrs(vars(stopping))
