"""What a reward family must provide, and all that follows from its variance and divergence.

A reward with the mean μ has the variance φ·V(μ), where φ is the dispersion. The divergence is

    KL(p, q) = ∫ (u − p) / V(u) du, from p to q,

and n rewards with the sum s have, at the mean q, the log likelihood

    log_saturated(n, s, φ) − n·KL(s/n, q) / φ.

Methods work entry by entry on NumPy or JAX arrays that broadcast together, usually by arm. There
are two exceptions: `draw_means` may pool the arms that it is given, and the means of `evidence`
have the shape (2, steps, arms).
"""

import math
from abc import abstractmethod
from collections.abc import Hashable
from functools import cache
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol

import numpy as np
import sympy as sp

from symbandit.calculus import arrays
from symbandit.calculus.arrays import NUMPY, Array, Backend, Scalar
from symbandit.calculus.cells import Stretch
from symbandit.calculus.core import Arithmetic
from symbandit.calculus.real import Real
from symbandit.errors import InputError

P, Q = sp.symbols("p q", real=True)
"""The variables of a family's formulas: an observed mean, and a true one."""

_NEWTON_STEPS = 6


class Link(NamedTuple):
    """A map of the means, from `low` to `high`, onto the whole line; and back. Both are in Q."""

    low: float
    high: float
    forward: sp.Expr
    inverse: sp.Expr

    @property
    def means(self) -> Stretch:
        """The range of the means, with both its ends."""
        return Stretch(
            Real.of(sp.nsimplify(self.low)), Real.of(sp.nsimplify(self.high)), True, True
        )


IDENTITY = Link(-math.inf, math.inf, Q, Q)
LOG = Link(0, math.inf, sp.log(Q), sp.exp(Q))
LOGIT = Link(0, 1, sp.log(Q) - sp.log(1 - Q), 1 / (1 + sp.exp(-Q)))


class Random(Protocol):
    """The draws that a family may ask for, from a NumPy Generator or from `_jax.draws.Draws`."""

    def random(self, size: tuple[int, ...], /) -> Array: ...
    def standard_normal(self, size: tuple[int, ...], /) -> Array: ...
    def standard_gamma(self, shape: Array, /) -> Array: ...
    def beta(self, a: Array, b: Array, /) -> Array: ...
    def poisson(self, rate: Array, /) -> Array: ...
    def binomial(self, count: Array, chance: Array, /) -> Array: ...


