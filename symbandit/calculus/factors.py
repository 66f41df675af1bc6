"""Splits a smooth formula into simpler factors that have the same zeros and signs.

Only the sign must be preserved, so log(u) becomes u - 1, exp(u) - exp(v) becomes u - v, and a
factor exp(u) is dropped. A sum is rewritten so that less cancels, as over a common denominator.
"""

from functools import lru_cache

import sympy as sp

from symbandit.calculus.core import X, erfc
from symbandit.calculus.polynomials import as_polynomial

_RISING = (sp.exp, sp.log, sp.erf, sp.atan, sp.asin, sp.asinh)


@lru_cache(maxsize=8192)
def factors(expr: sp.Expr) -> tuple[tuple[sp.Expr, int], ...]:
    """Pairs (g, n) such that `expr` has the sign of the product of g**n, where it is smooth.

    A factor with n < 0 has no zero there. Factors that are surely positive are left out.
    """
    if not expr.has(X) or (expr.is_Add and as_polynomial(expr) is not None):
        return ((expr, 1),)
    if expr.is_Mul:
        return tuple(pair for factor in expr.args for pair in factors(factor))
    if expr.is_Pow and expr.exp.is_Integer:
        n = expr.exp.p
        return tuple((g, n * m if m > 0 else -abs(n * m)) for g, m in factors(expr.base))
    if expr.is_Pow or isinstance(expr, sp.exp | erfc):
        return ()
    if isinstance(expr, _RISING):
        return factors(expr.args[0] - 1 if isinstance(expr, sp.log) else expr.args[0])
    simpler = _simplify_sum(expr) if expr.is_Add else None
    return ((expr, 1),) if simpler is None else factors(simpler)


def _simplify_sum(expr: sp.Add) -> sp.Expr | None:
    """A formula with the sign of the sum, in which less cancels."""
    terms = expr.args
    split = [term.as_independent(X, as_Add=False) for term in terms]
    if len({u for _, u in _spread(expr)}) < len(_spread(expr)) > len(_spread(collected(expr))):
        return collected(expr)
    if all(rest == 1 or isinstance(rest, sp.exp) for _, rest in split):
        signs = {sp.sign(scale) for scale, _ in split}
        if len(signs) == 1:
            return signs.pop()
        if len(terms) == 2:
            (a, u), (b, v) = [(scale, 0 if rest == 1 else rest.args[0]) for scale, rest in split]
            return sp.sign(a) * (u - v + sp.log(-a / b))
    if len(terms) == 2:
        (a, u), (b, v) = split
        if a == -b and isinstance(u, _RISING) and type(u) is type(v):
            return a * (u.args[0] - v.args[0])
        if a == -b and u.is_Pow and v.is_Pow and u.exp == v.exp == 2:
            return sp.Mul(a, u.base - v.base, u.base + v.base, evaluate=False)
    for term, (scale, rest) in zip(terms, split, strict=True):
        if isinstance(rest, sp.log) and rest.has(sp.exp) and not (expr - term).has(sp.log):
            return scale * (rest.args[0] - sp.exp(sp.expand_mul((term - expr) / scale)))
    if (opened := _opened(expr)) is not None:
        return opened
    shared = set.intersection(*({*sp.Mul.make_args(rest)} for _, rest in split)) - {sp.S.One}
    if shared:
        rests = [[f for f in sp.Mul.make_args(term) if f not in shared] for term in terms]
        return sp.Mul(*shared, sp.Add(*(sp.Mul(*rest) for rest in rests)), evaluate=False)
    below = [denominator(term) for term in terms]
    if any(d != 1 for d in below) and (len(terms) <= 3 or expr.is_rational_function(X)):
        powers: dict[sp.Expr, sp.Expr] = {}
        for factor in (f for d in below for f in sp.Mul.make_args(d)):
            base, n = factor.as_base_exp()
            powers[base] = max(powers.get(base, 0), n)
        common = sp.Mul(*(base**n for base, n in powers.items()))
        above = sp.Add(*(term * common for term in terms))
        if not any(denominator(term) != 1 for term in sp.Add.make_args(above)):
            if as_polynomial(above) is None and sp.count_ops(above) < 60:
                above = sp.Add(*(sp.expand_mul(t, deep=False) for t in sp.Add.make_args(above)))
            return sp.Mul(above, sp.Pow(common, -1), evaluate=False)
    return None


def collected(expr: sp.Expr) -> sp.Expr:
    """A sum with its like terms joined. SymPy keeps u and √2·u apart."""
    scales: dict[sp.Expr, sp.Expr] = {}
    for scale, rest in _spread(expr):
        scales[rest] = scales.get(rest, 0) + scale
    return sp.Add(*(scale * rest for rest, scale in scales.items()))


@lru_cache(maxsize=8192)
def _spread(expr: sp.Expr) -> list[tuple[sp.Expr, sp.Expr]]:
    """Pairs of a number and a formula whose products add up to `expr`, with brackets opened."""
    if not expr.has(X):
        return [(expr, sp.S.One)]
    if expr.is_Add:
        fixed = sp.Add(*(arg for arg in expr.args if not arg.has(X)))
        inner = [term for arg in expr.args if arg.has(X) for term in _spread(arg)]
        return [(fixed, sp.S.One)] * (fixed != 0) + inner
    scale, rest = expr.as_independent(X, as_Add=False)
    return [(scale * a, u) for a, u in _spread(rest)] if rest.is_Add else [(scale, rest)]


def _opened(expr: sp.Add) -> sp.Expr | None:
    """The sum with its squares multiplied out, if a term other than a power of X then drops out."""
    squares = {f for _, u in _spread(expr) for f in sp.Mul.make_args(u) if f.is_Pow and f.exp == 2}
    opened = {
        f: sp.Add(*(a * b for a in f.base.args for b in f.base.args))
        for f in squares
        if f.base.is_Add and as_polynomial(f) is None
    }
    if not opened or sp.count_ops(expr) > 100:
        return None
    terms = [term.xreplace(opened) for term in expr.args]
    whole = collected(sp.Add(*terms))
    lost = {u for term in terms for _, u in _spread(term)} - {u for _, u in _spread(whole)}
    return whole if any(not u.is_polynomial(X) for u in lost) else None


def denominator(term: sp.Expr) -> sp.Expr:
    """The factors in X by which a product is divided."""
    powers = [f for f in sp.Mul.make_args(term) if f.is_Pow and f.exp.is_Rational and f.has(X)]
    return sp.Mul(*(1 / f for f in powers if f.exp < 0))
