"""Brings a saved agent of an earlier format up to date."""

from typing import Any

from symbandit.run.encoding import FRESH

FORMAT = 3
_CACHES_OF_FORMAT_1 = (
    {"atoms", "stamp"},
    {"cells", "log_mass", "stamp"},
    {"least", "most", "margin", "possible"},
    {"fits", "stamp"},
)


def migrated(file: dict[str, Any]) -> dict[str, Any]:
    """The contents of a file, in today's format."""
    file = _from_format_1(file) if file["format"] == 1 else file
    return _from_format_2(file) if file["format"] == 2 else file


def _has_guard(policy: Any) -> bool:
    """Whether a saved policy is, or wraps, the guard that formats 1 and 2 knew."""
    is_saved_policy = isinstance(policy, dict)
    return is_saved_policy and (policy.get("kind") == "Guarded" or _has_guard(policy.get("policy")))


def _from_format_2(file: dict[str, Any]) -> dict[str, Any]:
    """An agent that had the guard names no policy, and so gets the default with all its data."""
    if _has_guard(file["policy"]):
        random = file["random"] | {"generator": None}
        return file | {"policy": None, "state": FRESH, "random": random}
    return file | {"state": _without_posterior(file["policy"], file["state"])}


def _without_posterior(policy: Any, state: Any) -> Any:
    """Format 2 cached a posterior in other shapes. It follows from the data, and is made anew."""
    if policy.get("kind") in ("ThetaThompson", "RobustThompson"):
        return FRESH
    if "policy" not in policy:
        return state
    fields = state["fields"]
    return {"fields": fields | {"inner": _without_posterior(policy["policy"], fields["inner"])}}


def _history(arms: list[dict[str, Any]]) -> dict[str, Any]:
    """A history for a file of format 1, which has none: all its rewards make one period."""
    rows = [
        [k, *(totals[key] for key in ("count", "sum", "squares", "dof")), None, 0]
        for k, totals in enumerate(arms)
        if totals["count"]
    ]
    moments = [[None, sum(totals["count"] for totals in arms)]] * 3
    return {
        "rows": rows,
        "named": [],
        "singles": [],
        "ids": {},
        "moments": moments,
        "batches": [],
        "review": [],
    }


def _from_format_1(file: dict[str, Any]) -> dict[str, Any]:
    """Format 1 held caches whole, and had null for squares that were not known."""
    arms = {}
    for name, totals in file["arms"].items():
        dof = 0 if totals["squares"] is None else max(totals["count"] - 1, 0)
        arms[name] = totals | {"squares": totals["squares"] or 0, "dof": dof}
    history, state = (
        _history([arms[name] for name in file["problem"]["arms"]]),
        _without_caches(file["state"]),
    )
    return file | {"format": 2, "arms": arms, "history": history, "state": state}


def _without_caches(saved: Any) -> Any:
    match saved:
        case {"fields": fields} if set(fields) in _CACHES_OF_FORMAT_1:
            return {"as_of": None}
        case {"fields": fields}:
            names = ("inner", "sets") if set(fields) == {"inner", "sets", "pruned"} else fields
            return {"fields": {name: _without_caches(fields[name]) for name in names}}
        case {"list": _} | {"tuple": _} | {"dict": _}:
            return {kind: [*map(_without_caches, items)] for kind, items in saved.items()}
    return saved
