import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import symbandit as sb

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)(?: title=\"(.+?)\")?\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.docs
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, tmp_path):
    """Titled blocks are files. Python blocks are one program; `symbandit` commands run first."""
    program, path = "", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {
        "cwd": tmp_path,
        "env": os.environ | {"PATH": path, "MPLBACKEND": "Agg"},
        "check": True,
    }
    for language, title, text in BLOCK.findall(page.read_text()):
        if title:
            (tmp_path / title).write_text(text)
        elif language == "python":
            program += text
        elif language == "sh" and text.startswith("symbandit"):
            subprocess.run(["bash", "-ec", text], **options)
    subprocess.run([sys.executable, "-c", program], **options)
    for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / link).exists()


@pytest.mark.docs
@pytest.mark.parametrize(
    "path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.name
)
def test_a_notebook_runs(path):
    code = "import nbclient, nbformat, sys; nbclient.execute(nbformat.read(sys.argv[1], 4))"
    subprocess.run([sys.executable, "-c", code, path], check=True)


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
        for name in module.__all__:
            assert getattr(module, name).__doc__ and re.search(rf"`(\w+\.)?{name}\b", reference), (
                name
            )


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
