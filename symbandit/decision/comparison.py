"""The arms side by side: utility, lift, the chance of being best and the expected loss."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from symbandit.data.names import Arm
from symbandit.data.tally import Tally
from symbandit.errors import InputError
from symbandit.problem.problem import Problem

_INTERVAL = 0.025, 0.975


@dataclass(frozen=True)
class Comparison:
    """One segment's arms side by side.

    Attributes:
        table: A row for each arm. `p_best` and `loss` are NaN for an arm that is not available.
        baseline: The arm that lifts are over.
        is_relative: Whether a lift is a share of the baseline's utility, or else a difference.
        leader: The available arm with the least expected loss.
        unit: What a loss is a share of: the leader's utility if that is surely positive, and else
            the range of the arms' utilities.
        is_positive: Which of those two it is.
    """

    table: pd.DataFrame
    baseline: str
    is_relative: bool
    leader: str
    unit: float
    is_positive: bool

    @classmethod
    def of(
        cls,
        problem: Problem,
        payoffs: np.ndarray,
        tally: Tally,
        available: np.ndarray,
        baseline: Arm | None,
    ) -> "Comparison":
        """From posterior draws of the utilities, as an array of draws by all the problem's arms."""
        roster, pairs = problem.roster, problem.roster.pairs(available)
        try:
            base = (
                int(roster.active.argmax()) if baseline is None else roster.finder.index(baseline)
            )
        except InputError as error:
            raise InputError(f"baseline: {error}") from None
        names = [problem.names[k] for k in pairs]
        payoffs, available = np.nan_to_num(payoffs[:, pairs]).clip(-1e150, 1e150), available[pairs]
        means, top = payoffs.mean(0), payoffs[:, available].max(1, keepdims=True)
        is_best = available & (payoffs >= top)
        is_relative = bool((payoffs[:, base] > 0).all())
        lifts = (
            payoffs / payoffs[:, base, None] - 1
            if is_relative
            else payoffs - payoffs[:, base, None]
        )
        columns = {
            "count": [tally.counts.get(name, 0) for name in names],
            "observed": [tally.means.get(name, np.nan) for name in names],
            "utility": means,
            **dict(zip(("low", "high"), np.quantile(payoffs, _INTERVAL, axis=0), strict=True)),
            "lift": means / means[base] - 1 if is_relative else means - means[base],
            **dict(
                zip(("lift_low", "lift_high"), np.quantile(lifts, _INTERVAL, axis=0), strict=True)
            ),
            "p_best": np.where(
                available, (is_best / is_best.sum(1, keepdims=True)).mean(0), np.nan
            ),
            "loss": np.where(available, (top - payoffs).mean(0), np.nan),
        }
        leader = int(np.nanargmin(columns["loss"]))
        is_positive = bool((payoffs[:, leader] > 0).all())
        unit = means[leader] if is_positive else np.ptp(payoffs[:, available], axis=1).mean()
        table = pd.DataFrame(columns, pd.Index(names, name="arm"))
        return cls(table, names[base], is_relative, names[leader], float(unit), is_positive)

    def lift(self, value: float) -> str:
        """A lift as text."""
        if not self.is_relative:
            return _number(value, "+")
        return f"{value:+.1%}" if abs(value) < 0.095 else f"{value:+,.0%}"

    def cells(self) -> dict[str, dict[str, str]]:
        """The table as text, by arm and heading."""
        found = {}
        for name, row in self.table.iterrows():
            is_base = name == self.baseline
            ends = " to ".join(map(self.lift, (row["lift_low"], row["lift_high"])))
            found[str(name)] = {
                "count": f"{row['count']:,.0f}",
                "observed": _number(row["observed"]),
                "utility": _number(row["utility"]),
                "utility 95%": f"{_number(row['low'])} to {_number(row['high'])}",
                "lift": "baseline" if is_base else self.lift(row["lift"]),
                "lift 95%": "" if is_base else ends,
                "best": "out" if np.isnan(row["p_best"]) else chance(row["p_best"]),
                "loss": _number(row["loss"], digits=2),
            }
        return found

    def legend(self) -> str:
        """What the columns mean."""
        kind = (
            "as a share of it"
            if self.is_relative
            else "as a difference, since that may not be positive"
        )
        out = " An arm that is out is retired, barred or not available."
        return (
            f"Lift is the gain over the utility of {self.baseline}, {kind}. Best is the chance of "
            "being best, and loss the utility a round that you would expect to lose by choosing "
            "the arm now."
        ) + (out if self.table["p_best"].hasnans else "")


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
