"""Compiled functions, and how long they and other costly things are kept.

What is worked out for a problem is kept while an agent or the like holds it, or while the problem
is among the latest few. Compiled code lasts as long as any model of its form does.
"""

import functools
import threading
from collections.abc import Callable, Hashable
from typing import Any, Literal, TypeVar, cast
from weakref import WeakValueDictionary

import jax
import numpy as np

from symbandit._jax import store
from symbandit._jax.backend import device, on_cpu
from symbandit._jax.forms import USERS_CODE, form_of, is_array
from symbandit.problem.problem import Problem
from symbandit.progress import working

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

_SMALL = 4096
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


class Memory(dict[Hashable, Any]):
    """All that has been worked out for one problem."""


_OWNERLESS = Memory()
_memories: WeakValueDictionary[Hashable, Memory] = WeakValueDictionary()
_programs: WeakValueDictionary[Hashable, "Program"] = WeakValueDictionary()
_sharing = threading.Lock()


@functools.lru_cache(maxsize=16)
def _recent(key: Hashable) -> Memory:
    return _memories.setdefault(key, Memory())


def memory_of(problem: Problem) -> Memory:
    """The memory that all problems which are stated alike share, with those cut from them."""
    return _recent((problem.whole or problem).statement)


def forget() -> None:
    """Start afresh, so that what is asked for from now on is worked out and compiled anew."""
    _recent.cache_clear()
    _memories.clear()
    _programs.clear()


def _owner(args: tuple[Hashable, ...]) -> dict[Hashable, Any]:
    """The memory in which a call with these arguments is cached."""
    for arg in args:
        if isinstance(arg, Problem):
            return memory_of(arg)
        if hasattr(arg, "memory"):
            return cast(dict[Hashable, Any], arg.memory)
    return _OWNERLESS


def cached(make: F) -> F:
    """Like `functools.cache`, but in the first argument that is a problem or has a `memory`."""

    @functools.wraps(make)
    def call(*args: Hashable) -> Any:
        memory, key = _owner(args), (make, args)
        return memory[key] if key in memory else memory.setdefault(key, make(*args))

    return cast(F, call)


@functools.cache
def _options(aim: str) -> dict[str, Any]:
    """XLA's hints to the CPU for this aim; none if this release of XLA does not know them."""
    try:
        jax.jit(lambda: 0).lower().compile(_OPTIONS[aim])
    except jax.errors.JaxRuntimeError:
        return {}
    return _OPTIONS[aim]


def _compiled(lowered: jax.stages.Lowered, aim: str) -> jax.stages.Compiled:
    return lowered.compile(_options(aim) if device().platform == "cpu" else {})


def _packed(arrays: list[Any]) -> list[Any]:
    """The large arrays, after all the small ones as one vector. Each array of a call costs time."""
    small = [np.ravel(x) for x in arrays if x.size <= _SMALL]
    vectors = [np.concatenate(small, dtype=float)] if small else []
    return [*vectors, *(x for x in arrays if x.size > _SMALL)]


def _unpacked(leaves: list[Any], packed: list[jax.Array]) -> list[Any]:
    """The leaves, with the packed arrays in place of their shapes."""
    shapes = [x for x in leaves if isinstance(x, jax.ShapeDtypeStruct)]
    has_small = any(x.size <= _SMALL for x in shapes)
    large = iter(packed[1:] if has_small else packed)
    start, filled = 0, []
    for leaf in leaves:
        if not isinstance(leaf, jax.ShapeDtypeStruct):
            filled.append(leaf)
        elif leaf.size > _SMALL:
            filled.append(next(large))
        else:
            dtype = jax.dtypes.canonicalize_dtype(leaf.dtype)
            filled.append(packed[0][start : start + leaf.size].reshape(leaf.shape).astype(dtype))
            start += leaf.size
    return filled


