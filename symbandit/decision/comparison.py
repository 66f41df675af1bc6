"""The arms side by side: utility, lift, the chance of being best and the expected loss.

All of it comes from posterior draws u of the utilities, an array of draws by arms. Arm k's
expected loss is the mean over the draws of max_j u_j − u_k, with j among the available arms. Its
lift over the baseline b is mean(u_k) / mean(u_b) − 1, or the difference of those means if u_b may
not be positive. Arms that tie in a draw share its chance of being best.
"""

from dataclasses import dataclass
from itertools import compress
from types import ModuleType
from typing import NamedTuple

import numpy as np
import pandas as pd

from symbandit.calculus.arrays import Array
from symbandit.data.cells import MANY_ARMS, Cells
from symbandit.data.names import Arm
from symbandit.data.tally import Tally
from symbandit.errors import InputError
from symbandit.problem.problem import Problem

_INTERVAL = 0.025, 0.975
_BEST_SHOWN = 10
"""Of many arms with no settings, so many of the best are shown."""


def _finite(xp: ModuleType, utilities: Array) -> Array:
    finite: Array = xp.nan_to_num(utilities).clip(-1e150, 1e150)
    return finite


def leader(xp: ModuleType, utilities: Array, available: Array) -> Array:
    """The available arm with the least expected loss, from draws by arms of the utilities."""
    arm: Array = xp.where(available, _finite(xp, utilities).mean(0), -xp.inf).argmax()
    return arm


class Lead(NamedTuple):
    """The leader, and what choosing it now would lose.

    Attributes:
        arm: Its number.
        loss: The utility a round that is lost by choosing it, on average over the posterior.
        unit: What a loss is a share of: the leader's utility if that is surely positive, and else
            the range of the arms' utilities.
        is_positive: Which of those two it is.
    """

    arm: int
    loss: float
    unit: float
    is_positive: bool

    @classmethod
    def of(cls, utilities: np.ndarray, available: np.ndarray) -> "Lead":
        """The lead among the available arms, from draws by arms of the utilities."""
        arms, draws = np.flatnonzero(available), _finite(np, utilities[:, available])
        place = int(leader(np, draws, np.ones(len(arms), bool)))
        is_positive = bool((draws[:, place] > 0).all())
        unit = draws[:, place].mean() if is_positive else np.ptp(draws, axis=1).mean()
        loss = (draws.max(1) - draws[:, place]).mean()
        return cls(int(arms[place]), float(loss), float(unit), is_positive)

    def is_safe(self, max_loss: float) -> bool:
        """Whether the loss is at most this share of the unit: the rule behind "You can choose"."""
        return self.loss <= max_loss * self.unit


class Setting(NamedTuple):
    """The leader's value of a setting, and the 95% interval of the best arm's."""

    value: float
    low: float
    high: float


def _best_setting(cells: Cells, leader: int, is_best: np.ndarray) -> dict[str, Setting]:
    """From draws by arms that mark the best. Those in which it has no settings are left out."""
    _, winners = np.nonzero(is_best & cells.has_place)
    if not cells.has_place[leader] or not len(winners):
        return {}
    low, high = np.quantile(cells.places[winners], _INTERVAL, axis=0, method="inverted_cdf")
    values = cells.places[leader]
    rows = np.transpose([values, np.minimum(low, values), np.maximum(high, values)]).tolist()
    return {name: Setting(*row) for name, row in zip(cells.settings, rows, strict=True)}


def _shown(
    cells: Cells, utilities: np.ndarray, p_best: np.ndarray, available: np.ndarray
) -> np.ndarray:
    """Marks a few of many arms: some over the whole range, and some of those that may be best."""
    if len(available) <= MANY_ARMS:
        return np.ones(len(available), bool)
    on_curve, off_curve = available & cells.has_place, available & ~cells.has_place
    ranks = np.where(off_curve, -utilities, np.inf).argsort(kind="stable").argsort()
    likeliest = (-p_best).argsort(kind="stable")
    contenders = likeliest[: np.searchsorted(p_best[likeliest].cumsum(), 0.95) + 1]
    is_contender = on_curve & np.isin(np.arange(len(available)), contenders)
    spread = cells.spread(on_curve, most=0) | cells.spread(is_contender, most=0)
    return np.asarray(spread | (off_curve & (ranks < _BEST_SHOWN)))


