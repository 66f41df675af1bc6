"""Brings a saved agent of an earlier format up to date."""

from typing import Any

FORMAT = 2
_CACHES_OF_FORMAT_1 = (
    {"atoms", "stamp"},
    {"cells", "log_mass", "stamp"},
    {"least", "most", "margin", "possible"},
    {"fits", "stamp"},
)


def migrated(file: dict[str, Any]) -> dict[str, Any]:
    """The contents of a file, in today's format."""
    return _from_format_1(file) if file["format"] == 1 else file


def _from_format_1(file: dict[str, Any]) -> dict[str, Any]:
    """Format 1 held caches whole, and had null for squares that were not known."""
    arms = {}
    for name, own in file["arms"].items():
        dof = 0 if own["squares"] is None else max(own["count"] - 1, 0)
        arms[name] = own | {"squares": own["squares"] or 0, "dof": dof}
    return file | {"format": 2, "arms": arms, "state": _without_caches(file["state"])}


def _without_caches(saved: Any) -> Any:
    match saved:
        case {"fields": fields} if set(fields) in _CACHES_OF_FORMAT_1:
            return {"as_of": None}
        case {"fields": fields}:
            kept = ("inner", "sets") if set(fields) == {"inner", "sets", "pruned"} else fields
            return {"fields": {name: _without_caches(fields[name]) for name in kept}}
        case {"list": _} | {"tuple": _} | {"dict": _}:
            return {kind: [*map(_without_caches, items)] for kind, items in saved.items()}
    return saved
