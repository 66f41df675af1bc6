"""The safety rules of a trial, as the user states them."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from symbandit.data.cells import Cells
from symbandit.data.names import Arm
from symbandit.errors import InputError, known_keys, number, quoted, whole_number
from symbandit.problem.families.family import Family
from symbandit.problem.formula import about

MAX_COHORT = 1_000_000
_RISK, _STOP = 0.25, 0.9


@dataclass(frozen=True)
class Rules:
    """What every policy must obey in a dose trial. List the doses from the lowest to the highest.

    Args:
        cohort: The number of patients that one choice serves; one by default.
        max_step: How many arms the trial may go above the current one, and above the highest that
            has completed a cohort. With it, the trial begins at the first arm, or at `start`.
        limit: The highest mean that is safe, such as a rate of toxicity. An arm whose own results
            put it above the limit is barred with all higher ones, whatever the formula says.
        risk: An arm is barred while the chance that its mean is above `limit` exceeds this; 0.25
            by default.
        stop: The first arm is barred only past this chance, and the trial then stops as unsafe.
            By default it is 0.9, or `risk` if that is larger.
        start: The arm to begin at, if that is not the first.

    Examples:
        >>> rules = sb.Rules(cohort=3, max_step=1)
        >>> doses = sb.each("expit(a + dose/10)", dose=[10, 20, 40])
        >>> trial = sb.Problem(doses, {"a": (-8, 0)}, family="bernoulli", rules=rules)
        >>> sb.Agent(trial).choose(3)
        ['10', '10', '10']
    """

    cohort: int | None = None
    max_step: int | None = None
    limit: float | None = None
    risk: float | None = None
    stop: float | None = None
    start: Arm | None = None

    def __post_init__(self) -> None:
        with about("rules:"):
            if self.cohort is not None:
                vars(self).update(cohort=whole_number("cohort", self.cohort, 1, MAX_COHORT))
            if self.max_step is not None:
                vars(self).update(max_step=whole_number("max_step", self.max_step))
            if self.limit is not None:
                self._read_chances()
            elif (self.risk, self.stop) != (None, None):
                raise InputError(
                    "risk and stop are chances of a mean above the limit, and there is no limit. "
                    "State one, such as limit = 0.4."
                )

    def _read_chances(self) -> None:
        risk = number("risk", _RISK if self.risk is None else self.risk, 0, 1)
        stop = max(_STOP, risk) if self.stop is None else number("stop", self.stop, 0, 1)
        if stop < risk:
            raise InputError(
                f"stop is {stop:g} and risk is {risk:g}, so the trial would end while higher arms "
                "still count as safe. Make stop at least as large as risk."
            )
        vars(self).update(limit=number("limit", self.limit, -float("inf")), risk=risk, stop=stop)

    @property
    def goes_by_cohort(self) -> bool:
        """Whether the trial takes one cohort at a time, as a classical dose escalation does."""
        return self.cohort is not None or self.max_step is not None

    def to_dict(self) -> dict[str, Any]:
        """Write the rules with the keys of a model file's [rules]."""
        return {key: x for key, x in dataclasses.asdict(self).items() if x is not None}


def rules_for(given: Any, cells: Cells, family: Family) -> Rules | None:
    """Rules or their keys, checked against the arms and the rewards."""
    if given is None:
        return None
    if isinstance(given, Mapping):
        given = Rules(**known_keys("[rules]", given, vars(Rules())))
    if not isinstance(given, Rules):
        raise InputError(f"rules must be Rules(cohort=3, ...), not {quoted(given)}.")
    with about("rules:"):
        if given.limit is not None and not family.link.low < given.limit < family.link.high:
            barred = "every" if given.limit <= family.link.low else "no"
            raise InputError(
                f"a limit of {given.limit:g} would bar {barred} arm. {family.range_rule}."
            )
        if given.start is None:
            return given
        with about("start:"):
            start = cells.arms[cells.finder.index(given.start)]
        if start in cells.retired:
            raise InputError(f'the trial starts at "{start}", which is retired. Name another.')
    return dataclasses.replace(given, start=start)
