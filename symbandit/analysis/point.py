"""The analysis at one true θ*."""

from collections.abc import Sequence
from functools import cached_property

import sympy as sp

from symbandit.analysis.competitor import Competitor, Witness
from symbandit.analysis.display import Printable, Rows, plain
from symbandit.analysis.gaps import Gaps
from symbandit.analysis.lower_bound import LowerBound, SampleBound
from symbandit.analysis.product import Product
from symbandit.analysis.pull_bound import PullBound
from symbandit.calculus.real import is_identity
from symbandit.errors import listing
from symbandit.notes import Kind, Note
from symbandit.progress import working


class Point(Printable):
    """The gaps, competitive arms and bounds at one true θ*, as `Analysis.at` returns them.

    Its numbers are SymPy numbers. Printing it gives a table.

    Attributes:
        theta: The value of each parameter, by name.
        best: The arms that are best. There is more than one if they tie.
    """

    def __init__(self, whole: Product, values: Sequence[sp.Expr]) -> None:
        self.problem, self._whole = whole.problem, whole
        self._at_truth = Gaps(self.problem, values)
        self.theta = self.problem.by_param(self.problem.shown(values))
        self.best = tuple(self.problem.names[k] for k in self._at_truth.best)

    @property
    def means(self) -> dict[str, sp.Expr]:
        """Each arm's mean."""
        return self.problem.by_name(mean.expr for mean in self._at_truth.means)

    @property
    def gaps(self) -> dict[str, sp.Expr]:
        """For each arm, Δ_k: how far its utility is below the best."""
        return self.problem.by_name(gap.expr for gap in self._at_truth.gaps)

    @cached_property
    def _competitors(self) -> dict[str, Competitor]:
        arms = range(len(self.problem.names))
        return self.problem.by_name(Competitor(self._whole, self._at_truth, k) for k in arms)

    @property
    def epsilon(self) -> dict[str, sp.Expr]:
        """For each arm, ε_k: how far the best arm's mean must move before this arm can be best.

        It is 0 for a competitive arm, and ∞ for one that is never best. Where only interval bounds
        are known, this is the lower of the `epsilon_bounds`.
        """
        return {name: low for name, (low, _) in self.epsilon_bounds.items()}

    @property
    def epsilon_bounds(self) -> dict[str, tuple[sp.Expr, sp.Expr]]:
        """For each arm, two numbers that hold ε_k. They differ only under interval bounds."""
        return {
            name: (competitor.distance.low.expr, competitor.distance.high.expr)
            for name, competitor in self._competitors.items()
        }

    @property
    def competitive(self) -> tuple[str, ...]:
        """The competitive arms (Definition 3 of the paper), which include the best."""
        return tuple(
            name for name, competitor in self._competitors.items() if competitor.is_competitive
        )

    @property
    def bounded(self) -> bool:
        """Whether regret is bounded: no sub-optimal arm is competitive."""
        return self.competitive == self.best

    @cached_property
    def witnesses(self) -> dict[str, Witness]:
        """By competitive arm: a θ that the best arm cannot tell from θ*, where it wins or ties."""
        by_arm = {name: self._competitors[name].witness() for name in self.competitive}
        return {name: witness for name, witness in by_arm.items() if witness is not None}

    @property
    def exact(self) -> bool:
        """Whether all numbers are closed forms and nothing is undecided."""
        numbers = [
            *self._at_truth.gaps,
            *(competitor.distance.low for competitor in self._competitors.values()),
        ]
        is_solved = all(region.is_exact() for region in self._whole.regions)
        return is_solved and not self.notes and all(number.exact for number in numbers)

    @property
    def _undecided(self) -> list[str]:
        """The arms that count as competitive only because nothing shows that they are not."""
        return [name for name in self.competitive if name not in self.witnesses]

    @cached_property
    def notes(self) -> list[Note]:
        """Sentences that say what could not be decided."""
        notes = [note for region in self._whole.regions for note in region.notes()]
        first, *tied = (self._at_truth.payoffs[k] for k in self._at_truth.best)
        if not all(other.exact and is_identity(first.expr - other.expr) for other in tied):
            wording = "Undecided: 256 bits cannot part the best arms, so they count as tied."
            notes.append(Note(Kind.UNDECIDED, wording))
        wording = "Undecided: no witness and no proof for {arms}, so it counts as competitive."
        notes += [Note(Kind.UNDECIDED, wording, (name,)) for name in self._undecided]
        return notes

    def pull_bound(self, horizon: float, alpha: float = 3) -> PullBound:
        """Bound UCB-C's expected pulls and regret from above, by Theorems 1 to 3 of the paper.

        The problem needs a stated sigma or Bernoulli rewards, and a utility that is linear in the
        mean.

        Args:
            horizon: The number of rounds.
            alpha: The α of UCB-C's bands. Theorem 2 needs it to be above 2.

        Returns:
            A mapping from each arm to its bound, which also has the bound on regret.
        """
        epsilon = [float(competitor.distance.low) for competitor in self._competitors.values()]
        return PullBound(self._at_truth, epsilon, horizon, alpha)

    @working("Analysing")
    def lower_bound(self, dispersion: float | None = None) -> LowerBound:
        """Bound the regret of every consistent policy from below, after Graves and Lai.

        Args:
            dispersion: The true dispersion, which is σ² for Gaussian rewards. By default it is the
                one that the problem states, or 1 for counts.

        Returns:
            The constant of log T in the regret, and the pulls that reach it.
        """
        return LowerBound(Gaps(self.problem, self._at_truth.values, dispersion))

    def sample_bound(self, delta: float = 0.05, dispersion: float | None = None) -> SampleBound:
        """Bound from below the samples that any method needs, on average, to name the best arm.

        Args:
            delta: The chance of naming a wrong arm that is allowed, between 0 and 0.5.
            dispersion: The true dispersion, which is σ² for Gaussian rewards. By default it is the
                one that the problem states, or 1 for counts.

        Returns:
            The number of samples, and how to share them between the arms.
        """
        return SampleBound(Gaps(self.problem, self._at_truth.values, dispersion), delta)

    def rows(self) -> Rows:
        rows: list[Sequence[object]] = [("arm", "mean", "gap", "ε", "standing")]
        means, gaps = self.means, self.gaps
        for name, (low, high) in self.epsilon_bounds.items():
            status = "competitive" if self._competitors[name].is_competitive else "not competitive"
            status = "undecided" if name in self._undecided else status
            status = "best" if name in self.best else "never best" if low == sp.oo else status
            is_sharp = plain(low) == plain(high) or (low == 0 and name in self.witnesses)
            epsilon = low if is_sharp else f"{plain(low)} to {plain(high)}"
            rows.append((name, means[name], gaps[name], epsilon, status))
        return rows

    def remarks(self) -> list[str]:
        place = ", ".join(f"{name} = {plain(value)}" for name, value in self.theta.items())
        count = len(self.competitive)
        challengers = [name for name in self.witnesses if name not in self.best]
        if self.bounded:
            outlook = "regret is bounded"
        elif not challengers:
            outlook = "it is undecided whether regret is bounded"
        elif len(self.witnesses) == len(self.problem.names):
            outlook = "every arm is competitive, so the formulas bound no arm's pulls or the regret"
        else:
            growing = listing(challengers)
            outlook = f"regret is not bounded, since the pulls of {growing} can grow as log T"
        size = (
            f"C is {count - len(self._undecided)} to {count}" if self._undecided else f"C = {count}"
        )
        witnesses = [
            str(witness) for name, witness in self.witnesses.items() if name not in self.best
        ]
        return [f"At {place}, {size}: {outlook}.", *witnesses, *self.notes]
