"""Pictures. Each function takes optional Matplotlib axes as `ax`, and returns the axes."""

from symbandit.plot.results import regret, regret_by_truth

__all__ = ["regret", "regret_by_truth"]
