"""What no policy can beat: in regret (Graves and Lai), and in samples (Garivier and Kaufmann).

Both are the least Σ_k cost_k c_k such that Σ_k c_k KL_k(θ*, θ) >= 1 at every alternative θ. For
regret the costs are the gaps, and only the θ at which the best arms keep their means count. For
samples every cost is 1, and every θ with another best arm counts.
"""

import math
from functools import cached_property

import sympy as sp

from symbandit.analysis.allocation import Allocation
from symbandit.analysis.display import Printable, Rows, Sentence, plain
from symbandit.analysis.gaps import Gaps
from symbandit.analysis.region import INFINITY
from symbandit.calculus.cells import Stretch, stretches
from symbandit.calculus.core import X
from symbandit.calculus.curve import Curve
from symbandit.calculus.real import Real
from symbandit.errors import InputError, number
from symbandit.problem.formula import MEAN


class LowerBound(Printable):
    """Regret grows at least as `constant` × log T for every consistent policy.

    `float(bound)` gives the constant as a plain number.
    """

    def __init__(self, at_truth: Gaps) -> None:
        self._at_truth, self._dispersion = at_truth, at_truth.dispersions[0]
        self.allocation = Allocation(at_truth, at_truth.gaps, confusing=True)

    @property
    def constant(self) -> sp.Expr:
        """The Graves–Lai constant."""
        return self.allocation.total

    @property
    def rates(self) -> dict[str, sp.Expr]:
        """The pulls of each sub-optimal arm, in units of log T, that reach the bound."""
        names, best = self._at_truth.problem.names, self._at_truth.best
        return {names[k]: rate for k, rate in enumerate(self.allocation.rates) if k not in best}

    @property
    def exact(self) -> bool:
        """Whether the constant is a closed form."""
        return not self.constant.has(sp.Float)

    @cached_property
    def _classic_rates(self) -> dict[int, sp.Expr] | None:
        """1 / KL from each arm's mean to the nearest mean at which it would win."""
        at_truth, problem = self._at_truth, self._at_truth.problem
        if problem.utility_needs_theta:
            return None
        wins = Stretch(max(at_truth.payoffs), INFINITY, False, False)
        rates = {}
        for k in sorted(set(range(len(problem.names))) - set(at_truth.best)):
            curve = Curve(
                problem.utilities[k].xreplace({MEAN: X}), problem.mean_range, partial=True
            )
            winning_means = stretches(curve.preimage(wins))
            ends = [x for part in winning_means for x in (part.low, part.high) if x.is_finite]
            rates[k] = 1 / min(
                (at_truth.divergence(k, x.expr) for x in ends), key=float, default=sp.oo
            )
        return rates

    @property
    def lai_robbins(self) -> sp.Expr | None:
        """The constant for a policy that ignores the formulas; None if a utility depends on θ."""
        rates = self._classic_rates
        return (
            None
            if rates is None
            else sp.Add(*(self._at_truth.gaps[k].expr * rates[k] for k in rates))
        )

    def __float__(self) -> float:
        pairs = zip(self._at_truth.gaps, self.allocation.floats, strict=True)
        return float(sum(float(gap) * rate for gap, rate in pairs))

    def rows(self) -> Rows:
        names, classic = self._at_truth.problem.names, self._classic_rates or {}
        rows = [(name, rate, classic.get(names.index(name))) for name, rate in self.rates.items()]
        return [("arm", "pulls / log T", "without the formulas"), *rows]

    def remarks(self) -> list[str]:
        line, values = (
            "No consistent policy has regret below {} × log T (Graves–Lai)",
            [self.constant],
        )
        if self.lai_robbins is not None:
            line += "; without the formulas, {} × log T (Lai–Robbins)"
            values.append(self.lai_robbins)
        if self._at_truth.problem.noise.known is None:
            line += ", at a dispersion of {}"
            values.append(self._dispersion)
        return [Sentence(line + ".", *values)]


class SampleBound(Printable):
    """The samples that any method needs, on average, to name the best arm with error at most δ.

    Attributes:
        delta: The chance δ of naming a wrong arm that is allowed.
        samples: The lower bound on the mean number of samples.
        characteristic_time: The constant T* of the bound, which is T* × kl(δ, 1 − δ).
        proportions: The share of each arm in a design that reaches the bound as δ falls.
    """

    def __init__(self, at_truth: Gaps, delta: float) -> None:
        self.delta = delta = number("delta", delta, 0, 0.5)
        if len(at_truth.best) > 1:
            raise InputError(
                "Several arms tie for best at this θ*, so no sample names one of them."
            )
        pulls = Allocation(at_truth, [Real.of(1)] * len(at_truth.means), confusing=False).floats
        self.characteristic_time = total = float(pulls.sum())
        self.samples = total * (1 - 2 * delta) * math.log((1 - delta) / delta)
        shares = (pulls / total).tolist() if 0 < total < math.inf else [1 / len(pulls)] * len(pulls)
        self.proportions = at_truth.problem.by_name(shares)

    def rows(self) -> Rows:
        return [
            ("arm", "share of samples"),
            *((n, round(x, 4)) for n, x in self.proportions.items()),
        ]

    def remarks(self) -> list[str]:
        return [
            f"Naming the best arm with error at most {self.delta:g} takes at least "
            f"{plain(self.samples)} samples on average."
        ]
