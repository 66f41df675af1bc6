"""How symbandit uses JAX: 64 bits locally, and work done only when stale."""

import functools
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from itertools import compress
from typing import Any, ParamSpec, TypeVar, cast

import jax
import jax.numpy as jnp
import jax.scipy.special

from symbandit.calculus.arrays import Array, Backend, Scalar
from symbandit.errors import InputError

P = ParamSpec("P")
T = TypeVar("T")

__all__ = [
    "JAX",
    "Array",
    "Scalar",
    "device",
    "in_float64",
    "on_cpu",
    "refresh",
    "refuse_if_forked",
    "unless_all",
    "while_loop",
]

JAX: Backend = (jnp, jax.scipy.special)


_first_process: dict[str, int] = {}


def refuse_if_forked() -> None:
    """Refuse to work in a forked child, which would hang since JAX's threads do not survive."""
    if _first_process.setdefault("id", os.getpid()) != os.getpid():
        raise InputError(
            "This process was forked after symbandit had started JAX, which hangs in a fork. "
            'Start workers with multiprocessing.get_context("spawn"), or fork first and then '
            "make or load the agent."
        )


@functools.cache
def _spare_cpu() -> Any:
    """The CPU, if JAX would by itself take an accelerator, on which this work is slower."""
    if jax.default_backend() == "cpu":
        return None
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:  # JAX_PLATFORMS has left it out
        return None


def on_cpu() -> AbstractContextManager[object]:
    """A context in which JAX works on the CPU, unless the user has chosen a device."""
    cpu = _spare_cpu()
    return nullcontext() if cpu is None or jax.default_device.value else jax.default_device(cpu)


def device() -> Any:
    """The device that JAX now compiles for."""
    chosen = jax.default_device.value
    return chosen if hasattr(chosen, "platform") else jax.local_devices(backend=chosen)[0]


def in_float64(function: Callable[P, T]) -> Callable[P, T]:
    """Run on the CPU with 64-bit JAX types, for this thread and this call only."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        refuse_if_forked()
        with jax.enable_x64(True), on_cpu():
            return function(*args, **kwargs)

    return call


def while_loop(goes_on: Callable[[T], Array], step: Callable[[T], T], start: Any) -> T:
    """JAX's loop, typed by its step: plain numbers and NumPy arrays in `start` get traced."""
    return jax.lax.while_loop(goes_on, step, start)


def _opened(
    function: Callable[[T], T], like: T
) -> tuple[Callable[[T, list[Array]], T], list[Array]]:
    """A function that takes the traced values which this one closes over, and those values."""
    traced, result = jax.make_jaxpr(function, return_shape=True)(like)
    is_traced = [isinstance(x, jax.core.Tracer) for x in traced.consts]

    def call(value: T, closure: list[Array]) -> T:
        given = iter(closure)
        consts = [next(given) if is_traced[i] else x for i, x in enumerate(traced.consts)]
        leaves = jax.core.eval_jaxpr(traced.jaxpr, consts, *jax.tree.leaves(value))
        return cast(T, jax.tree.unflatten(jax.tree.structure(result), leaves))

    return call, [*compress(traced.consts, is_traced)]


def refresh(is_stale: Array, renew: Callable[[T], T], old: T) -> T:
    """`renew(old)` if `is_stale`, else `old`.

    Under vmap a plain conditional would renew every run. This visits the stale runs only.
    """
    renew_with, closure = _opened(renew, old)

    @jax.custom_batching.custom_vmap
    def call(is_stale: Array, old: T, closure: list[Array]) -> Any:
        return jax.lax.cond(is_stale, renew_with, lambda old, _: old, old, closure)

    @call.def_vmap
    def _(size: int, batched: Any, is_stale: Array, old: T, closure: list[Array]) -> tuple[T, Any]:
        stale_has_runs, old_has_runs, closure_has_runs = batched

        def spread(x: Array, has_runs: bool) -> Array:
            return x if has_runs else jnp.broadcast_to(x, (size, *jnp.shape(x)))

        def renew_one(carry: tuple[jax.Array, T]) -> tuple[jax.Array, T]:
            waiting, values = carry
            run = waiting.argmax()
            of_run = [x[run] if closure_has_runs[i] else x for i, x in enumerate(closure)]
            new = renew_with(jax.tree.map(lambda x: x[run], values), of_run)
            # The barrier keeps XLA from copying all runs' values to read one run's old ones.
            new, values = jax.lax.optimization_barrier((new, values))
            return waiting.at[run].set(False), jax.tree.map(
                lambda x, y: jax.lax.dynamic_update_index_in_dim(x, y, run, 0), values, new
            )

        def any_waiting(carry: tuple[jax.Array, T]) -> Array:
            waiting, _ = carry
            return waiting.any()

        start = spread(is_stale, stale_has_runs), jax.tree.map(spread, old, old_has_runs)
        _, values = while_loop(any_waiting, renew_one, start)
        return values, jax.tree.map(lambda _: True, values)

    result: T = call(is_stale, old, closure)
    return result


def unless_all(mask: Array) -> Array | None:
    """None for a mask that is known to mark everything, so that no code is compiled for it."""
    return None if not isinstance(mask, jax.core.Tracer) and mask.all() else mask
