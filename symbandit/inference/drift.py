"""Drift: a level for each period, common to all arms on the link's scale and shrunk toward none.

    link(mean of arm k in period p) = effect_k + level_p

Rao's score test says whether there are levels. If so they are fitted as random effects, by Fisher's
scoring with a ridge on them. A table is a tally whose arrays are periods by arms.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from symbandit.calculus.arrays import NUMPY
from symbandit.data.arrays import TallyArrays
from symbandit.inference.periods import merged, summed
from symbandit.problem.noise import Noise

_EVENTS = 10
"""Periods are merged until each holds so many events, which makes its score about normal."""
LEAST_REWARDS = 2 * _EVENTS
"""Fewer rewards do not make two runs of periods, and so show no drift."""
_COARSER = (16, 4)


class Score(NamedTuple):
    """A test for levels: its p-value, the estimate of their variance, and φ once they are out."""

    p_value: float
    variance: float
    dispersion: float


class Drift(NamedTuple):
    """Each arm's mean over all periods, with the counts that its precision is worth.

    Attributes:
        tally: The tally in which each count fits that arm's own error.
        cautious: The tally with counts so low that they also cover the arms' common errors.
        firsts: The first period of each level.
        levels: The mean reward at each level, for one mix of the arms.
    """

    tally: TallyArrays
    cautious: TallyArrays
    firsts: np.ndarray
    levels: np.ndarray


class Steady:
    """The model in which each arm has one mean throughout, and the test of it."""

    def __init__(self, noise: Noise, table: TallyArrays) -> None:
        family, self._noise, self.total = noise.family, noise, summed(table)
        counts, means = np.asarray(self.total.counts), np.asarray(self.total.means)
        has_scatter = (counts > 0) & (means > family.link.low) & (means < family.link.high)
        arms = np.flatnonzero(has_scatter)
        counts, means = counts[arms], means[arms]
        period_counts = np.asarray(table.counts)[:, arms]
        variance = _variance(noise, means, arms)
        stretch = family.stretch(NUMPY, means)
        self._weights = period_counts / (variance * stretch**2)
        self._scores = ((table.sums[:, arms] - period_counts * means) / (variance * stretch)).sum(1)
        self._squares = float((self.total.squares[arms] / variance).sum())
        self._dof = float(self.total.freedom[arms].sum())
        self.is_testable = self._squares > 1e-20 * (counts * means**2 / variance).sum()
        self._counts, self._kurtosis = period_counts, family.kurtosis(NUMPY, means)

    @cached_property
    def events(self) -> np.ndarray:
        """By period, about the number of sales; for normal rewards, of rewards."""
        periods = np.arange(len(self._counts))
        dispersion = self._noise.family.dispersion or self.score(periods).dispersion
        return np.asarray((self._counts / np.maximum(dispersion * self._kurtosis, 1)).sum(1))

    def blocks(self, events: float) -> np.ndarray:
        """The first periods of runs that hold about so many events, or more."""
        middles = np.cumsum(self.events) - self.events / 2
        numbers = np.minimum(middles // events, max(self.events.sum() // events - 1, 0))
        return np.flatnonzero(np.diff(numbers, prepend=-1))

    def score(self, firsts: np.ndarray) -> Score:
        """Rao's test for a level in each run of periods; an F test unless the family fixes φ."""
        weights, scores = (
            np.add.reduceat(x, firsts, axis=0) for x in (self._weights, self._scores)
        )
        by_period, by_arm = np.maximum(weights.sum(1), 1e-300), weights.sum(0)
        scaled = weights / np.sqrt(by_period)[:, None] / np.sqrt(by_arm)
        vectors, values, _ = np.linalg.svd(scaled, full_matrices=False)
        # A value of 1 belongs to periods that share no arm with the others.
        is_free, scores = values < 1 - 1e-9, scores / np.sqrt(by_period)
        squares = values[is_free] ** 2
        projections = scores @ vectors[:, is_free]
        statistic = scores @ scores + projections**2 @ (squares / (1 - squares))
        dof, family = weights.any(1).sum() - (~is_free).sum(), self._noise.family
        residual_dof = self._dof - dof
        if dof < 1 or (residual_dof < 1 and not family.dispersion):
            return Score(1, 0, self._squares / max(self._dof, 1))
        if dispersion := family.dispersion:
            p_value = special.chdtrc(dof, statistic / dispersion)
        else:
            rest = max(self._squares - statistic, 1e-9 * self._squares)
            dispersion = max(rest / residual_dof, family.least_dispersion)
            p_value = special.fdtrc(dof, residual_dof, statistic / dof / dispersion)
        information = by_period.sum() - (weights**2 / by_arm).sum()
        return Score(p_value, (statistic - dof * dispersion) / information, dispersion)


def _variance(noise: Noise, means: np.ndarray, arms: np.ndarray) -> np.ndarray:
    """V at the means of some arms, times their σ² if that is stated."""
    variance = noise.family.variance(NUMPY, means) * np.ones_like(means)
    return np.asarray(variance if noise.known is None else variance * noise.known[arms])


