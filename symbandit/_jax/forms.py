"""What compiled code depends on, apart from the numbers that it takes as data.

A model has a *form* (its templates, its priors, the shapes of its arrays) and *numbers* (settings,
tables). Code is compiled for a form, so two models that differ only in their numbers share it.
"""

import dataclasses
import hashlib
from collections.abc import Hashable
from functools import cached_property, lru_cache
from typing import Any, ClassVar

import jax
import numpy as np
import sympy as sp

from symbandit.analysis.enclosure import Encloser
from symbandit.calculus.stack import Stack

USERS_CODE = "<user's code>"
"""Marks the description of an object that may change, and so must not be shared or stored."""

_written = lru_cache(maxsize=1024)(sp.srepr)


def described(value: object) -> str:
    """Text that is the same in another process only for an equal value."""
    if value is None or isinstance(value, str | int | float | np.generic):
        return repr(value)
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
    if isinstance(value, sp.Basic):
        return str(_written(value))
    if isinstance(value, tuple | list | dict):
        items = value.items() if isinstance(value, dict) else value
        return f"({', '.join(map(described, items))})"
    if (fingerprint := getattr(value, "fingerprint", None)) is not None:
        return str(fingerprint)
    if dataclasses.is_dataclass(value) and type(value).__module__.startswith("symbandit."):
        fields = (getattr(value, field.name) for field in dataclasses.fields(value))
        return described((type(value).__qualname__, *fields))
    return f"{USERS_CODE}{id(value)}"


def form_of(tree: Any) -> str:
    """The description of a tree, with only the shape and type of each of its arrays."""
    leaves, structure = jax.tree.flatten(tree)
    return described(
        [str(structure), *(f"{x.dtype}{x.shape}" if is_array(x) else x for x in leaves)]
    )


def is_array(leaf: object) -> bool:
    """Whether a leaf of a tree is data for compiled code."""
    return isinstance(leaf, np.ndarray | jax.Array)


class _Fixed:
    """The attributes of an object that belong to its form. Equal descriptions count as equal."""

    def __init__(self, attributes: dict[str, Any]) -> None:
        self.attributes = attributes

    @cached_property
    def _text(self) -> str:
        return described(self.attributes)

    def __repr__(self) -> str:
        return self._text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Fixed) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)


def _register(kind: type, names: tuple[str, ...]) -> None:
    """Make a class a tree for JAX, whose numbers are in the attributes with these names."""

    def flatten(instance: object) -> tuple[list[Any], _Fixed]:
        attributes = vars(instance)
        fixed = {name: x for name, x in attributes.items() if name not in (*names, "memory")}
        return [attributes[name] for name in names], _Fixed(fixed)

    def unflatten(fixed: _Fixed, numbers: Any) -> object:
        instance: object = object.__new__(kind)
        vars(instance).update(fixed.attributes | dict(zip(names, numbers, strict=True)))
        return instance

    jax.tree_util.register_pytree_node(kind, flatten, unflatten)


class Numeric:
    """An object that compiled code takes apart into its form and its numbers.

    `numeric` names the attributes that hold arrays of numbers, or other such objects. All the
    other attributes make up the form, so none of them may depend on the value of a setting.
    """

    numeric: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        _register(cls, cls.numeric)

    @cached_property
    def memory(self) -> dict[Hashable, Any]:
        """The compiled code that serves this object."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name != "memory"}


_register(Stack, ("numbers",))
_register(Encloser, ("values", "slopes"))
