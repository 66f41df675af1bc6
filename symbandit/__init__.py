"""Structured bandits from formulas: exact confidence sets, analysis, and fast policies.

A name's module is imported when the name is first used, so that `import symbandit` is instant.
"""

import importlib
import time
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from symbandit import plot, structures
    from symbandit.bayes.model import numpyro_model
    from symbandit.bayes.posterior import posterior
    from symbandit.bayes.prediction import predict, target
    from symbandit.data.log import read_log
    from symbandit.data.tables import estimate_table
    from symbandit.data.tally import Tally
    from symbandit.errors import DatabaseError, InputError
    from symbandit.evidence.bands import Bands
    from symbandit.evidence.check import check
    from symbandit.evidence.confidence import confidence_set
    from symbandit.evidence.likelihood import Likelihood
    from symbandit.exact.analysis import analyze
    from symbandit.live.agent import Agent
    from symbandit.live.serving.experiment import Experiment
    from symbandit.live.users import next_arms
    from symbandit.policies.competitive import Competitive
    from symbandit.policies.design import Design
    from symbandit.policies.guarded import Guarded
    from symbandit.policies.identify import Identify
    from symbandit.policies.kl_ucb import KLUCB
    from symbandit.policies.ossb import OSSB
    from symbandit.policies.reassessment import ContinualReassessment
    from symbandit.policies.robust_thompson import RobustThompson
    from symbandit.policies.theta_thompson import ThetaThompson
    from symbandit.policies.thompson import Thompson
    from symbandit.policies.ucb import UCB
    from symbandit.policies.ucb_s import UCBS
    from symbandit.policies.uniform import Uniform
    from symbandit.problem.arms import each
    from symbandit.problem.model_file import load
    from symbandit.problem.problem import Problem
    from symbandit.problem.rules import Rules
    from symbandit.problem.segments import by
    from symbandit.reporting.report import report
    from symbandit.study.replay import replay
    from symbandit.study.simulate import simulate
    from symbandit.study.summary import summary
    from symbandit.study.truth import Means, Resample

_IMPORTED = time.time()
_MODULES = {
    "numpyro_model": "bayes.model",
    "posterior": "bayes.posterior",
    "predict": "bayes.prediction",
    "target": "bayes.prediction",
    "Rules": "problem.rules",
    "Design": "policies.design",
    "read_log": "data.log",
    "estimate_table": "data.tables",
    "Tally": "data.tally",
    "InputError": "errors",
    "DatabaseError": "errors",
    "Experiment": "live.serving.experiment",
    "report": "reporting.report",
    "Bands": "evidence.bands",
    "check": "evidence.check",
    "confidence_set": "evidence.confidence",
    "Likelihood": "evidence.likelihood",
    "analyze": "exact.analysis",
    "Competitive": "policies.competitive",
    "ContinualReassessment": "policies.reassessment",
    "Guarded": "policies.guarded",
    "Identify": "policies.identify",
    "KLUCB": "policies.kl_ucb",
    "OSSB": "policies.ossb",
    "RobustThompson": "policies.robust_thompson",
    "ThetaThompson": "policies.theta_thompson",
    "Thompson": "policies.thompson",
    "UCB": "policies.ucb",
    "UCBS": "policies.ucb_s",
    "Uniform": "policies.uniform",
    "each": "problem.arms",
    "by": "problem.segments",
    "load": "problem.model_file",
    "Problem": "problem.problem",
    "Agent": "live.agent",
    "replay": "study.replay",
    "simulate": "study.simulate",
    "summary": "study.summary",
    "Means": "study.truth",
    "Resample": "study.truth",
    "next_arms": "live.users",
}
__all__ = [
    "KLUCB",
    "OSSB",
    "UCB",
    "UCBS",
    "Agent",
    "Bands",
    "Competitive",
    "ContinualReassessment",
    "DatabaseError",
    "Design",
    "Experiment",
    "Guarded",
    "Identify",
    "InputError",
    "Likelihood",
    "Means",
    "Problem",
    "Resample",
    "RobustThompson",
    "Rules",
    "Tally",
    "ThetaThompson",
    "Thompson",
    "Uniform",
    "analyze",
    "by",
    "check",
    "confidence_set",
    "each",
    "estimate_table",
    "load",
    "next_arms",
    "numpyro_model",
    "plot",
    "posterior",
    "predict",
    "read_log",
    "replay",
    "report",
    "simulate",
    "structures",
    "summary",
    "target",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'symbandit' has no attribute {name!r}")
    module = importlib.import_module(f"symbandit.{_MODULES.get(name, name)}")
    return getattr(module, name) if name in _MODULES else module


def __dir__() -> list[str]:
    return __all__
