import doctest
import re
import subprocess
import sys
from pathlib import Path

import pages
import pandas as pd
import pytest

import symbandit as sb

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.docs
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs_and_prints_what_it_shows(page, tmp_path):
    for block, printed in pages.run(page, tmp_path):
        if block[4] is not None:
            # Random draws differ with the processor, and with them the numbers and some sentences.
            shown = pages.words(block[4])
            assert block[4] and printed and len(shown - pages.words(printed)) <= len(shown) / 2
    for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / link).exists()


@pytest.mark.docs
def test_the_wheel_works_outside_the_checkout(tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", tmp_path, ROOT]
    subprocess.run(pip, check=True)
    code = "import symbandit as sb; print(sb.__file__, sb.load('three-arm').names)"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert str(tmp_path) in printed and "arm1" in printed


def test_every_public_name_is_documented():
    reference = (ROOT / "docs/api.md").read_text()
    for module in (sb, sb.plot, sb.structures):
        for name in set(module.__all__) - {"plot", "structures"}:
            assert f"::: {module.__name__}.{name}\n" in reference
            assert getattr(module, name).__doc__, name


def test_a_printed_built_in_is_a_model_file(cli, tmp_path):
    (tmp_path / "mine.toml").write_text(cli("models", "logistic"))
    assert sb.load(tmp_path / "mine.toml") == sb.load("logistic")
    assert "three-arm" in cli("models")


@pytest.mark.docs
@pytest.mark.parametrize("module", [sb, sb.plot, sb.structures], ids=lambda x: x.__name__)
def test_every_public_name_has_an_example_that_runs(module):
    runner, finder = doctest.DocTestRunner(), doctest.DocTestFinder()
    for name in set(module.__all__) - {"plot", "structures"}:
        tests = finder.find(getattr(module, name), name, globs={"sb": sb, "pd": pd})
        assert tests[0].examples, name
        assert not sum(runner.run(test).failed for test in tests), name
