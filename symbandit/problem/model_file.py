"""Model files: a problem written in TOML."""

import os
import re
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from symbandit.data.cells import Cells
from symbandit.data.files import read_text
from symbandit.errors import InputError, known_keys, suggest, whole_number
from symbandit.problem.arms import each, grid, named
from symbandit.problem.catalogue import built_ins
from symbandit.problem.derived import quantities
from symbandit.problem.domain import Values, domain
from symbandit.problem.either import Either
from symbandit.problem.formula import about, unshadowed
from symbandit.problem.prior import OWN_OBJECT, SIGMA
from symbandit.problem.problem import Problem
from symbandit.problem.ranges import between
from symbandit.problem.rules import rules_for
from symbandit.problem.segments import by
from symbandit.problem.shared import SharedFormula

FORMAT = 1
_OPTIONS = ("description", "family", "sigma", "utility", "prior", "constraints")
_ALSO_NAMES = ("power", "window", "period", "retired", "segments", "rules", "derived")
"""Options whose names a parameter, an arm or a setting may have too."""
_SHARING = {"each": each, "grid": grid}
_KEYS = ("format", *_OPTIONS, *_ALSO_NAMES, "params", "arms", *_SHARING, "table", "models")
_RIVAL_KEYS = ("params", "arms", "mean", "prior", "weight", "constraints", "derived")
_DOMAINS = ("range", "values", "integers", "labels")


def load(source: str | os.PathLike[str]) -> Problem:
    """The problem in a model file, or the built-in model of that name.

    Args:
        source: The path of a TOML file, or a name that `symbandit models` lists.

    Returns:
        The problem.

    Examples:
        >>> sb.load("three-arm").names
        ('arm1', 'arm2', 'arm3')
    """
    path = built_ins().get(source) if isinstance(source, str) else None
    if path is None and not Path(source).exists():
        hint = suggest(source, built_ins())
        raise InputError(f'"{source}" is neither a file nor a built-in model. {hint}')
    path = path or Path(source)
    text = read_text(path)
    with about(f"{path.name}:"):
        try:
            return _problem(tomllib.loads(text), {}, path.parent)
        except tomllib.TOMLDecodeError as error:
            raise InputError(_syntax_message(str(error), text)) from None


def _syntax_message(message: str, text: str) -> str:
    place = re.search(r"at line (\d+)", message)
    line = text.rstrip().split("\n")[int(place[1]) - 1 if place else -1].strip()
    if "overwrite" in message:
        return f"{line.split('=')[0].strip()} is given twice, again in `{line}`. Remove one."
    return (
        f"`{line[:80]}` is not valid TOML: {message}. "
        'Put formulas and odd names in plain "quotes", and write decimals with a point.'
    )


def _section(owner: str, given: Any, allowed: Collection[str] | None = None) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise InputError(f"{owner} must be a table of keys and values, not {given!r}.")
    return dict(given) if allowed is None else known_keys(owner, given, allowed)


def from_dict(model: Mapping[str, Any], own_priors: Mapping[str, Any] | None = None) -> Problem:
    """The problem that `Problem.to_dict` wrote. In its text, a name before a bracket is a call."""
    rest = _with_calls(model)
    curves, pairs = rest.pop("curve", ()), rest.pop("pairs", None)
    if pairs is None:
        problem = _problem(rest, own_priors or {}, Path())
        return problem.sharing(*SharedFormula.from_dicts(curves, problem.cells))
    cells = Cells(tuple(pairs["arms"]), tuple(pairs["segments"]))
    cells, rules = cells.retiring(rest.pop("retired", ())), rest.pop("rules", None)
    problem = _problem(rest, own_priors or {}, Path())
    problem = problem.changed(rules=rules_for(rules, cells, problem.noise.family))
    return problem.sharing(*SharedFormula.from_dicts(curves, cells))


def _with_calls(model: Mapping[str, Any]) -> dict[str, Any]:
    """The model with another letter case for each function whose name a parameter has."""
    rivals = {name: _with_calls(rival) for name, rival in model.get("models", {}).items()}
    params = [name for section in (model, *rivals.values()) for name in section.get("params", ())]

    def calls(given: Any) -> Any:
        return unshadowed(given, params) if isinstance(given, str) else given

    respelled = dict(model) | ({"models": rivals} if rivals else {})
    if isinstance(respelled.get("arms"), Mapping):
        respelled["arms"] = {name: calls(mean) for name, mean in respelled["arms"].items()}
    if isinstance(respelled.get("utility"), list):
        respelled["utility"] = [*map(calls, respelled["utility"])]
    return respelled


def _problem(model: Mapping[str, Any], own_priors: Mapping[str, Any], folder: Path) -> Problem:
    """The problem that the keys of a model file state."""
    model = _section("the model", model, _KEYS)
    if whole_number("format", model.get("format", FORMAT)) > FORMAT:
        raise InputError(f"format {model['format']} is from a newer symbandit. Upgrade to read it.")
    options = {key: model[key] for key in (*_OPTIONS, *_ALSO_NAMES) if key in model}
    own_priors = dict(own_priors or {})
    if options.get("sigma") == OWN_OBJECT:
        options |= _given({"sigma": own_priors.pop(SIGMA, OWN_OBJECT)})
    if "table" in model:
        if model.keys() & {"params", "arms", *_SHARING, "models"}:
            raise InputError("a model with a table takes its arms from it. Remove the other ones.")
        return Problem.from_table(folder / str(model["table"]), **options)
    for section in ("params", "arms", *_SHARING):
        for key in set(_OPTIONS) & _section(f"[{section}]", model.get(section, {})).keys():
            if key not in options and not isinstance(model[section][key], Mapping):
                raise InputError(
                    f'"{key}" stands under [{section}]. Move it to the top of the file.'
                )
    if "models" in model:
        return _either(model, options, own_priors)
    return _formulas(model, options, own_priors)


