"""Confidence sets that pool all arms through the likelihood.

    Θ̂_t = {θ : D(θ) ≤ −2 log δ − 2 log E_prior[exp(−D / 2)]}

D is the deviance, and Ville's inequality gives the coverage. Both sides are bounded on each
cell of a partition, so the answer is an outer set. A mask has an entry for each arm or each cell.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import sympy as sp

from symbandit._jax.backend import Array, Scalar, in_float64, unless_all
from symbandit._jax.programs import jit
from symbandit.analysis.atlas import atlas
from symbandit.analysis.constrained import rounded
from symbandit.analysis.enclosure import Enclosure
from symbandit.calculus import cells
from symbandit.calculus.cells import Cell, Stretch
from symbandit.data.arrays import TallyArrays
from symbandit.data.tally import Tally
from symbandit.errors import number
from symbandit.inference.deviance import Deviance
from symbandit.inference.dispersion import estimate
from symbandit.notes import Kind, Note
from symbandit.problem.conditions import ParameterSet
from symbandit.problem.parts import Line, Table
from symbandit.problem.problem import Problem
from symbandit.sets.confidence_set import ConfidenceSet, Sets
from symbandit.sets.covers import charts_of
from symbandit.sets.engine import Engine, engine_of
from symbandit.sets.partition import PartitionState, partitions_of
from symbandit.sets.profile import Profile, evidence_level


@dataclass(frozen=True)
class Likelihood(Sets):
    """The θ whose likelihood is at least δ times the prior-averaged likelihood.

    By Ville's inequality the set holds θ* at all times with probability 1 − δ, under
    sub-Gaussian noise of a stated σ. An estimated dispersion is replaced by an upper bound.
    Without a `delta`, δ is 1/t, which suits regret.

    Args:
        delta: The chance that the set ever loses θ*; by default 1/t.

    Examples:
        >>> problem = sb.load("three-arm")
        >>> data = sb.Tally(counts={"arm2": 9000}, means={"arm2": 3.5})
        >>> sb.confidence_set(problem, data, sb.Likelihood(delta=0.05)).candidates
        ('arm2',)
    """

    delta: float | None = None
    uses_prior = True

    def __post_init__(self) -> None:
        if self.delta is not None:
            number("delta", self.delta, 0, 1)

    def _delta(self, tally: TallyArrays) -> Scalar:
        return 1 / jnp.maximum(tally.t, 1) if self.delta is None else self.delta

    def _deviance(self, engine: Engine, tally: TallyArrays) -> Deviance:
        level = evidence_level(tally, self._delta(tally))
        return Deviance.of(engine.family, tally, estimate(engine.problem.noise, tally).upper(level))

    def init(self, engine: Engine) -> PartitionState:
        return partitions_of(engine.problem).init()

    def possible(
        self,
        engine: Engine,
        state: PartitionState,
        tally: TallyArrays,
        available: Array | None = None,
    ) -> tuple[Array, PartitionState]:
        partitions = partitions_of(engine.problem)
        bounds, state = partitions.current(state, tally, self._deviance(engine, tally))
        profile = Profile(partitions, bounds, self._delta(tally), available)
        return profile.wins() <= profile.budget, state

    @jit("soon", 2)
    def _look(
        self, engine: Engine, tally: TallyArrays, available: Array | None
    ) -> tuple[Array, Array, Enclosure, Array, Array]:
        partitions, deviance = partitions_of(engine.problem), self._deviance(engine, tally)
        bounds = partitions.thorough(deviance, available)
        profile = Profile(partitions, bounds, self._delta(tally), available)
        return (
            profile.wins() <= profile.budget,
            profile.threshold,
            bounds[0].cells,
            profile.excess[0] <= profile.budget,
            deviance.weights,
        )

    @in_float64
    def solve(self, problem: Problem, tally: Tally, available: np.ndarray) -> ConfidenceSet:
        arrays = problem.statistics(tally).by_cell
        possible, threshold, cover, is_in, weights = jax.device_get(
            self._look(engine_of(problem), arrays, unless_all(available))
        )
        part = problem.parts[0] if len(problem.parts) == 1 else None

        def write() -> tuple[sp.Set, bool]:
            if isinstance(part, Table):
                return part.to_set(is_in), True
            if isinstance(part, Line):
                return cells.to_set(_on_line(part, cover, is_in)), False
            deviance = sum(
                2
                * weights[k]
                * problem.noise.family.exact_divergence(
                    sp.Float(tally.means[name]), problem.means[k]
                )
                for k, name in enumerate(problem.names)
                if name in tally.means
            )
            return ParameterSet(
                problem.symbols, sp.Le(deviance, float(threshold) + 1e-9), problem.domain
            ), False

        note = Note(
            Kind.RESOLUTION,
            f"An outer set of deviance <= {threshold:.4g}; resolution {len(is_in):,} cells.",
        )
        candidates = tuple(np.array(problem.names)[possible].tolist())
        return ConfidenceSet(
            problem, tally, candidates, False, () if isinstance(part, Table) else (note,), write
        )


def _on_line(part: Line, cover: Enclosure, is_in: np.ndarray) -> list[Cell]:
    """The marked cells of a cover. Each lies in the closure of one chart, and is cut to it."""
    charts = [chart for kind in charts_of(part) for chart in kind]
    members: list[Cell] = []
    for tag in np.unique(cover.axis[is_in]):
        in_chart, chart = is_in & (cover.axis == tag), charts[tag].cell
        ends = {float(x): x for x in chart}
        lows, highs = np.unique(cover.low[0, in_chart]), np.unique(cover.high[0, in_chart])
        pairs = zip(np.setdiff1d(lows, highs), np.setdiff1d(highs, lows), strict=True)
        stretches = [
            Stretch(ends.get(a) or rounded(a), ends.get(b) or rounded(b), True, True)
            for a, b in pairs
        ]
        members += (
            [chart]
            if chart.is_point
            else cells.intersect([chart], [c for s in stretches for c in s.cells()])
        )
    # A point of the atlas with no cell of its own belongs to the set if a neighbour reaches it.
    points = [chart.cell for chart in atlas(part).charts if chart.cell.is_point]
    _, point_charts = charts_of(part)
    plain = [x for x in points if not any(x.meet(special.cell) for special in point_charts)]
    return members + [x for x in plain if any(x.low.same(end) for cell in members for end in cell)]
