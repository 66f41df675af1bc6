"""Runs the code on a page of the manual.

`python tests/pages.py PAGE ...` also renews the page's output and pictures.

A block with a title is a file. Python blocks, and shell blocks that start with `symbandit`, run in
their order as one program. A `text` block straight after one of those is its output, in which a
line `...` stands for lines that are left out.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

BLOCK = re.compile(
    r'^```(\w+)(?: title="([^\n]+?)")?\n(.*?)^```\n(?:\n```text\n(.*?)^```)?', re.M | re.S
)
_END = "<end of block>"


def run(page, folder):
    """Each block of code, as a match of `BLOCK`, with what it printed."""
    program, blocks = "import subprocess\n", []
    for block in BLOCK.finditer(page.read_text()):
        language, title, text, _ = block.groups()
        if title:
            (folder / title).write_text(text)
        elif language == "python" or (language == "sh" and text.startswith("symbandit")):
            command = f"subprocess.run(['bash', '-ec', {text!r}], check=True)\n"
            program += f"{text if language == 'python' else command}print({_END!r})\n"
            blocks.append(block)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    settings = os.environ | {"PATH": path, "MPLBACKEND": "Agg", "COLUMNS": "120"}
    printed = subprocess.check_output(
        [sys.executable, "-uc", program], cwd=folder, env=settings, text=True
    )
    return [*zip(blocks, printed.split(f"{_END}\n"), strict=False)]


def words(text):
    return set(re.findall(r"[^\W\d]+", text))


def renew(page):
    text = page.read_text()
    with tempfile.TemporaryDirectory() as folder:
        for block, printed in reversed(run(page, Path(folder))):
            if block[4] is not None and "..." not in block[4].splitlines():
                text = text[: block.start(4)] + printed + text[block.end(4) :]
            elif printed:
                print(f"{page.name}, not renewed:\n{printed}")
        for picture in re.findall(r"!\[.*?\]\((.+?)\)", text):
            if (drawn := Path(folder, Path(picture).name)).exists():
                shutil.copy(drawn, page.parent / picture)
    page.write_text(text)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        renew(Path(name))
