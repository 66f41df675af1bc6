"""What the user states about the rewards' scatter: the family, and perhaps σ or a prior on it."""

import dataclasses
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from symbandit.errors import InputError, number
from symbandit.problem.arms import per_arm
from symbandit.problem.families.family import Family
from symbandit.problem.formula import about, exact_number, written
from symbandit.problem.prior import OWN_OBJECT, distribution, stated_prior


class Noise:
    """The rewards' family and what is known of its dispersion φ.

    Attributes:
        family: The reward family.
        sigmas: Each arm's stated σ; empty if there is none.
        sigma_prior: The prior of σ, or None.
    """

    def __init__(self, family: Family, sigma: Any, names: Sequence[str]) -> None:
        self.family, self._arms = family, len(names)
        self.sigmas: list[sp.Expr] = []
        self.sigma_prior = None
        if sigma is None or (np.isscalar(sigma) and sigma == family.scale):
            return
        if not family.takes_sigma:
            raise InputError(
                f"{family.name.title()} rewards have their own noise. Leave sigma out."
            )
        if hasattr(sigma, "log_prob") or (isinstance(sigma, str) and sigma[:1].isupper()):
            with about("the prior of sigma"):
                self.sigma_prior = distribution(sigma)
            return
        for name, given in zip(names, per_arm("sigma", sigma, names), strict=True):
            with about("sigma" if given is sigma else f'sigma of arm "{name}"'):
                self.sigmas.append(exact_number(given))
                if not self.sigmas[-1] > 0:
                    raise InputError(f"is {given}. A standard deviation must be above 0.")

    def only(self, arms: Sequence[int]) -> "Noise":
        """The same noise for a problem that has only the arms with these numbers."""
        sigma = [self.sigmas[k] for k in arms] if self.sigmas else self.sigma_prior
        return Noise(self.family, sigma, [*map(str, arms)])

    @cached_property
    def known(self) -> np.ndarray | None:
        """Each arm's φ, or None if it is estimated from the data."""
        if self.family.dispersion is not None:
            return np.full(self._arms, self.family.dispersion)
        return np.array([float(sigma) ** 2 for sigma in self.sigmas]) if self.sigmas else None

    @property
    def is_open(self) -> bool:
        """Whether there is no φ to assume, unless data or the user give one."""
        return self.known is None and not self.family.least_dispersion

    @property
    def samples_sigma(self) -> bool:
        """Whether σ is a variable of the posterior."""
        return self.family.takes_sigma and not self.sigmas

    @cached_property
    def scales(self) -> np.ndarray | None:
        """Each arm's sub-Gaussian scale, if it is known."""
        if self.family.scale is not None:
            return np.full(self._arms, self.family.scale)
        return np.array(self.sigmas, float) if self.sigmas else None

    @property
    def stand_in(self) -> str:
        """What takes the place of scatter that the data do not show; "" if nothing can."""
        if self.sigmas or self.sigma_prior is not None:
            return "the stated sigma" if self.sigmas else "the prior of sigma"
        least = self.family.least_dispersion
        return f"a dispersion of {least:g}" if least else ""

    def assumed(self, dispersion: Any, purpose: str) -> list[sp.Expr]:
        """Each arm's φ where no data can show it: as given now, as stated, or the family's own."""
        family = self.family
        if dispersion is not None:
            if family.dispersion is not None:
                raise InputError(f"{family.name.title()} rewards have no dispersion to give.")
            least = family.least_dispersion
            given = number("dispersion", dispersion, least, closed=least > 0)
            return [exact_number(given)] * self._arms
        if self.sigmas:
            return [sigma**2 for sigma in self.sigmas]
        if usual := family.dispersion or family.least_dispersion:
            return [exact_number(usual)] * self._arms
        if family.takes_sigma:
            raise InputError(
                f"{purpose} needs a stated sigma. State it, or give its square as dispersion."
            )
        raise InputError(f"{purpose} needs the rewards' dispersion. Give it; check estimates it.")

    @property
    def fingerprint(self) -> str | None:
        """Text that tells this noise from all others; None if it holds a user's own code."""
        stated = self.to_dict()
        is_built_in = type(self.family).__module__.startswith("symbandit.")
        return (
            f"{stated}{self._arms}" if is_built_in and stated.get("sigma") != OWN_OBJECT else None
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Noise) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @cached_property
    def _identity(self) -> str | int:
        return self.fingerprint or id(self)

    def to_dict(self) -> dict[str, Any]:
        """Write the family and σ with the keys of a model file."""
        stated: dict[str, Any] = {"family": self.family.name}
        stated |= dataclasses.asdict(self.family)  # type: ignore[call-overload]
        if self.sigmas or self.sigma_prior is not None:
            stated["sigma"] = [*map(written, self.sigmas)] or stated_prior(self.sigma_prior)
        return stated