class Program:
    """A function for one form of its first arguments, compiled once for each shape of the others.

    The compiled code takes the other arguments, and then the numbers of the first ones.
    """

    def __init__(self, function: Callable[..., Any], aim: str, donates: bool, fixed: Any) -> None:
        self._function, self._aim, self._donates = function, aim, donates
        self.key = f"{function.__module__}.{function.__qualname__}", form_of(fixed)
        leaves, self._structure = jax.tree.flatten(fixed)
        self._leaves = [
            jax.ShapeDtypeStruct(x.shape, x.dtype) if is_array(x) else x for x in leaves
        ]
        self._by_shape: dict[object, jax.stages.Compiled] = {}
        self._lock = threading.Lock()

    def code(self, shape: object, args: tuple[Any, ...]) -> jax.stages.Compiled:
        """The code for arguments of this shape."""
        with self._lock, working("Compiling"):
            if shape not in self._by_shape:
                key = self.key, str(shape)
                self._by_shape[shape] = store.fetched(key, lambda: self._compile(args))
        return self._by_shape[shape]

    def _compile(self, args: tuple[Any, ...]) -> jax.stages.Compiled:
        # JAX keeps a function's trace while the function lives, so this one is made anew each time.
        def call(*args: Any) -> Any:
            leaves = _unpacked(self._leaves, args[-1])
            return self._function(*jax.tree.unflatten(self._structure, leaves), *args[:-1])

        traced = jax.jit(call, donate_argnums=(0,) * self._donates)
        return _compiled(traced.lower(*args), self._aim)


class Bound:
    """A function with its first arguments fixed. Inside other compiled code it is inlined."""

    def __init__(self, function: Callable[..., Any], aim: str, donates: bool, fixed: Any) -> None:
        self._function, self._aim, self._donates, self._fixed = function, aim, donates, fixed
        self._numbers = [leaf for leaf in jax.tree.leaves(fixed) if is_array(leaf)]
        self._is_traced = any(isinstance(x, jax.core.Tracer) for x in self._numbers)
        self._by_shape: dict[object, tuple[jax.stages.Compiled, list[jax.Array]]] = {}

    @functools.cached_property
    def _program(self) -> Program:
        program = Program(self._function, self._aim, self._donates, self._fixed)
        _, form = program.key
        if USERS_CODE in form:
            return program
        with _sharing:
            return _programs.setdefault((self._function, program.key), program)

    def __call__(self, *args: Any) -> Any:
        leaves, tree = jax.tree.flatten(args)
        if self._is_traced or any(issubclass(x, jax.core.Tracer) for x in {*map(type, leaves)}):
            return jax.jit(functools.partial(self._function, *self._fixed), inline=True)(*args)
        kinds = [(x.shape, x.dtype) if hasattr(x, "shape") else type(x) for x in leaves]
        shape = tree, jax.enable_x64.value, jax.default_device.value, *kinds
        if shape not in self._by_shape:
            with jax.core.eval_context():
                numbers = jax.device_put(_packed(self._numbers))
            self._by_shape[shape] = self._program.code(shape, (*args, numbers)), numbers
        code, numbers = self._by_shape[shape]
        return code(*args, numbers)


def jit(
    aim: Literal["fast", "soon"], static: int = 0, donates: bool = False
) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """`jax.jit` for a function that must run fast, or start soon. Inside another it is inlined.

    Args:
        aim: "fast" for code that must run fast, and "soon" for code that must compile quickly.
        static: So many first arguments are fixed in the code, but for the numbers that they hold.
        donates: Whether the result may overwrite the next argument.
    """

    def decorate(function: Callable[..., T]) -> Callable[..., T]:
        @cached
        def bound(*fixed: Any) -> Bound:
            return Bound(function, aim, donates, fixed)

        @functools.wraps(function)
        def call(*args: Any) -> Any:
            return bound(*args[:static])(*args[static:])

        return call

    return decorate


def constant(compute: Callable[[], T]) -> T:
    """The result as NumPy arrays, worked out now even if other code is being traced."""
    with jax.core.eval_context(), jax.enable_x64(True), on_cpu():
        lowered = jax.jit(compute).lower()
        code = store.fetched(
            (lowered.as_text(), str(lowered.out_tree)), lambda: _compiled(lowered, "soon")
        )
        arrays: T = jax.device_get(code())
    return arrays
