"""Structured bandits from formulas: exact confidence sets, analysis, and fast policies."""

import importlib
from typing import TYPE_CHECKING, Any

_HOMES = {
    "errors": ["InputError"],
    "data.tally": ["Tally"],
    "data.log": ["read_log"],
    "data.tables": ["estimate_table"],
    "problem.problem": ["Problem"],
    "problem.arms": ["each"],
    "problem.model_file": ["load"],
    "exact.analysis": ["analyze"],
    "bayes.model": ["numpyro_model"],
    "bayes.posterior": ["posterior"],
    "policies.theta_thompson": ["ThetaThompson"],
    "evidence.check": ["check"],
    "evidence.likelihood": ["Likelihood"],
    "policies.guarded": ["Guarded"],
    "policies.identify": ["Identify"],
    "policies.ossb": ["OSSB"],
    "run.agent": ["Agent"],
    "run.replay": ["replay"],
    "run.users": ["next_arms"],
    "evidence.bands": ["Bands"],
    "evidence.confidence": ["confidence_set"],
    "policies.competitive": ["Competitive"],
    "policies.kl_ucb": ["KLUCB"],
    "policies.thompson": ["Thompson"],
    "policies.ucb": ["UCB"],
    "policies.ucb_s": ["UCBS"],
    "policies.uniform": ["Uniform"],
    "run.simulate": ["simulate"],
    "run.summary": ["summary"],
    "run.truth": ["Means", "Resample"],
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}
__all__ = [*_HOME_OF, "plot"]


def __getattr__(name: str) -> Any:
    if name == "plot":
        return importlib.import_module("symbandit.plot")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'symbandit' has no attribute {name!r}")
    return getattr(importlib.import_module(f"symbandit.{_HOME_OF[name]}"), name)
