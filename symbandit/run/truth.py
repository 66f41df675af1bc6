"""What a simulation draws its rewards from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from symbandit.data.log import Log
from symbandit.errors import InputError, number, suggest
from symbandit.inference.logs import counted
from symbandit.inference.prior import prior_of
from symbandit.inference.samplers import from_prior
from symbandit.problem.arms import per_arm
from symbandit.problem.formula import about
from symbandit.run.rewards import Kinds, Pool, Source
from symbandit.sets.engine import Engine

NOISES = ("gaussian", "uniform")


@dataclass(frozen=True)
class Means:
    """True means that need not fit the model.

    Args:
        means: A number for every arm, by name or as a list in the arms' order.
        sigma: The true standard deviation of Gaussian rewards, if it is not the problem's. Give
            one number, or one for each arm.
        noise: The shape of their noise, "gaussian" or "uniform". Other families have their own.

    Examples:
        >>> truth = sb.Means({"arm1": 4.5, "arm2": 3.5, "arm3": 3})
        >>> sb.simulate(sb.load("three-arm"), truth, "ts", 100, 1)["gap"].values.tolist()
        [[0.0, 1.0, 1.5]]
    """

    means: Mapping[str, float] | Sequence[float]
    sigma: Any = None
    noise: str = "gaussian"


@dataclass(frozen=True)
class Resample:
    """Rewards drawn, with replacement, from each arm's rows in real data.

    Rows that have a propensity are weighted by its inverse.

    Args:
        data: A data frame or the path of a log, with a row for each reward.

    Examples:
        >>> log = pd.DataFrame({"arm": ["arm1", "arm2", "arm3"] * 30, "reward": [2, 3.5, 3] * 30})
        >>> result = sb.simulate(sb.load("three-arm"), sb.Resample(log), "ts", 100, 1)
        >>> result["gap"].values.round(9).tolist()
        [[1.5, 0.0, 0.5]]
    """

    data: Log


class Truths:
    """The truths of a study, as arrays by truth and run.

    Attributes:
        is_list: Whether the user gave a list, which results keep as a dimension.
        labels: A number or a text for each truth.
        payoffs: Each arm's true utility.
        thetas: The values of θ, where all were drawn from the prior.
    """

    def __init__(
        self, engine: Engine, truth: Any, runs: int, seed: int, dispersion: float | None
    ) -> None:
        self._engine, self._runs, self._seed, self._given = engine, runs, seed, dispersion
        self._rewards: list[np.ndarray] = []
        self._weights: list[np.ndarray] = []
        self.thetas: np.ndarray | None = None
        is_sequence = isinstance(truth, list | tuple | range) or np.ndim(truth) > 0
        is_vector = is_sequence and len(engine.problem.symbols) > 1 and all(map(_is_number, truth))
        self.is_list = is_sequence and not is_vector
        given = list(truth) if self.is_list else [truth]
        if not given:
            raise InputError("The list of truths is empty. Give at least one value of θ.")
        labels, sources, payoffs = zip(*map(self._read, given), strict=True)
        self.labels = _distinct(labels)
        self.source = jax.tree.map(lambda *x: np.stack(x), *sources)
        self.payoffs = np.stack(payoffs)
        weights = np.concatenate([[0.0], *self._weights])
        self.pool = Pool(np.concatenate([*self._rewards, [0.0]]), weights.cumsum())
        self.kinds = Kinds(engine.family, bool(self.source.is_uniform.any()), bool(self._rewards))

    def _read(self, truth: Any) -> tuple[float | str, Source, np.ndarray]:
        problem, label = self._engine.problem, type(truth).__name__.lower()
        dispersion, is_uniform = None, False
        start = stop = np.zeros(len(problem.names), int)
        if isinstance(truth, Means):
            means, dispersion, is_uniform = self._stated(truth)
            payoffs = self._utility(means)
        elif isinstance(truth, Resample):
            means, start, stop = self._recorded(truth)
            payoffs, dispersion = self._utility(means), np.ones(len(means))
        elif isinstance(truth, str) and truth == "prior":
            label, (means, payoffs, dispersion) = truth, self._drawn()
        else:
            with about("The truth is not in Θ:"):
                point = problem.point(truth)
            means, payoffs = np.array(problem.evaluate(point), float)
            label = problem.label(point)  # type: ignore[assignment]

        if dispersion is None:
            dispersion = np.array(problem.noise.assumed(self._given, "A simulation"), float)

        def by_run(x: np.ndarray) -> np.ndarray:
            return np.broadcast_to(x, (self._runs, len(problem.names)))

        flags = np.full(self._runs, is_uniform)
        return (
            label,
            Source(by_run(means), by_run(dispersion), flags, by_run(start), by_run(stop)),
            by_run(payoffs),
        )

    def _stated(self, truth: Means) -> tuple[np.ndarray, np.ndarray | None, bool]:
        problem, family = self._engine.problem, self._engine.family
        if truth.noise not in NOISES:
            raise InputError(
                f'"{truth.noise}" is not a kind of noise. {suggest(truth.noise, NOISES)}'
            )
        if not family.takes_sigma and (truth.sigma is not None or truth.noise != "gaussian"):
            raise InputError(
                f"{family.name.title()} rewards have their own noise. Give Means the means alone."
            )
        means = np.array(
            [
                number(f'The true mean of arm "{name}"', mean, -np.inf)
                for name, mean in zip(
                    problem.names, per_arm("Means", truth.means, problem.names), strict=True
                )
            ]
        )
        for name, mean in problem.by_name(means).items():
            family.check_mean(f'The true mean of arm "{name}"', mean)
        if truth.sigma is None:
            return means, None, truth.noise == "uniform"
        sigmas = [
            number("sigma", s, closed=True) for s in per_arm("sigma", truth.sigma, problem.names)
        ]
        return means, np.square(sigmas), truth.noise == "uniform"

    def _recorded(self, truth: Resample) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        arms, rewards, weights = counted(self._engine.problem, truth.data).rows.weighted_rows()
        counts, order = np.bincount(arms), np.argsort(arms, kind="stable")
        stop = sum(map(len, self._rewards)) + counts.cumsum()
        self._rewards.append(rewards[order])
        self._weights.append(weights[order])
        return np.bincount(arms, weights * rewards), stop - counts, stop

    def _drawn(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The means and utilities at draws of θ; and σ², if it has a prior and is not given."""
        problem = self._engine.problem
        draws = np.asarray(from_prior(prior_of(problem, with_sigma=True), self._runs, self._seed))
        self.thetas = draws[:, : len(problem.symbols)]
        means, payoffs = self._engine.values(self.thetas.T)
        is_drawn = problem.noise.sigma_prior is not None and self._given is None
        return np.asarray(means).T, np.asarray(payoffs).T, draws[:, -1:] ** 2 if is_drawn else None

    def _utility(self, means: np.ndarray) -> np.ndarray:
        if self._engine.problem.utility_needs_theta:
            raise InputError("The utility names a parameter, so the truth must be a value of θ.")
        return np.asarray(self._engine.utility(means))


def _is_number(given: Any) -> bool:
    return (
        np.ndim(given) == 0
        and not isinstance(given, Mapping | Means | Resample)
        and given != "prior"
    )


def _distinct(labels: Sequence[float | str]) -> list[float | str]:
    """Distinct labels for the truths: all numbers, or else texts, numbered where they repeat."""
    if len(set(labels)) == len(labels) and all(isinstance(label, float) for label in labels):
        return list(labels)
    texts = [f"{label:g}" if isinstance(label, float) else label for label in labels]
    return [
        f"{t} #{texts[: i + 1].count(t)}" if texts.count(t) > 1 else t for i, t in enumerate(texts)
    ]
