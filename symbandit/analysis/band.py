"""The means that lie within some KL of an observed one.

The band is {μ : KL(mean, μ) < budget}, with KL at a dispersion of 1. For a family with a σ its
edges are mean ± sqrt(2 · budget). Otherwise each is a root of KL, which is monotone on either side.
"""

import sympy as sp

from symbandit.analysis.region import INFINITY, MINUS_INFINITY
from symbandit.calculus.balls import precise
from symbandit.calculus.cells import Cell, Stretch
from symbandit.calculus.core import X
from symbandit.calculus.real import Real
from symbandit.calculus.roots import solve_monotone
from symbandit.problem.families.family import Family


def band(family: Family, mean: sp.Expr, budget: sp.Expr, slack: sp.Expr) -> Stretch:
    """The μ with KL(mean, μ) < budget, widened by the slack.

    Where the band reaches an end of the means' range it is left open on that side.
    """
    if family.takes_sigma:
        width = sp.sqrt(2 * budget) + slack
        return Stretch(Real.of(mean - width), Real.of(mean + width), False, False)
    formula, level = family.exact_divergence(mean, X), Real.of(budget)
    edges = []
    for side, end, beyond in (
        (-1, family.link.low, MINUS_INFINITY),
        (1, family.link.high, INFINITY),
    ):
        cell = Cell(*[Real.of(mean), Real.of(sp.nsimplify(end))][::side])
        if not cell.low < cell.high:
            edges.append(beyond)
            continue
        with precise():
            edge = Real.of(mean) if budget == 0 else solve_monotone(formula, cell, level, side)
        # KL has a closed inverse only from an end of the range, so none is sought elsewhere.
        edge = edge if float(mean) in (family.link.low, family.link.high) else Real(edge.ball)
        edges.append(edge.image(X + side * slack))
    return Stretch(edges[0], edges[1], False, False)
