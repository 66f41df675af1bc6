"""Random problems of two or three parameters, and their regions against `at` and a scan."""

import numpy as np
import sympy as sp

import symbandit as sb

_RULES = "x <= y", "x < 0 or y < 0", "x + 2*y <= 1/2", "abs(x - y) <= 1/2", "x**2 + y**2 <= 1"


def random_problem(seed):
    """Half are linear, half have constraints, and a fifth have a utility."""
    rng = np.random.default_rng(seed)
    names = ["x", "y", "z"][: 2 + (seed % 3 == 0)]
    curved = ["x*y", "x**2", f"exp({names[-1]})", "abs(y)", "sin(2*x)"]

    def mean():
        terms = [f"{rng.choice([-3, -2, -1, 1, 2, 3])}/2*{name}" for name in names]
        terms = [*rng.choice(terms, rng.integers(1, len(names) + 1), replace=False)]
        return " + ".join([*terms, f"{rng.integers(-4, 5)}/4", *rng.choice(curved, seed % 2)])

    arms = [*dict.fromkeys(mean() for _ in range(rng.integers(3, 6)))]
    arms[0] += "".join(f" + {name}/7" for name in names)
    rules = [str(rng.choice(_RULES[: 4 + seed % 2]))] * (seed // 2 % 2)
    utility = [f"{k + 1}*mean - {k}/8" for k in range(len(arms))] if seed % 5 == 2 else None
    return sb.Problem(arms, dict.fromkeys(names, (-1, 1)), 1, utility=utility, constraints=rules)


def faults(problem, points=8, seed=0):
    """Counts of the (θ*, arm) pairs: all; missed by the regions; unlike `at`; far from the scan."""
    rng, symbols, analysis = np.random.default_rng(seed), problem.symbols, sb.analyze(problem)
    axes = [np.linspace(-1, 1, 601 if len(symbols) == 2 else 91)] * len(symbols)
    is_allowed = sp.lambdify(symbols, sp.And(*problem.constraints))
    grid = np.reshape(np.meshgrid(*axes), (len(symbols), -1))
    grid = grid[:, np.broadcast_to(is_allowed(*grid), grid.shape[1])]
    means, payoffs = (
        np.array([sp.lambdify(symbols, formula)(*grid) + 0 * grid[0] for formula in own])
        for own in (problem.means, problem.payoffs)
    )
    is_best = payoffs >= payoffs.max(0)
    truths = rng.uniform(-1, 1, (200, len(symbols))).round(4)
    found = np.zeros(4, int)
    for truth in [tuple(own.tolist()) for own in truths if is_allowed(*own)][:points]:
        point = analysis.at(truth)
        j = problem.names.index(point.best[0])
        offsets = means[j] - float(point.means[point.best[0]])
        inside = [bool(analysis.competitive[name].contains(truth)) for name in problem.names]
        assert analysis.counts[sum(inside)].contains(truth)
        assert analysis.bounded.contains(truth) == (sum(inside) == len(point.best))
        for k, (name, is_in) in enumerate(zip(problem.names, inside, strict=True)):
            own = offsets[is_best[k]]
            # Levels on both sides, and near, show that the level itself is taken.
            is_seen = ((own > 0) & (own < 2e-3)).any() and ((own < 0) & (own > -2e-3)).any()
            is_far = abs(own).min(initial=np.inf) > 0.25
            found += [
                1,
                is_seen and not is_in,
                is_in != (name in point.competitive),
                is_in & is_far,
            ]
    return found
