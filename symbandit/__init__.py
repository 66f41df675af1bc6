"""Structured bandits from formulas: exact confidence sets, analysis, and fast policies.

A name's module is imported when the name is first used, so that `import symbandit` is instant.
"""

import importlib
import time
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from symbandit import plot, structures
    from symbandit.analysis.analysis import analyze
    from symbandit.data.log import read_log
    from symbandit.data.tables import estimate_table
    from symbandit.data.tally import Tally
    from symbandit.decision.check import check
    from symbandit.errors import DatabaseError, InputError
    from symbandit.inference.numpyro_model import numpyro_model
    from symbandit.inference.prediction import predict, target
    from symbandit.inference.sampling import posterior
    from symbandit.policies.competitive import Competitive
    from symbandit.policies.design import Design
    from symbandit.policies.identify import Identify
    from symbandit.policies.information_directed import InformationDirected
    from symbandit.policies.kl_ucb import KLUCB
    from symbandit.policies.ossb import OSSB
    from symbandit.policies.posterior_thompson import RobustThompson, ThetaThompson
    from symbandit.policies.reassessment import ContinualReassessment
    from symbandit.policies.thompson import Thompson
    from symbandit.policies.ucb import UCB
    from symbandit.policies.ucb_s import UCBS
    from symbandit.policies.uniform import Uniform
    from symbandit.problem.arms import each, grid
    from symbandit.problem.model_file import load
    from symbandit.problem.problem import Problem
    from symbandit.problem.ranges import between
    from symbandit.problem.rules import Rules
    from symbandit.problem.segments import by
    from symbandit.reporting.report import report
    from symbandit.run.agent import Agent
    from symbandit.run.replay import replay
    from symbandit.run.simulate import simulate
    from symbandit.run.summary import summary
    from symbandit.run.truth import Means, Resample
    from symbandit.run.users import next_arms
    from symbandit.serving.experiment import Experiment
    from symbandit.sets.bands import Bands
    from symbandit.sets.confidence import confidence_set
    from symbandit.sets.likelihood import Likelihood

_IMPORTED = time.time()
_MODULES = {
    "numpyro_model": "inference.numpyro_model",
    "posterior": "inference.sampling",
    "predict": "inference.prediction",
    "target": "inference.prediction",
    "Rules": "problem.rules",
    "Design": "policies.design",
    "read_log": "data.log",
    "estimate_table": "data.tables",
    "Tally": "data.tally",
    "InputError": "errors",
    "DatabaseError": "errors",
    "Experiment": "serving.experiment",
    "report": "reporting.report",
    "Bands": "sets.bands",
    "check": "decision.check",
    "confidence_set": "sets.confidence",
    "Likelihood": "sets.likelihood",
    "analyze": "analysis.analysis",
    "Competitive": "policies.competitive",
    "ContinualReassessment": "policies.reassessment",
    "Identify": "policies.identify",
    "KLUCB": "policies.kl_ucb",
    "OSSB": "policies.ossb",
    "InformationDirected": "policies.information_directed",
    "RobustThompson": "policies.posterior_thompson",
    "ThetaThompson": "policies.posterior_thompson",
    "Thompson": "policies.thompson",
    "UCB": "policies.ucb",
    "UCBS": "policies.ucb_s",
    "Uniform": "policies.uniform",
    "each": "problem.arms",
    "grid": "problem.arms",
    "between": "problem.ranges",
    "by": "problem.segments",
    "load": "problem.model_file",
    "Problem": "problem.problem",
    "Agent": "run.agent",
    "replay": "run.replay",
    "simulate": "run.simulate",
    "summary": "run.summary",
    "Means": "run.truth",
    "Resample": "run.truth",
    "next_arms": "run.users",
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
    "Identify",
    "InformationDirected",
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
    "between",
    "by",
    "check",
    "confidence_set",
    "each",
    "estimate_table",
    "grid",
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
    if name == "Guarded":
        errors = importlib.import_module("symbandit.errors")
        raise errors.RemovedError(errors.NO_GUARD)
    if name not in __all__:
        raise AttributeError(f"module 'symbandit' has no attribute {name!r}")
    module = importlib.import_module(f"symbandit.{_MODULES.get(name, name)}")
    return getattr(module, name) if name in _MODULES else module


def __dir__() -> list[str]:
    return __all__
