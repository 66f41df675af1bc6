"""The LaTeX of problems and results, through pdflatex."""

import shutil
import subprocess

import pytest
from conftest import needs

import symbandit as sb
from symbandit.problem.catalogue import built_ins


def compiles(text, folder):
    needs("pdflatex", shutil.which("pdflatex"))
    (folder / "a.tex").write_text(text, encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "-interaction=nonstopmode", "a"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1500:]


def paper(body):
    return rf"\documentclass{{article}}\usepackage{{amsmath,amssymb}}\begin{{document}}{body}" + (
        r"\end{document}"
    )


@pytest.mark.parametrize("model", built_ins())
def test_the_latex_of_every_built_in_model_compiles(model, cli, tmp_path):
    segments = sb.load(model).cells.segments
    compiles(
        paper(cli("analyze", model, "--latex", *["--for", *segments[:1]] * bool(segments))),
        tmp_path,
    )


def test_names_stay_text_in_latex(tmp_path):
    names = ["a_b", "5% & up", r"\input{x} $#^~", "[é] θ 日本"]
    arms = dict(zip(names, ["my_rate", "1 - my_rate", "my_rate**2 + 1/8", "1/3"], strict=True))
    problem = sb.Problem(arms, {"my_rate": (0, 1)}, 1, description="50% of {it}")
    point = (analysis := sb.analyze(problem)).at(0.4)
    parts = (
        problem,
        analysis,
        point,
        point.lower_bound(),
        point.pull_bound(1000),
        point.sample_bound(),
    )
    compiles(paper("\n".join(part.to_latex() for part in parts)), tmp_path)
    compiles(sb.structures.unimodal(names, (0, 1), 1).to_latex(standalone=True), tmp_path)
    assert r"5\% \& up" in analysis.to_latex() and r"\input" not in analysis.to_latex()
