"""Compiled functions. They belong to the engine that they serve, and go when it goes."""

import functools
import threading
from collections.abc import Callable, Hashable
from typing import Any, Literal, TypeVar, cast

import jax

from symbandit._jax import store
from symbandit._jax.backend import device, on_cpu
from symbandit.progress import working

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS: dict[str, dict[str, Any]] = {
    "fast": {
        "xla_cpu_prefer_vector_width": 512,
        "xla_disable_hlo_passes": "cpu-parallel-task-assigner",  # each core has its own runs
    },
    "soon": {
        "xla_cpu_use_fusion_emitters": False,
        "xla_backend_optimization_level": 1,
        "xla_llvm_disable_expensive_passes": True,
    },
}
_OWNERLESS: dict[Hashable, Any] = {}


def kept(make: F) -> F:
    """Like `functools.cache`, but in the dict `kept` of the first argument that has one."""

    @functools.wraps(make)
    def call(*args: Hashable) -> Any:
        found = next((x.kept for x in args if hasattr(x, "kept")), _OWNERLESS)
        key = make, args
        return found[key] if key in found else found.setdefault(key, make(*args))

    return cast(F, call)


@functools.cache
def _options(aim: str) -> dict[str, Any]:
    """They are hints for the CPU, which another release of XLA may not know."""
    try:
        jax.jit(lambda: 0).lower().compile(_OPTIONS[aim])
    except jax.errors.JaxRuntimeError:
        return {}
    return _OPTIONS[aim]


def _compiled(lowered: jax.stages.Lowered, aim: str) -> jax.stages.Compiled:
    return lowered.compile(_options(aim) if device().platform == "cpu" else {})


class Program:
    """A function with its first arguments fixed, compiled once for each shape of the others."""

    def __init__(
        self, function: Callable[..., Any], aim: str, static: tuple[Any, ...], donates: bool
    ) -> None:
        self._function, self._aim, self._static, self._donates = function, aim, static, donates
        self._by_shape: dict[object, jax.stages.Compiled] = {}
        self._lock = threading.Lock()

    def __call__(self, *args: Any) -> Any:
        leaves, tree = jax.tree.flatten(args)
        if any(issubclass(kind, jax.core.Tracer) for kind in {*map(type, leaves)}):
            return jax.jit(self._bound(), inline=True)(*args)
        kinds = [(x.shape, x.dtype) if hasattr(x, "shape") else type(x) for x in leaves]
        shape = tree, jax.enable_x64.value, *kinds
        if shape not in self._by_shape:
            with self._lock, working("Compiling"):
                if shape not in self._by_shape:
                    name = f"{self._function.__module__}.{self._function.__qualname__}"
                    self._by_shape[shape] = store.fetched(
                        (name, self._static, str(shape)), lambda: self._compile(args)
                    )
        return self._by_shape[shape](*args)

    def _bound(self) -> Callable[..., Any]:
        """Made anew each time, or the engine would never be freed.

        JAX keeps a function's trace while the function lives, and the trace holds the engine.
        """
        return functools.partial(self._function, *self._static)

    def _compile(self, args: tuple[Any, ...]) -> jax.stages.Compiled:
        traced = jax.jit(self._bound(), donate_argnums=(0,) * self._donates)
        return _compiled(traced.lower(*args), self._aim)


def jit(
    aim: Literal["fast", "soon"], static: int = 0, donates: bool = False
) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """`jax.jit` for a function that must run fast, or start soon. Inside another it is inlined.

    Args:
        aim: Which of those.
        static: So many first arguments are fixed in the code.
        donates: Whether the result may overwrite the next argument.
    """

    def decorate(function: Callable[..., T]) -> Callable[..., T]:
        @kept
        def program(*fixed: Any) -> Program:
            return Program(function, aim, fixed, donates)

        @functools.wraps(function)
        def call(*args: Any) -> Any:
            return program(*args[:static])(*args[static:])

        return call

    return decorate


def constant(compute: Callable[[], T]) -> T:
    """The result as NumPy arrays, worked out now even if other code is being traced."""
    with jax.core.eval_context(), jax.enable_x64(True), on_cpu():
        lowered = jax.jit(compute).lower()
        code = store.fetched(
            (lowered.as_text(), str(lowered.out_tree)), lambda: _compiled(lowered, "soon")
        )
        found: T = jax.device_get(code())
    return found