def _either(
    model: Mapping[str, Any], options: Mapping[str, Any], own_priors: Mapping[str, Any]
) -> Problem:
    """The problem whose rival formulas are under `[models]`.

    Each rival has its own formulas. They share the settings and the other arms.
    """
    if model.keys() & {"params", "constraints"} or any(
        "mean" in model.get(x, {}) for x in _SHARING
    ):
        raise InputError(
            "each of the [models] has its own params, mean and constraints. Move them there."
        )
    shared = {k: x for k, x in options.items() if k not in ("prior", "description", "derived")}
    rivals: dict[str, Problem] = {}
    weights: dict[str, Any] = {}
    for name, given in _section("[models]", model["models"]).items():
        keys = _section(f"[models.{name}]", given, _RIVAL_KEYS)
        with about(f"[models.{name}]:"):
            rival_model = {"arms": model.get("arms", {}) | _section("arms", keys.get("arms", {}))}
            rival_model |= (
                {"params": _section("params", keys["params"])} if "params" in keys else {}
            )
            if "mean" in keys:
                for section in model.keys() & _SHARING or ["each"]:
                    rival_model[section] = model.get(section, {}) | {"mean": keys["mean"]}
            stated = {key: keys.get(key, {}) for key in ("prior", "derived")}
            stated["constraints"] = keys.get("constraints")
            rivals[name] = _formulas(rival_model, shared | stated, {})
        weights |= {name: keys["weight"]} if "weight" in keys else {}
    if weights and len(weights) < len(rivals):
        raise InputError("some of the [models] have a weight. Give one to each, or to none.")
    for name, text in _section("[derived]", options.get("derived", {})).items():
        rivals = _with_derived(rivals, name, text)
    prior = _given(_section("prior", options.get("prior", {})) | dict(own_priors))
    return Either(rivals, weights or None, prior, options.get("description", ""))


def _with_derived(rivals: Mapping[str, Problem], name: str, text: Any) -> dict[str, Problem]:
    """The rivals, with a derived quantity added to each that has its parameters.

    A rival that states its own formula for the quantity keeps that one.
    """
    extended, errors = dict(rivals), []
    for label, rival in rivals.items():
        try:
            derived = quantities(
                rival.derived | {name: rival.derived.get(name, text)}, rival.symbols
            )
            extended[label] = rival.changed(derived=derived)
        except InputError as error:
            errors.append(InputError(f"[models.{label}]: {error}"))
    if len(errors) == len(rivals):
        raise errors[0]
    return extended


def _formulas(
    model: Mapping[str, Any], options: Mapping[str, Any], own_priors: Mapping[str, Any]
) -> Problem:
    if "params" not in model:
        raise InputError("there is no [params] section. Add one: theta = { range = [0, 1] }.")
    params, priors = {}, {}
    for name, given in model["params"].items():
        owner = f'parameter "{name}"'
        keys = {"range": given} if isinstance(given, list | str) else given
        keys = _section(owner, keys, (*_DOMAINS, "prior", "by"))
        with about(owner):
            params[name] = by(keys["by"], _domain(keys)) if "by" in keys else _domain(keys)
        if "prior" in keys:
            priors[name] = keys["prior"]
    joint = options.get("prior", {})
    joint = dict(joint) if isinstance(joint, Mapping) else {", ".join(params): joint}
    for name in joint.keys() & priors.keys():
        raise InputError(f'the prior of "{name}" is given twice. Remove one.')
    options = {**options, "prior": _given(priors | joint | dict(own_priors))}

    arms = list(model.get("arms", {}).items())
    for section in (section for section in _SHARING if section in model):
        given = dict(model[section])
        if (mean := given.pop("mean", None)) is None:
            raise InputError(f'[{section}] needs the shared formula: mean = "...".')
        settings = {name: _setting(name, values) for name, values in given.items()}
        arms += _SHARING[section](mean, **settings).items()
    return Problem(named(arms), params, **options)


def _setting(name: str, given: Any) -> Any:
    """A setting's list of values as it is, or the range that a table states."""
    if not isinstance(given, Mapping):
        return given
    keys = _section(f'the setting "{name}"', given, ("range", "step"))
    if not isinstance(ends := keys.get("range"), list) or len(ends) != 2:
        raise InputError(f'the setting "{name}" needs its two ends, such as range = [5, 30].')
    with about(f'the setting "{name}":'):
        return between(ends[0], ends[1], keys.get("step"))


def _given(priors: dict[str, Any]) -> dict[str, Any]:
    """The priors, if none still stands for an object of the user's own."""
    for name, prior in priors.items():
        if isinstance(prior, str) and prior == OWN_OBJECT:
            raise InputError(
                f'the prior of "{name}" is an object of your own. Pass it again as prior=.'
            )
    return priors


def _domain(keys: Mapping[str, Any]) -> Any:
    kinds = [kind for kind in _DOMAINS if kind in keys]
    if len(kinds) != 1:
        raise InputError(f"needs exactly one of the keys {', '.join(_DOMAINS)}.")
    kind, given = kinds[0], keys[kinds[0]]
    if kind == "range":
        return domain(given)
    if not isinstance(given, list):
        raise InputError(f"needs a list for {kind}, such as [1, 10].")
    if kind != "integers":
        return Values(given, labels=kind == "labels")
    if len(given) != 2 or not all(isinstance(end, int) for end in given):
        raise InputError("needs the first and the last integer, such as integers = [1, 10].")
    return domain(range(given[0], given[1] + 1))
