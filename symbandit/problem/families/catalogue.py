"""Finds a reward family by its name."""

import dataclasses
import importlib
import pkgutil
from typing import Any

from symbandit.errors import InputError, suggest
from symbandit.problem import families
from symbandit.problem.families.family import Family


def family_named(name: object, **options: Any) -> Family:
    """A family from a file in this folder, or any other that inherits from `Family`."""
    for module in pkgutil.iter_modules(families.__path__):
        importlib.import_module(f"{families.__name__}.{module.name}")
    known, wanted = {kind.name: kind for kind in _kinds(Family)}, str(name).strip().lower()
    kind = known.get("gaussian" if wanted == "normal" else wanted)
    if kind is None:
        raise InputError(f'"{name}" is not a reward family. {suggest(name, sorted(known))}')
    given = {key: value for key, value in options.items() if value is not None}
    for key in given.keys() - {field.name for field in dataclasses.fields(kind)}:
        raise InputError(f'The family "{kind.name}" has no {key}. Leave it out.')
    family: Family = kind(**given)
    return family


def _kinds(base: Any) -> list[Any]:
    """All classes that inherit from `base`, directly or not, and have a name of their own."""
    children = [kind for kind in base.__subclasses__() if "name" in vars(kind)]
    return children + [kind for child in base.__subclasses__() for kind in _kinds(child)]
