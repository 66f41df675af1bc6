"""What a simulation draws its rewards from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit.bayes.samplers import from_prior
from symbandit.engine.backend import Array
from symbandit.engine.engine import Engine
from symbandit.errors import InputError, number, suggest
from symbandit.problem.arms import per_arm
from symbandit.problem.formula import about

NOISES = ("gaussian", "uniform")


@dataclass(frozen=True)
class Means:
    """True means that need not fit the model.

    Args:
        means: A number for every arm.
        sigma: The noise's true standard deviation, if it is not the problem's.
        noise: The shape of the noise, "gaussian" or "uniform". Bernoulli rewards have their own.
    """

    means: Mapping[str, float] | Sequence[float]
    sigma: Any = None
    noise: str = "gaussian"


@dataclass(frozen=True)
class Resample:
    """Rewards drawn, with replacement, from each arm's rows in real data.

    Rows that have a propensity are weighted by its inverse.
    """

    data: Any


class Source(NamedTuple):
    """One run's rewards by arm. Those of records are rows `start` to `stop` of a shared pool."""

    means: Array
    sigma: Array
    is_uniform: Array
    start: Array
    stop: Array


class Pool(NamedTuple):
    """Recorded rewards, and the sum of the weights up to each."""

    rewards: Array
    cumulative: Array


class Kinds(NamedTuple):
    """Which ways of drawing the compiled code needs."""

    bernoulli: bool
    uniform: bool
    records: bool


def reward(kinds: Kinds, source: Source, pool: Pool, arm: Array, rng: Array) -> Array:
    """The arm's reward. One random number a round serves whichever arm is pulled."""

    def own(values: Array) -> Array:
        return jnp.where(np.arange(len(values)) == arm, values, 0).sum()  # no gather: it is slow

    found = own(source.means)
    if kinds.bernoulli:
        found = (jax.random.uniform(rng) < found).astype(float)
    else:
        noise = jax.random.normal(rng, (), jnp.float32).astype(float)
        if kinds.uniform:
            noise = jnp.where(source.is_uniform, 3**0.5 * jax.random.uniform(rng, minval=-1), noise)
        found += own(source.sigma) * noise
    if kinds.records:
        start, stop = own(source.start), own(source.stop)
        share = jax.random.uniform(rng, minval=pool.cumulative[start], maxval=pool.cumulative[stop])
        row = jnp.clip(jnp.searchsorted(pool.cumulative, share, side="right") - 1, start, stop - 1)
        found = jnp.where(stop > start, pool.rewards[row], found)
    return found


class Truths:
    """The truths of a study, as arrays by truth and run.

    Attributes:
        is_list: Whether the user gave a list, which results keep as a dimension.
        labels: A number or a text for each truth.
        payoffs: Each arm's true utility.
        thetas: The values of θ, where all were drawn from the prior.
    """

    def __init__(self, engine: Engine, truth: Any, runs: int, seed: int) -> None:
        self._engine, self._runs, self._seed = engine, runs, seed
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
        self.kinds = Kinds(
            engine.problem.is_bernoulli, bool(self.source.is_uniform.any()), bool(self._rewards)
        )

    def _read(self, truth: Any) -> tuple[float | str, Source, np.ndarray]:
        problem, label = self._engine.problem, type(truth).__name__.lower()
        sigma, is_uniform = problem.sigma, False
        start = stop = np.zeros(len(problem.names), int)
        if isinstance(truth, Means):
            means, sigma, is_uniform = self._stated(truth)
            payoffs = self._utility(means)
        elif isinstance(truth, Resample):
            means, start, stop = self._recorded(truth)
            payoffs = self._utility(means)
        elif isinstance(truth, str) and truth == "prior":
            label, (means, payoffs) = truth, self._drawn()
        else:
            with about("The truth is not in Θ:"):
                point = problem.point(truth)
            means, payoffs = np.array(problem.evaluate(point), float)
            label = problem.label(point)  # type: ignore[assignment]

        def by_run(x: np.ndarray) -> np.ndarray:
            return np.broadcast_to(x, (self._runs, len(problem.names)))

        flags = np.full(self._runs, is_uniform)
        return (
            label,
            Source(by_run(means), by_run(sigma), flags, by_run(start), by_run(stop)),
            by_run(payoffs),
        )

    def _stated(self, truth: Means) -> tuple[np.ndarray, np.ndarray, bool]:
        problem = self._engine.problem
        if truth.noise not in NOISES:
            raise InputError(
                f'"{truth.noise}" is not a kind of noise. {suggest(truth.noise, NOISES)}'
            )
        if problem.is_bernoulli and (truth.sigma is not None or truth.noise != "gaussian"):
            raise InputError("Bernoulli rewards have their own noise. Give Means the means alone.")
        means = np.array(
            [
                number(f'The true mean of arm "{name}"', mean, -np.inf)
                for name, mean in zip(
                    problem.names, per_arm("Means", truth.means, problem.names), strict=True
                )
            ]
        )
        for k in np.flatnonzero((means < 0) | (means > 1)) if problem.is_bernoulli else ():
            raise InputError(f'The true mean of arm "{problem.names[k]}" must lie in [0, 1].')
        sigmas = per_arm(
            "sigma", problem.sigma if truth.sigma is None else truth.sigma, problem.names
        )
        sigma = np.array([number("sigma", s, closed=True) for s in sigmas])
        return means, sigma, truth.noise == "uniform"

    def _recorded(self, truth: Resample) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        arms, rewards, weights = self._engine.problem.records(truth.data).weighted_rows()
        counts, order = np.bincount(arms), np.argsort(arms, kind="stable")
        stop = sum(map(len, self._rewards)) + counts.cumsum()
        self._rewards.append(rewards[order])
        self._weights.append(weights[order])
        return np.bincount(arms, weights * rewards), stop - counts, stop

    def _drawn(self) -> tuple[np.ndarray, np.ndarray]:
        self.thetas = np.asarray(from_prior(self._engine, self._runs, self._seed))
        means, payoffs = self._engine.values(self.thetas.T)
        return np.asarray(means).T, np.asarray(payoffs).T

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
    """All numbers if they can be; otherwise texts, numbered where they repeat."""
    if len(set(labels)) == len(labels) and all(isinstance(label, float) for label in labels):
        return list(labels)
    texts = [f"{label:g}" if isinstance(label, float) else label for label in labels]
    return [
        f"{t} #{texts[: i + 1].count(t)}" if texts.count(t) > 1 else t for i, t in enumerate(texts)
    ]