class Family(Hashable, Protocol):
    """Rewards whose variance at mean μ is φ·V(μ), where φ is the dispersion.

    A family is a frozen dataclass that inherits from this, and its fields are its options. The
    abstract methods are all that it must state; the rest have defaults that it may replace.

    Attributes:
        name: The word that `Problem(family=...)` takes.
        link: The map of the means onto the whole line, which also gives their range.
        rule: What a reward can be, in a sentence for error messages.
        dispersion: φ, if the family fixes it.
        least_dispersion: An estimated φ is at least this, which is assumed until scatter shows.
        takes_sigma: Whether V is 1, so that √φ is the rewards' standard deviation.
        scale: A sub-Gaussian scale that holds at every mean, if there is one.
        is_discrete: Whether rewards are whole numbers.
    """

    name: ClassVar[str]
    link: ClassVar[Link]
    rule: ClassVar[str] = ""
    dispersion: ClassVar[float | None] = None
    least_dispersion: ClassVar[float] = 0.0
    takes_sigma: ClassVar[bool] = False
    scale: ClassVar[float | None] = None
    is_discrete: ClassVar[bool] = False

    if TYPE_CHECKING:  # a frozen dataclass gets a hash, but the type checker does not see it

        def __hash__(self) -> int:
            return id(self)

    @abstractmethod
    def variance_formula(self) -> sp.Expr:
        """The variance function V, as a formula in Q."""

    @abstractmethod
    def divergence_formula(self) -> sp.Expr:
        """KL(P, Q) at φ = 1: the integral from P to Q of (u − P) / V(u)."""

    @abstractmethod
    def total(
        self, backend: Backend, random: Random, counts: Array, means: Array, dispersion: Array
    ) -> Array:
        """A draw of the sum of so many rewards."""

    @abstractmethod
    def log_saturated(
        self, backend: Backend, counts: Array, sums: Array, dispersion: Array
    ) -> Array:
        """The log density of a sum of rewards, if its own average is their true mean."""

    @property
    def range_rule(self) -> str:
        """What a mean can be, for error messages."""
        low, high = self.link.low, self.link.high
        wanted = f"be at least {low:g}" if high == math.inf else f"lie in [{low:g}, {high:g}]"
        return f"A {self.name.title()} mean must {wanted}"

    def check_mean(self, owner: str, mean: float) -> None:
        """Refuse a mean outside the range."""
        if not self.link.low <= mean <= self.link.high:
            raise InputError(f"{owner} is {mean:g}. {self.range_rule}.")

    def impossible(self, counts: Scalar, sums: Scalar) -> Array | bool:
        """Marks the sums that so many rewards cannot make. A NaN is pending, and is not marked."""
        nonzero_counts = counts + (counts == 0)  # 0 times an infinite end would be NaN
        is_outside = (sums < self.link.low * nonzero_counts) | (
            sums > self.link.high * nonzero_counts
        )
        return is_outside | (self.is_discrete & (sums % 1 > 0))

    def reward(self, backend: Backend, random: Random, means: Array, dispersion: Array) -> Array:
        """A draw of one reward."""
        return self.total(backend, random, np.ones(()), means, dispersion)

    def squares(
        self, backend: Backend, random: Random, counts: Array, sums: Array, dispersion: Array
    ) -> Array | None:
        """A draw of the rewards' squared deviations, given their sum; None if none is known."""
        return None

    def variance(self, backend: Backend, means: Array) -> Array:
        """The variance function V at the means: a reward's variance at φ = 1."""
        return _evaluate(backend, _formulas(self).variance, means)

    def linked(self, backend: Backend, means: Array) -> Array:
        """The means on the link's scale."""
        return _evaluate(backend, self.link.forward, self.inside(backend, means))

    def unlinked(self, backend: Backend, values: Array) -> Array:
        """The means at values on the link's scale."""
        return self.inside(backend, _evaluate(backend, self.link.inverse, values))

    def shifted(self, means: Array, level: float) -> Array:
        """The means, moved along the link's scale."""
        return self.unlinked(NUMPY, self.linked(NUMPY, means) + level) if level else means

    def stretch(self, backend: Backend, means: Array) -> Array:
        """The link's slope at the means."""
        return _evaluate(backend, _formulas(self).stretch, means)

    def kurtosis(self, backend: Backend, means: Array) -> Array:
        """The excess kurtosis of a reward, over φ."""
        return _evaluate(backend, _formulas(self).kurtosis, self.inside(backend, means))

    def divergence(self, backend: Backend, p: Array, q: Array) -> Array:
        """KL(p, q) at φ = 1."""
        kl = _evaluate(backend, _formulas(self).divergence, self.inside(backend, q), p)
        return kl if self.link is IDENTITY else backend[0].maximum(kl, 0)

    def saturation(self, backend: Backend, p: Array, q: Array) -> Array:
        """KL's slope on the link's scale where q is rounded to an end of its range; else 0."""
        inner = self.inside(backend, q)
        slope = backend[0].abs(inner - p) * _evaluate(backend, _formulas(self).rate, inner)
        return backend[0].where(inner != q, slope, 0)

    def exact_divergence(self, p: sp.Expr, q: sp.Expr) -> sp.Expr:
        """KL(p, q) at φ = 1 for an exact p, with 0·log 0 as 0. `q` may be a formula."""
        formula = _formulas(self).divergence
        vanishing = {x: 0 for x in formula.atoms(sp.log) if x.args[0].xreplace({P: p}).is_zero}
        kl = formula.xreplace(vanishing).xreplace({P: p}).xreplace({Q: q})
        return sp.oo if kl.has(sp.zoo, sp.nan) else kl

    def inside(self, backend: Backend, means: Array) -> Array:
        """The means, kept just clear of the ends of their range."""
        if self.link is IDENTITY:
            return means
        limits = backend[0].finfo(backend[0].result_type(means, 0.0))
        low, high = self.link.low + limits.tiny / limits.eps, self.link.high * (1 - limits.epsneg)
        return backend[0].clip(means, low, high)

    def interval(self, backend: Backend, means: Array, budget: Array) -> tuple[Array, Array]:
        """The least and the largest q with KL(mean, q) <= budget, at φ = 1.

        Newton's method on log KL, against the distance from the mean on the link's scale.
        """
        xp, formulas, link = backend[0], _formulas(self), self.link
        means, budget = xp.broadcast_arrays(means, budget)
        side = np.reshape([-1.0, 1.0], (2, *[1] * means.ndim))
        inner = self.inside(backend, means)
        centre = _evaluate(backend, link.forward, inner)
        width = xp.sqrt(2 * budget * self.variance(backend, inner)) + budget * (inner != means)
        distance = xp.log1p(xp.minimum(width * _evaluate(backend, formulas.stretch, inner), 1e300))

        def edges(distance: Array) -> Array:
            return _evaluate(backend, link.inverse, xp.clip(centre + side * distance, -700, 700))

        for _ in range(_NEWTON_STEPS):
            q = self.inside(backend, edges(distance))
            kl = self.divergence(backend, means, q)
            slope = abs(q - means) * _evaluate(backend, formulas.rate, q)
            stepped = distance + xp.log(budget / kl) * kl / slope
            distance = xp.where(xp.isfinite(stepped), xp.maximum(stepped, distance / 10), distance)
        low, high = xp.where(budget > 0, edges(distance), means)
        is_open = budget > 1e100
        return (
            xp.where(is_open | (means <= link.low), link.low, low),
            xp.where(is_open | (means >= link.high), link.high, high),
        )

    def draw_means(
        self, backend: Backend, random: Random, counts: Array, sums: Array, dispersion: Array
    ) -> Array:
        """Each arm's mean, drawn from a posterior of its own data.

        This is for positive means. A sum counts as Poisson events of one size, the variance over
        the mean, which under a flat prior gives a gamma law. Counts need not be whole.
        """
        xp, total = backend[0], counts.sum()

        def event_size(means: Array) -> Array:
            return dispersion * self.variance(backend, means) / means

        overall = xp.where(sums.sum() > 0, sums.sum() / (total + (total == 0)), 1.0)
        usual = event_size(overall)
        size = event_size((sums + usual) / (counts + usual / overall))
        return size * random.standard_gamma(1 + sums / size) / (counts + (counts == 0))

    def evidence(
        self,
        backend: Backend,
        counts: Array,
        sums: Array,
        dispersion: Array,
        means: Array,
        looks_best: Array,
    ) -> Array:
        """A lower bound on the log of a mixture martingale, at those means and all further out.

        `means[0]` lie below the observed ones, and `means[1]` above. An arm that `looks_best` may
        have another martingale than the rest.

        This is the normal mixture with the weight of eight rewards: exact for sub-Gaussian
        rewards, and Laplace's approximation for others.
        """
        divergence = self.divergence(backend, sums / backend[0].maximum(counts, 1), means)
        return counts**2 / (counts + 8) * divergence / dispersion - backend[0].log1p(counts / 8) / 2


