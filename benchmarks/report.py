"""What the benchmarks share: timing, other libraries, and tables in Markdown."""

import json
import subprocess
import time
import venv
from pathlib import Path

HERE = Path(__file__).parent


def in_peers(name, packages, script, given=""):
    """The JSON that a script prints last, in an environment of its own with these packages."""
    home = HERE.parent / ".venv-peers" / name
    if not (home / ".installed").exists():
        venv.create(home, with_pip=True)
        subprocess.run([home / "bin/python", "-m", "pip", "install", "-q", *packages], check=True)
        (home / ".installed").touch()
    printed = subprocess.check_output(
        [home / "bin/python", HERE / script], input=given, stderr=subprocess.DEVNULL, text=True
    )
    return json.loads(printed.splitlines()[-1])


def seconds(work, repeats=1):
    """The shortest of some timings."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table(*header):
    print()
    row(*header)
    row(*["---"] * len(header))
