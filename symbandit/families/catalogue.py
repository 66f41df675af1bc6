"""Finds a reward family by its name."""

import dataclasses
import importlib
import pkgutil
from typing import Any

from symbandit import families
from symbandit.errors import InputError, suggest
from symbandit.families.family import Family


def family_named(name: object, **options: Any) -> Family:
    """A family from a file in this folder, or any other that inherits from `Family`."""
    for module in pkgutil.iter_modules(families.__path__):
        importlib.import_module(f"{families.__name__}.{module.name}")
    known: dict[str, Any] = {kind.name: kind for kind in Family.__subclasses__()}
    kind = known.get(str(name).strip().lower().replace("normal", "gaussian"))
    if kind is None:
        raise InputError(f'"{name}" is not a reward family. {suggest(name, sorted(known))}')
    given = {key: value for key, value in options.items() if value is not None}
    for key in given.keys() - {field.name for field in dataclasses.fields(kind)}:
        raise InputError(f'The family "{kind.name}" has no {key}. Leave it out.')
    found: Family = kind(**given)
    return found
