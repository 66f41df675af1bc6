"""How well the formulas hold, and which arms depart from them, in the robust model.

An error is an arm's true mean less its formula's, and the errors are an array of draws by arms.
In each draw, the typical miss is the median size of the errors. How well the formulas hold
follows from the chances that it is below 0.1 S and above 0.3 S, where S is the spread of the means.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from symbandit.calculus.arrays import Scalar
from symbandit.decision.check import Check
from symbandit.errors import listing

_SURE = 0.9
_NAMED = 5
_SENTENCES = {
    "well": "The formulas hold well",
    "roughly": "The formulas hold only roughly",
    "poorly": "The formulas hold poorly, so each arm is judged mostly by its own rewards",
}


@dataclass(frozen=True, repr=False)
class Departures:
    """How well the formulas hold, and which arms depart from them. It prints as a sentence.

    Attributes:
        holds: "well", "roughly", "poorly", or "unknown" while the data do not say.
        misfit: By how much the median arm's formula misses its true mean.
        spread: S, the standard deviation of the means across the arms, to compare that with.
        arms: The true mean less the formula's, for the arms where its sign is 90% sure.
    """

    holds: str
    misfit: float
    spread: float
    arms: dict[str, float]

    @classmethod
    def of(
        cls, names: Sequence[str], errors: np.ndarray, spread: Scalar, check: Check
    ) -> "Departures":
        """Judge the formulas by draws of each arm's error, with the arms on the last axis."""
        errors = errors.reshape(-1, len(names))
        is_sure = np.maximum((errors > 0).mean(0), (errors < 0).mean(0)) >= _SURE
        sizes = np.median(errors, 0)
        arms = {names[k]: float(sizes[k]) for k in np.argsort(-abs(sizes)) if is_sure[k]}
        typical = np.median(abs(errors), 1)
        # Under the prior these two chances are about 0.6 and 0.25.
        close, far = (typical < 0.1 * spread).mean(), (typical > 0.3 * spread).mean()
        holds = "poorly" if far > 0.7 else "roughly" if close < 0.3 else "unknown"
        holds = "well" if close > 0.8 else holds
        if "means" in check.faults and (holds == "unknown" or (holds == "well" and not arms)):
            holds = "roughly"
        if check.ok and check.untested:  # some θ fits any means, so the draws only echo the prior
            holds, arms = "unknown", {}
        return cls(holds, float(np.median(typical)), float(spread), arms)

    def __repr__(self) -> str:
        named = listing((f"{name} ({size:+.2g})" for name, size in self.arms.items()), _NAMED)
        departing = f" Arms that depart from them, and by how much: {named}." if self.arms else ""
        if self.holds == "unknown":
            return f"The data do not yet say how well the formulas hold.{departing}"
        but = " for most arms" if self.arms and self.holds == "well" else ""
        return (
            f"{_SENTENCES[self.holds]}{but}: a typical miss is {self.misfit:.2g}, against a spread "
            f"of {self.spread:.2g} between the arms.{departing}"
        )
