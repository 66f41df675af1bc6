"""Rewrites a function of small arrays as a function of their single entries.

With a few arms, XLA's CPU code spends most of a round on gathers, joins and transposes of tiny
arrays. Entry by entry they vanish, and under vmap each entry is one long vector over the runs.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Literal
from jax.interpreters.partial_eval import dce_jaxpr

T = TypeVar("T")
MAX_ENTRIES, _LARGEST_INPUT = 4_000, 64

_ENTRYWISE = re.compile(
    "abs|add|and|asin|atan|(bitcast_)?convert_(element_)?type|ceil|clamp|cos|div|eq|erf(_inv)?|"
    "exp(m1)?|floor|[gl][et]|(integer_)?pow|is_finite|log(1p|istic)?|max|min|mul|ne|neg|not|x?or|"
    "rem|r?sqrt|select_n|shift_.*|sign|sin|square|sub|tanh"
)
_MOVES = re.compile(
    "broadcast_in_dim|concatenate|reshape|rev|slice|split|squeeze|(un)?stack|tile|transpose"
)
_REDUCTIONS = {
    "reduce_sum": lax.add,
    "reduce_max": lax.max,
    "reduce_min": lax.min,
    "reduce_and": lax.bitwise_and,
    "reduce_or": lax.bitwise_or,
}
_LOOPS = ("while", "scan", "cond", "custom_vmap_call")


def entries(array: Any) -> np.ndarray:
    """An array of objects: the entries of `array`."""
    scalars = np.empty(np.shape(array), object)
    for at in np.ndindex(scalars.shape):
        scalars[at] = array[at] if at else array
    return scalars


def joined(parts: np.ndarray) -> Any:
    """The inverse of `entries`."""
    if not parts.ndim:
        return parts[()]
    return jnp.stack(list(parts.flat)).reshape(parts.shape)


class NotUnrolled(Exception):
    """The step has a loop of its own, or is too large to gain."""


def unrolled_loop(start: Any, stop: Any, step: Callable[[Any, T], T], carry: T) -> T:
    """`lax.fori_loop`, entry by entry. The gain comes under vmap."""
    closed = jax.make_jaxpr(step)(start, carry)
    jaxpr, _ = dce_jaxpr(closed.jaxpr, [True] * len(closed.out_avals), instantiate=True)
    if _size(jaxpr) > MAX_ENTRIES:
        raise NotUnrolled
    read = {id(atom) for eqn in jaxpr.eqns for atom in eqn.invars} | {*map(id, jaxpr.outvars)}
    consts = {v: x for v, x in zip(jaxpr.constvars, closed.consts, strict=True) if id(v) in read}
    traced = {
        v: x
        for v, x in consts.items()
        if isinstance(x, jax.core.Tracer) or jnp.issubdtype(jnp.result_type(x), jax.dtypes.prng_key)
    }
    if any(x.size > _LARGEST_INPUT for x in traced.values()):
        raise NotUnrolled
    known = {v: entries(x if v in traced else np.asarray(x)) for v, x in consts.items()}

    def one(t: Any, moving: list[Any]) -> list[Any]:
        supply = iter([t, *moving])
        given = {v: _filled(v.aval, supply) for v in jaxpr.invars}
        return [x for result in _evaluate(jaxpr, known | given) for x in result.flat]

    flat = [entry for leaf in jax.tree.leaves(carry) for entry in entries(leaf).flat]
    supply = iter(lax.fori_loop(start, stop, one, flat))
    leaves = [joined(_filled(like, supply)) for like in closed.out_avals]
    done: T = jax.tree.unflatten(jax.tree.structure(carry), leaves)
    return done


def _filled(like: Any, supply: Iterator[Any]) -> np.ndarray:
    return np.fromiter(supply, np.dtype(object), like.size).reshape(like.shape)


def _size(jaxpr: Any) -> float:
    total = 0.0
    for eqn in jaxpr.eqns:
        if eqn.primitive.name in _LOOPS:
            return np.inf
        inner = _inner(eqn)
        total += _size(inner.jaxpr) if inner else sum(v.aval.size for v in eqn.outvars)
    return total


def _inner(eqn: Any) -> Any:
    is_call = eqn.primitive.name in ("jit", "custom_jvp_call")
    return eqn.params.get("jaxpr", eqn.params.get("call_jaxpr")) if is_call else None


def _evaluate(jaxpr: Any, known: dict[Any, np.ndarray]) -> list[np.ndarray]:
    def read(atom: Any) -> np.ndarray:
        dtype = atom.aval.dtype
        return (
            entries(np.asarray(atom.val, dtype)[()]) if isinstance(atom, Literal) else known[atom]
        )

    for eqn in jaxpr.eqns:
        known.update(zip(eqn.outvars, _apply(eqn, [*map(read, eqn.invars)]), strict=True))
    return [*map(read, jaxpr.outvars)]


def _is_fixed(array: np.ndarray) -> bool:
    return all(isinstance(x, np.generic | np.ndarray) for x in array.flat)


def _apply(eqn: Any, args: list[np.ndarray]) -> list[np.ndarray]:
    name = eqn.primitive.name

    def bind(*values: Any) -> list[Any]:
        outputs = eqn.primitive.bind(*values, **eqn.params)
        return outputs if eqn.primitive.multiple_results else [outputs]

    def now(*values: np.ndarray) -> list[np.ndarray]:
        with jax.ensure_compile_time_eval():
            return [np.asarray(x) for x in bind(*values)]

    def fixed(i: int) -> np.ndarray:
        return args[i].astype(eqn.invars[i].aval.dtype)

    if inner := _inner(eqn):
        given = *(entries(np.asarray(x)) for x in inner.consts), *args
        names = *inner.jaxpr.constvars, *inner.jaxpr.invars
        return _evaluate(inner.jaxpr, dict(zip(names, given, strict=True)))
    if _MOVES.fullmatch(name) or (name == "gather" and _is_fixed(args[1])):
        moved = args[:1] if name == "gather" else args
        pool = np.concatenate([array.ravel() for array in moved])
        labels = np.split(np.arange(len(pool)), np.cumsum([array.size for array in moved]))
        labels = [label.reshape(array.shape) for label, array in zip(labels, moved, strict=False)]
        places = now(*labels, *([fixed(1)] if name == "gather" else []))
        return [pool[place.ravel()].reshape(place.shape) for place in places]
    if all(map(_is_fixed, args)) and not name.startswith("random"):
        return [entries(x[()]) for x in now(*map(fixed, range(len(args))))]
    if name in _REDUCTIONS:
        axes = eqn.params["axes"]
        rows = np.moveaxis(args[0], axes, range(len(axes))).reshape(-1, *eqn.outvars[0].aval.shape)
        return [
            _each(
                lambda *column: reduce(_REDUCTIONS[name], column),
                [rows[i, ...] for i in range(len(rows))],
            )
        ]
    if (
        _ENTRYWISE.fullmatch(name)
        and np.broadcast_shapes(*(a.shape for a in args)) == eqn.outvars[0].aval.shape
    ):
        return [_each(lambda *values: bind(*values)[0], args)]
    return [*map(entries, bind(*map(joined, args)))]


def _each(function: Callable[..., Any], args: Sequence[np.ndarray]) -> np.ndarray:
    args = np.broadcast_arrays(*args)
    results = np.empty(args[0].shape, object)
    for at in np.ndindex(results.shape):
        results[at] = function(*(array[at] for array in args))
    return results
