"""A report as one HTML file."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from symbandit import plot
from symbandit.decision.comparison import Comparison
from symbandit.plot import style

if TYPE_CHECKING:
    from symbandit.reporting.report import Report

_WIDTHS = {"wide": 9.0, "narrow": 4.2}
"""The widths of a picture in inches, for a desk and for a phone."""
_MOST_PICTURED = 12
"""With more segments, a page has no pictures."""


def _picture(draw: Callable[[Any], object], panels: int) -> dict[str, str]:
    """A wide and a narrow picture as SVG images, in which a name can only be text."""
    images = {}
    for name, width in _WIDTHS.items():
        figure = Figure((width, 1.4 + 2.2 * panels), layout="constrained")
        draw(figure.subplots(panels, sharex=True))
        if name == "narrow":
            style.legend_below(figure)
        with io.BytesIO() as file, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has its own fonts
            with matplotlib.rc_context({"svg.fonttype": "none"}):
                figure.savefig(file, format="svg", metadata=dict.fromkeys(("Date", "Creator")))
            images[name] = "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
    return images


def _bars(comparison: Comparison) -> dict[str, dict[str, float]]:
    """Where each arm's lift and its interval, and 0, stand in a cell, in percent of its width."""
    lifts = comparison.table.loc[comparison.shown, ["lift_low", "lift", "lift_high"]].assign(
        zero=0.0
    )
    low, width = lifts.min(axis=None), np.ptp(lifts.to_numpy()) or 1
    places: dict[str, dict[str, float]] = (3 + 94 * (lifts - low) / width).round(1).to_dict("index")
    return places


def page(report: "Report") -> str:
    """The report as HTML. Every value is escaped by the template."""
    problem, parts = report.problem, []
    for segment, section in report.sections.items():
        curve_segment = segment if problem.shared else None
        fit = partial(plot.fit, report.draws, segment=curve_segment)
        time = partial(plot.timeline, problem, report.data, segment=segment)
        is_drawn = len(report.sections) <= _MOST_PICTURED
        parts.append(
            {
                "segment": segment,
                "section": section,
                "cells": section.comparison.cells(),
                "bars": _bars(section.comparison),
                "fit": is_drawn and _picture(fit, 1 + (not problem.is_plain)),
                "time": is_drawn and len(report.shares(segment)) and _picture(time, 2),
            }
        )
    loader = jinja2.PackageLoader("symbandit.reporting", ".")
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    return pages.get_template("page.html").render(report=report, parts=parts)