class _Formulas(NamedTuple):
    """A family's formulas in P and Q, with those that follow from them.

    `stretch` is the link's slope, and KL's slope on the link's scale is (Q − P)·`rate`.
    """

    variance: sp.Expr
    divergence: sp.Expr
    kurtosis: sp.Expr
    stretch: sp.Expr
    rate: sp.Expr


@cache
def _formulas(family: Family) -> _Formulas:
    variance, stretch = family.variance_formula(), sp.factor(family.link.forward.diff(Q))
    kurtosis = variance.diff(Q) ** 2 / variance + variance.diff(Q, 2)
    rate = 1 / (sp.factor(variance) * stretch)
    return _Formulas(variance, family.divergence_formula(), kurtosis, stretch, rate)


@cache
def _arithmetic(backend: Backend) -> Arithmetic:
    """The usual arithmetic on arrays, but with a finite log of 0, so that 0·log 0 is 0."""
    xp, plain = backend[0], arrays.values(backend)

    def log(u: Array) -> Array:
        return xp.log(xp.maximum(u, xp.finfo(xp.result_type(u, 0.0)).tiny))

    return Arithmetic(plain.constant, {**plain.operations, "log": log})


def _evaluate(backend: Backend, formula: sp.Expr, q: Array, p: Array | None = None) -> Array:
    return _arithmetic(backend)(arrays.for_arrays(formula), {Q: q, P: p})