def drift(noise: Noise, table: TallyArrays, level: float) -> Drift | None:
    """The fit, if a test at this level finds drift from one period to the next or over many."""
    if len(table.counts) < 2 or not (steady := Steady(noise, table)).is_testable:
        return None
    longer = (steady.events.sum() / count for count in _COARSER)
    finest, *others = map(steady.blocks, [_EVENTS, *(size for size in longer if size > _EVENTS)])
    scales = [finest, *(firsts for firsts in others if len(firsts) < len(finest))]
    scores = [steady.score(firsts) for firsts in scales]
    if len(scales) * min(score.p_value for score in scores) >= level:
        return None
    # Independent levels average out over a long run, and a trend does not. So they get more room.
    variance = max(
        score.variance * len(finest) / len(firsts)
        for score, firsts in zip(scores, scales, strict=True)
    )
    dispersion = min(score.dispersion for score in scores if score.p_value < 1)
    return _fit(noise, merged(table, finest), steady.total, dispersion / variance, finest)


def _fit(
    noise: Noise, table: TallyArrays, total: TallyArrays, ridge: float, firsts: np.ndarray
) -> Drift:
    """The levels as random effects, and by the delta method the errors of the arms' means."""
    family, arms = noise.family, np.flatnonzero(total.counts)
    counts, sums = (np.asarray(x)[:, arms] for x in (table.counts, table.sums))
    seen, raw = counts.sum(0), np.asarray(total.means)[arms]
    # An arm with no event has no place on the link's scale. The fit lends it a tenth of one.
    is_extreme = (raw <= family.link.low) | (raw >= family.link.high)
    gap = sums.sum() / seen.sum() - raw
    lent = is_extreme * gap / (10 + 10 * seen * abs(gap))
    fitted = _scored(noise, arms, counts, sums + counts * lent, ridge)

    slopes, variance = 1 / family.stretch(NUMPY, fitted), _variance(noise, fitted, arms)
    weights = counts * slopes**2 / variance
    by_period, schur = _eliminated(weights, ridge)
    shares = counts.sum(1) / seen.sum()
    means, moves = shares @ fitted, shares[:, None] * slopes * np.ones_like(fitted)
    through = np.diag(moves.sum(0)) - moves.T @ (weights / by_period)
    errors = through @ np.linalg.solve(schur, through.T) + moves.T @ (moves / by_period)
    sd, reward_variance = np.sqrt(np.diag(errors)), _variance(noise, means, arms)

    misses = table.squares[:, arms] + counts * (table.means[:, arms] - fitted) ** 2
    leverage = (weights / by_period * (1 - weights / weights.sum(0))).sum(0)
    residual_dof = np.asarray(total.freedom)[arms] - leverage
    scatter = (
        ~is_extreme * reward_variance * (misses / variance).sum(0) / np.maximum(residual_dof, 0.5)
    )

    def tally(effective_counts: np.ndarray) -> TallyArrays:
        effective_counts = np.maximum(np.floor(effective_counts + 1e-6), 1)
        dof = np.clip(residual_dof.round(), 0, effective_counts - 1)
        columns = np.zeros((4, len(total.counts)))
        columns[:, arms] = (
            effective_counts,
            effective_counts * np.where(is_extreme, raw, means),
            dof * scatter,
            dof,
        )
        return TallyArrays(*columns)._replace(pending=total.pending)

    # By Gershgorin's theorem, independent errors of these sizes exceed the joint ones every way.
    enough = sd * (abs(errors) / sd).sum(1)
    return Drift(
        tally(reward_variance / sd**2),
        tally(reward_variance / enough),
        firsts,
        fitted @ seen / seen.sum(),
    )


def _eliminated(weights: np.ndarray, ridge: float) -> tuple[np.ndarray, np.ndarray]:
    """The information on each level, and that on the arms once the levels are solved for."""
    by_period = weights.sum(1, keepdims=True) + max(ridge, 1e-9 * weights.sum())
    return by_period, np.diag(weights.sum(0)) - weights.T @ (weights / by_period)


def _scored(
    noise: Noise, arms: np.ndarray, counts: np.ndarray, sums: np.ndarray, ridge: float
) -> np.ndarray:
    """The fitted means by period and arm, by Fisher's scoring of the penalised likelihood."""
    family, levels = noise.family, np.zeros((len(counts), 1))
    effects = family.linked(NUMPY, sums.sum(0) / counts.sum(0))
    longest = 1 if np.isfinite(family.link.low) else np.inf
    for _ in range(100):
        means = np.asarray(family.unlinked(NUMPY, effects + levels))
        slopes, variance = 1 / family.stretch(NUMPY, means), _variance(noise, means, arms)
        weights, scores = counts * slopes**2 / variance, (sums - counts * means) * slopes / variance
        by_period, schur = _eliminated(weights, ridge)
        pull = (scores.sum(1, keepdims=True) - ridge * levels) / by_period
        step = np.linalg.solve(schur, scores.sum(0) - (weights * pull).sum(0))
        shift = pull - weights @ step[:, None] / by_period
        size = abs(step + shift).max()
        if size <= 1e-6 * abs(levels).max():
            break
        share = min(1, longest / size)
        effects, levels = effects + share * step, levels + share * shift
    return means
