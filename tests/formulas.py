"""Random one-parameter problems, and their check against a scan that uses no SymPy.

A formula is text that both symbandit and Python can read. The scan runs in floats, and mpmath
judges the points at which they disagree with symbandit: all where it seems clearly to have dropped
an arm or a θ, and a sample of the rest.
"""

import ast
import re
from dataclasses import dataclass

import jax
import mpmath as mp
import numpy as np
import oracles
import scipy.special
from hypothesis import strategies as st

import symbandit as sb
from symbandit.sets.engine import engine_of

pick = st.sampled_from
SIZES = ["1", "2", "0.5", "3", "0.3", "1.5", "0.2", "sqrt(2)", "(pi/4)", "log(3)", "expit(-1)", "e"]
sizes = pick(SIZES)
numbers = st.one_of(sizes, sizes.map("(-{})".format))
vertices = pick(["0", "1", "0.5", "(-1)", "1.5", "(1/3)", "0.7"])

RANGES = ["[-2, 2]", "(-2, 2)", "[0, 3]", "(0, 1)", "(0, 4]", "[-1, 2.5)", "[1, 3]"]
ENDLESS = ["(-inf, inf)", "(0, inf)", "[0, inf)", "(-inf, 1]"]

SMOOTH = [
    *("{}**2", "{}**3", "(1 - {}**2)", "1/(1 + {}**2)", "sqrt(1 + {}**2)", "log(1 + {}**2)"),
    *("exp({})", "exp(-{}**2)", "2**{}", "expit({})", "Phi({})", "erf({})", "erfc({})"),
    *("tanh({})", "atan({})", "sinh({})", "cosh({})", "asinh({})", "log(1 + exp({}))"),
    *("log2(2 + {}**2)", "acosh(2 + {}**2)"),
]
KINKED = [
    *("Abs({})", "Max({}, 0.5)", "Min({}, 1)", "clip({}, -1, 1)", "sqrt(Abs({}))", "cbrt({})"),
    *("sign({})", "Heaviside({})", "asin(clip({}, -1, 1))"),
]
PERIODIC = [
    *("sin({})", "cos({})", "cos(pi*{})", "tan(sin({}))", "sec(cos({}))", "acos(cos({})/2)"),
    *("atanh(sin({})/2)", "floor({})", "ceiling({})", "frac({})", "Mod({}, 1.5)"),
    *("cot(2 + sin({}))", "csc(2 + sin({}))"),
]
POSITIVE = [
    *("log(x)", "log10(x)", "sqrt(x)", "1/x", "x*log(x)", "x**1.5", "x/(1 + x)", "exp(-1/x)"),
    *("(1 - exp(-x))/x", "logit(x/(1 + x))", "x**sqrt(2)", "x*exp(-x)"),
]
FAMILIES = [
    *("expit(x - {})", "expit({}*x)", "Phi({}*x - 1)", "(1/(2 + {}))**exp(x)", "tanh({}*x)"),
    *("exp(-(x - {})**2)", "exp(-{}*exp(x))", "{0}*expit(1 - {0}*x)", "{0}*(1 - {0}*x)**2"),
]
UTILITIES = [
    *("-Abs(mean - {})", "-(mean - {})**2", "Min(mean, {})", "mean - {}*mean**2", "-{}*mean"),
    "mean*Heaviside({} - mean)",
]


@dataclass(frozen=True)
class Case:
    """A problem, and the seed of its truth and data."""

    arms: tuple[str, ...]
    domain: str
    utility: str
    seed: int

    def problem(self):
        return sb.Problem(list(self.arms), {"x": self.domain}, sigma=0.5, utility=self.utility)


@st.composite
def shapes(draw, domain):
    """One or two documented functions of a line, or of x where it is positive."""
    functions = SMOOTH + KINKED + PERIODIC * (domain in RANGES)
    lines = ["x", f"(x - {draw(vertices)})", f"({draw(numbers)}*(x - {draw(vertices)}))"]
    if domain.startswith(("(0", "[1")) and draw(st.integers(0, 3)) == 0:
        shape = f"({draw(pick(POSITIVE))})"
        functions = SMOOTH[3:6] + KINKED
    else:
        shape = f"({draw(pick(functions)).format(draw(pick(lines)))})"
    is_steep = re.search(r"exp\(|sinh|cosh|\*\*[3x(]", shape)
    if draw(st.integers(0, 3)) == 0:
        return f"({draw(pick(KINKED if is_steep else functions)).format(shape)})"
    return shape


@st.composite
def formulas(draw, domain):
    a, b, u, v = draw(numbers), draw(numbers), draw(shapes(domain)), draw(shapes(domain))
    plain = [u, f"{a}*{u}", f"{a}*{u} + {b}", f"{u} + {b}", b, f"{a}*x + {b}"]
    joined = [
        f"{u} + {a}*{v}",
        f"{u}*{v}",
        f"Max({u}, {v})",
        f"{u} if x < {draw(vertices)} else {v}",
    ]
    return draw(pick(plain + plain + joined))