@dataclass(frozen=True)
class Comparison:
    """One segment's arms side by side.

    Attributes:
        table: A row for each arm. `p_best` and `loss` are NaN for an arm that is not available.
        baseline: The arm that lifts are over.
        is_relative: Whether a lift is a share of the baseline's utility, or else a difference.
        leader: The available arm with the least expected loss.
        lead: What choosing it now would lose.
        best_setting: For each setting, the leader's value and the 95% interval of the best arm's.
        shown: The arms that a reader is shown: all of a few, and a few of many.
    """

    table: pd.DataFrame
    baseline: str
    is_relative: bool
    leader: str
    lead: Lead
    best_setting: dict[str, Setting]
    shown: list[str]

    @classmethod
    def of(
        cls,
        problem: Problem,
        payoffs: np.ndarray,
        tally: Tally,
        available: np.ndarray,
        baseline: Arm | None,
    ) -> "Comparison":
        """Compare one segment's arms, from an array of draws by all the cells' utilities."""
        cells, in_segment = problem.cells, problem.cells.beside(available)
        try:
            base = int(cells.active.argmax()) if baseline is None else cells.finder.index(baseline)
        except InputError as error:
            raise InputError(f"baseline: {error}") from None
        names, lead = [problem.names[k] for k in in_segment], Lead.of(payoffs, available)
        payoffs, available = np.asarray(_finite(np, payoffs[:, in_segment])), available[in_segment]
        means, top = payoffs.mean(0), payoffs[:, available].max(1, keepdims=True)
        is_best = available & (payoffs >= top)
        is_relative = bool((payoffs[:, base] > 0).all())
        lifts = (
            payoffs / payoffs[:, base, None] - 1
            if is_relative
            else payoffs - payoffs[:, base, None]
        )
        low, high = np.quantile(payoffs, _INTERVAL, axis=0)
        lift_low, lift_high = np.quantile(lifts, _INTERVAL, axis=0)
        p_best = (is_best / is_best.sum(1, keepdims=True)).mean(0)
        columns = {
            "count": [tally.counts.get(name, 0) for name in names],
            "observed": [tally.means.get(name, np.nan) for name in names],
            "utility": means,
            "low": low,
            "high": high,
            "lift": means / means[base] - 1 if is_relative else means - means[base],
            "lift_low": lift_low,
            "lift_high": lift_high,
            "p_best": np.where(available, p_best, np.nan),
            "loss": np.where(available, (top - payoffs).mean(0), np.nan),
        }
        table = pd.DataFrame(columns, pd.Index(names, name="arm"))
        leading, is_shown = lead.arm - in_segment.start, _shown(cells, means, p_best, available)
        is_shown[[base, leading]] = True
        best_setting, shown = _best_setting(cells, leading, is_best), [*compress(names, is_shown)]
        return cls(table, names[base], is_relative, names[leading], lead, best_setting, shown)

    @property
    def is_cut(self) -> bool:
        """Whether there are so many arms that only some are shown."""
        return len(self.shown) < len(self.table)

    def where_best(self) -> str:
        """The intervals of the best settings in words, if there are too many arms to name one."""
        ranges = [
            f"the best {name} is "
            + (f"between {low:.15g} and {high:.15g}" if low < high else f"{low:.15g}")
            for name, (_, low, high) in self.best_setting.items()
        ]
        return f"{' and '.join(ranges)} (95% sure)" if ranges and self.is_cut else ""

    def lift(self, value: float) -> str:
        """A lift as text."""
        if not self.is_relative:
            return _number(value, "+")
        return f"{value:+.1%}" if abs(value) < 0.095 else f"{value:+,.0%}"

    def cells(self) -> dict[str, dict[str, str]]:
        """The rows that are shown as text, by arm and heading."""
        by_arm = {}
        for name, row in self.table.loc[self.shown].iterrows():
            is_base = name == self.baseline
            ends = " to ".join(map(self.lift, (row["lift_low"], row["lift_high"])))
            by_arm[str(name)] = {
                "count": f"{row['count']:,.0f}",
                "observed": _number(row["observed"]),
                "utility": _number(row["utility"]),
                "utility 95%": f"{_number(row['low'])} to {_number(row['high'])}",
                "lift": "baseline" if is_base else self.lift(row["lift"]),
                "lift 95%": "" if is_base else ends,
                "best": "out" if np.isnan(row["p_best"]) else chance(row["p_best"]),
                "loss": _number(row["loss"], digits=2),
            }
        return by_arm

    def legend(self) -> str:
        """What the columns mean."""
        kind = (
            "as a share of it"
            if self.is_relative
            else "as a difference, since that may not be positive"
        )
        out = " An arm that is out is retired, barred or not available."
        cut = f" These are {len(self.shown)} of {len(self.table):,} arms; the JSON has them all."
        has_out = self.table.loc[self.shown, "p_best"].hasnans
        meanings = (
            f"Lift is the gain over the utility of {self.baseline}, {kind}. Best is the chance of "
            "being best, and loss the utility a round that you would expect to lose by choosing "
            "the arm now."
        )
        return meanings + out * has_out + cut * self.is_cut


def _number(value: float, sign: str = "", digits: int = 3) -> str:
    if np.isnan(value):
        return ""
    if 10**digits <= abs(value) < 1e15:
        return f"{value:{sign},.0f}"
    if 1e-6 <= abs(value) < 1e-4:
        return f"{value:{sign}.{digits + 5}f}".rstrip("0")
    return f"{value:{sign}#.{digits}g}".rstrip(".") if value else "0"


def chance(value: float) -> str:
    """A chance from draws, which is never said to be 0 or 1."""
    if np.isnan(value):
        return ""
    return "<1%" if value < 0.005 else ">99%" if value > 0.995 else f"{value:.0%}"