@st.composite
def cases(draw):
    domain = draw(pick(RANGES + ENDLESS))
    kind = draw(pick(["free", "free", "free", "tangent", "vertex", "family"]))
    if kind == "family":
        settings = draw(st.lists(sizes, min_size=2, max_size=4, unique=True))
        arms = [*map(draw(pick(FAMILIES)).format, settings)]
    else:
        arms = [draw(formulas(domain)), draw(formulas(domain))]
        square = f"(x - {draw(vertices)})**2"
        if kind == "tangent":
            touch = pick([square, f"(x - {draw(numbers)})**2", f"(cosh(x - {draw(vertices)}) - 1)"])
            arms.append(f"({arms[0]}) + {draw(numbers)}*{draw(touch)}")
        if kind == "vertex":
            arms[0] = f"{draw(numbers)} + {draw(numbers)}*{square}"
    has_utility = draw(st.integers(0, 1 if kind == "family" else 5)) == 1
    utility = draw(pick(UTILITIES)).format(draw(sizes)) if has_utility else "mean"
    return Case(tuple(arms), domain, utility, draw(st.integers(0, 999)))


def _functions(lib, special, snap):
    """The documented functions from NumPy's or mpmath's. `snap` rounds noise off a jump."""
    names = "exp log log10 sqrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh pi e"
    larger, smaller = (np.maximum, np.minimum) if lib is np else (max, min)

    def floor(u):
        whole = lib.floor(u + 0.5)
        return whole - 1.0 * (snap(u - whole) < 0)

    return {name: getattr(lib, name) for name in names.split()} | {
        "erf": special.erf,
        "erfc": special.erfc,
        "sqrt": lambda u: lib.sqrt(snap(u)),
        "cbrt": lambda u: lib.sign(snap(u)) * lib.cbrt(abs(u)),
        "Phi": lambda u: special.erfc(-u / lib.sqrt(2)) / 2,
        "expit": lambda u: 1 / (1 + lib.exp(-u)),
        "logit": lambda u: lib.log(u / (1 - u)),
        "log2": lambda u: lib.log(u) / lib.log(2),
        "cot": lambda u: 1 / lib.tan(u),
        "sec": lambda u: 1 / lib.cos(u),
        "csc": lambda u: 1 / lib.sin(u),
        "Abs": abs,
        "Max": larger,
        "Min": smaller,
        "clip": lambda u, low, high: smaller(larger(u, low), high),
        "sign": lambda u: lib.sign(snap(u)),
        "Heaviside": lambda u: (1 + lib.sign(snap(u))) / 2,
        "floor": floor,
        "ceiling": lambda u: -floor(-u),
        "frac": lambda u: u - floor(u),
        "Mod": lambda u, v: u - v * floor(u / v),
        "number": np.float64 if lib is np else mp.mpf,
        "where": np.where if lib is np else lambda test, yes, no: yes if test else no,
    }


DIGITS = 400
TIE = mp.mpf(10) ** -380
_FLOATS = _functions(np, scipy.special, lambda u: u)
_PRECISE = _functions(mp, mp, lambda u: u)
_ON_JUMPS = _functions(mp, mp, lambda u: u * (abs(u) > TIE))
HALVES = np.arange(-6, 7) / 2
"""Ties and jumps lie at these points, and floats hold them exactly."""


class _Where(ast.NodeTransformer):
    """Makes `a if test else b` work on arrays."""

    def visit_IfExp(self, node):
        return ast.Call(ast.Name("where", ast.Load()), [node.test, node.body, node.orelse], [])


def _compiled(text):
    tree = ast.parse(re.sub(r"(?<![\w.])\d+\.?\d*", r"number('\g<0>')", text), mode="eval")
    return compile(ast.fix_missing_locations(_Where().visit(tree)), "formula", "eval")


class Scan:
    """A case's means and utilities at any points."""

    def __init__(self, case):
        self._arms, self._utility = [*map(_compiled, case.arms)], _compiled(case.utility)
        self._domain = case.domain
        self._low, self._high = map(float, case.domain[1:-1].split(","))

    def holds(self, x):
        above = x >= self._low if self._domain[0] == "[" else x > self._low
        return above & (x <= self._high if self._domain[-1] == "]" else x < self._high)

    def grid(self):
        """Dense points that miss every round number, reaching out to 1,000 and close to 0."""
        tail = np.geomspace(1e-6, 1e3, 300) * 0.99731
        x = np.r_[np.linspace(-6, 6, 6_000) + np.pi * 1e-5, tail, -tail]
        return x[self.holds(x)]

    def _values(self, functions, x):
        means = [eval(arm, functions, {"x": x}) + 0 * x for arm in self._arms]
        return means, [eval(self._utility, functions, {"mean": mean}) for mean in means]

    def floats(self, x):
        with np.errstate(all="ignore"):
            return map(np.array, self._values(_FLOATS, x))

    def precise(self, x):
        """The means at one point, and each arm's utility less the best of the others."""
        with mp.workdps(DIGITS + 2 * int(abs(x))):  # enough to see exp(-3x) beside 1
            means, payoffs = self._values(_ON_JUMPS if x in HALVES else _PRECISE, mp.mpf(x))
            others = [payoffs[:k] + payoffs[k + 1 :] for k in range(len(payoffs))]
            scale = 1 + max(map(abs, means))
            return means, [
                (own - max(rest)) / scale for own, rest in zip(payoffs, others, strict=True)
            ]


def _near_ends(ends):
    """Points on both sides of each end of a set, and between each two."""
    ends = np.unique(ends[abs(ends) < 1e3])
    step = 1e-7 * (1 + abs(ends))
    return np.r_[ends - step, ends + step, ends[:-1] + 0.4871 * np.diff(ends)]


def _rounded_ends(real_set):
    """The ends that floats round. An end such as 3 - 1e-37 says nothing about the point 3.0."""
    parts = real_set.args if real_set.is_Union else [real_set]
    ends = [end for part in parts if part.is_Interval for end in (part.start, part.end)]
    return [float(end) for end in ends if not end.is_Rational]


def check(case, with_engine):
    """Assert that symbandit agrees with the scan, and return its notes.

    Where there is a note, symbandit may keep too much, but never too little.
    """
    problem, scan, rng = case.problem(), Scan(case), np.random.default_rng(case.seed)
    x = scan.grid()
    means, _ = scan.floats(x)
    plausible = np.flatnonzero((abs(x) < 5) & (abs(means) < 1e6).all(0))
    tally = oracles.random_tally(rng, problem.names, means[:, rng.choice(plausible)], 0.5)
    low, high = oracles.band_edges(tally, problem.names, 0.5)
    analysis, found = sb.analyze(problem), sb.confidence_set(problem, tally)
    sets, notes = [*analysis.optimal.values(), found.set], found.notes

    ends = np.concatenate([oracles.members(s, x[:1])[1] for s in sets])
    x = np.r_[x, _near_ends(ends)]
    x = x[scan.holds(x) & oracles.away_from(x, ends)]
    x = np.r_[HALVES[scan.holds(HALVES)], x]
    claims = np.array([oracles.members(s, x)[0] for s in sets])
    means, payoffs = scan.floats(x)
    with np.errstate(all="ignore"):
        truth = np.array([*(payoffs >= payoffs.max(0)), oracles.inside_bands(means, low, high)])
        runner_up = np.sort(payoffs, axis=0)[-2]
        is_clear = (payoffs - runner_up > 1e-6 * (1 + abs(payoffs))) & (abs(means) < 1e6).all(0)
    is_clear &= ~np.isin(x, HALVES)
    is_deep = oracles.inside_bands(means, low + 1e-6, high - 1e-6) & ~np.isin(x, HALVES)
    missing = np.flatnonzero((np.vstack([is_clear, is_deep]) > claims).any(0))
    rounded = [*map(_rounded_ends, sets)]
    disputed = rng.permutation(np.flatnonzero((claims != truth).any(0)))
    for i in [*range(scan.holds(HALVES).sum()), *missing, *disputed[:12]]:
        own, leads = scan.precise(x[i])
        fits = all(a < mean < b for a, mean, b in zip(low, own, high, strict=True))
        assert claims[-1, i] == fits or (notes and not fits), f"the set is wrong at {x[i]}"
        for k, lead in enumerate(leads):
            if (abs(lead) > TIE or x[i] in HALVES) and x[i] not in rounded[k]:
                wins = lead > -TIE
                assert claims[k, i] == wins or (notes and not wins), f"arm {k} is wrong at {x[i]}"
    is_clear, is_deep = is_clear & claims[:-1], is_deep & claims[-1]

    candidates = np.isin(problem.names, found.candidates) & (not found.is_empty)
    witnessed = (claims[:-1] & claims[-1]).any(1)
    assert (candidates >= witnessed).all(), "a candidate is missing"
    for k in np.flatnonzero(candidates & ~witnessed):
        assert _meet(sets[k], sets[-1]), f"arm {k} is no candidate"
    if with_engine:
        with jax.enable_x64(True):
            possible = np.array(jax.jit(engine_of(problem).possible)(low, high))
        assert (possible >= (is_clear & is_deep).any(1)).all(), "the engine drops an arm"
        if (possible != candidates).any():
            wide = sb.confidence_set(problem, tally, sb.Bands(slack=1e-6))
            allowed = np.isin(problem.names, wide.candidates) & (not wide.is_empty)
            assert (possible <= allowed).all(), "the engine keeps an arm that cannot be best"
            assert (possible >= witnessed).all() or notes, "the engine drops an arm that ties"
    return notes


def _meet(first, second):
    """Whether two sets share a point: an end of either, or one between two ends."""
    ends = np.unique(np.concatenate([oracles.members(s, np.zeros(1))[1] for s in (first, second)]))
    ends = np.clip(ends, -1e308, 1e308)
    x = np.r_[ends, ends[:-1] / 2 + ends[1:] / 2]
    return (oracles.members(first, x)[0] & oracles.members(second, x)[0]).any()
