"""Whole processes: the start of commands, memory, and Ctrl-C. `speed.py` runs them."""

import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import problems
from report import row, seconds, table

HERE = Path(__file__).parent


def _python(*arguments, cache):
    return subprocess.check_output(
        [sys.executable, *map(str, arguments)],
        cwd=HERE,
        env=os.environ | {"SYMBANDIT_CACHE": str(cache)},
        text=True,
    )


def command(folder):
    rng, log, model = np.random.default_rng(0), folder / "shop.csv", folder / "shop.toml"
    model.write_text((HERE.parent / "examples/web_shop.toml").read_text())
    prices = rng.choice(problems.PRICES, 14_000)
    bought = rng.random(len(prices)) < 1 / (1 + np.exp(2.55 + 0.09 * prices))
    dates = pd.Timestamp("2026-03-02") + pd.to_timedelta(np.arange(len(prices)) // 2000, "D")
    pd.DataFrame({"time": dates, "arm": prices, "reward": 1 * bought}).to_csv(log, index=False)

    def timed(*arguments, cache):
        return seconds(lambda: _python(*arguments, cache=cache))

    next_arm, found = ("-m", "symbandit", "next", model, log, "--time", "time"), []
    for i in range(3):
        found.append([timed("-c", "import jax, numpyro, sympy, pandas", cache="off")])
        found[-1] += [timed(*next_arm, cache=folder / f"cache{i}") for _ in range(2)]
    imports, *others = np.median(found, 0)
    table("`symbandit next`, the shop", "seconds", "× importing jax, numpyro, sympy and pandas")
    for name, took in zip(("the first time", "after that"), others, strict=True):
        row(name, f"{took:.1f}", f"{took / imports:.1f}")


def memory(folder):
    code = """
import symbandit as sb
for i in range(1, 201):
    arms = sb.each(f"price*(1 - theta*price)^2 + {i}/1000", price=[0.4, 0.6, 0.8])
    agent = sb.Agent(sb.Problem(arms, {"theta": (0.2, 1)}, sigma=0.1))
    agent.observe(agent.choose(), 0)
    if i in (1, 25, 50, 100, 150, 200):
        print(next(x for x in open("/proc/self/status") if x.startswith("VmRSS")).split()[1])
"""
    table("problems made and dropped", 1, 25, 50, 100, 150, 200)
    row("MB", *(int(x) // 1024 for x in _python("-c", code, cache=folder / "many").split()))


def interrupt(_):
    studies = {
        "the default policy, the shop": "*problems.SHOP, 'ids'",
        "the same in batches": "*problems.SHOP, 'ids', batch=2000",
        "`ucb-c` with verdicts, 4 parameters": "problems.doses(), [0, 2, 3, 2], 'ucb-c', "
        "dispersion=1, delta=0.05",
    }
    table("study", "seconds from Ctrl-C to the end, while it compiles", "while it runs")
    for name, study in studies.items():
        code = f"import problems, symbandit as sb; sb.simulate({study}, horizon=10**8)"
        row(name, *(f"{_stopped(code, sign):.2f}" for sign in (b"Compiling [", b"Simulating [")))


def _stopped(code, sign):
    """Ctrl-C comes a moment after the terminal has shown the sign three times."""
    screen, terminal = pty.openpty()
    settings = os.environ | {"SYMBANDIT_CACHE": "off"}
    code = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler); {code}"
    with subprocess.Popen(
        [sys.executable, "-c", code], cwd=HERE, stderr=terminal, env=settings
    ) as process:
        os.close(terminal)
        shown = b""
        while shown.count(sign) < 3:
            shown += os.read(screen, 4096)
        time.sleep(0.4)
        process.send_signal(signal.SIGINT)
        return seconds(process.wait)


def single_jobs(folder):
    rng, log, short = np.random.default_rng(0), folder / "long.csv", folder / "short.csv"
    means = {"arm1": 2, "arm2": 2.5, "arm3": 3}
    frame = pd.DataFrame(
        {"user": rng.integers(100_000, size=10**6), "arm": rng.choice([*means], 10**6)}
    )
    frame["reward"] = rng.normal(frame["arm"].map(means), 2)
    frame.to_csv(log, index=False)
    frame[:300].to_csv(short, index=False)
    ready = "import problems; sb.simulate, sb.analyze, sb.next_arms; three = sb.load('three-arm')"
    fitted = f"{ready}; sb.posterior(three, r'{short}')"
    command = "from symbandit.cli.main import app; app({}, standalone_mode=False)"
    jobs = {
        "`symbandit --help`": ("", command.format(["--help"])),
        "`symbandit analyze three-arm`": ("", command.format(["analyze", "three-arm"])),
        "build 10 smooth arms with their atlas": (ready, "sb.analyze(problems.no_inverse(10)[0])"),
        "analyse 10 smooth arms": (ready, "repr(sb.analyze(problems.no_inverse(10)[0]))"),
        "analyse 50 smooth arms": (ready, "repr(sb.analyze(problems.no_inverse(50)[0]))"),
        "first `posterior`": (ready, f"sb.posterior(three, r'{short}')"),
        "second `posterior`, new data": (
            fitted,
            "sb.posterior(three, sb.Tally({'arm1': 9}, {'arm1': 3}))",
        ),
        "read a million rows": (ready, f"three.statistics(r'{log}').tally"),
        "next arms for 100,000 users, `ts-c`": (
            ready,
            f"sb.next_arms(three, r'{log}', policy='ts-c')",
        ),
        "next arms for 100,000 users, `ids`": (ready, f"sb.next_arms(three, r'{log}')"),
        "`ucb-c`, 100 runs × 100,000 rounds": (ready, "sb.simulate(three, 1.5, 'ucb-c', 10**5)"),
        "`ucb-c`, 100 runs × 1,000,000 rounds": (ready, "sb.simulate(three, 1.5, 'ucb-c', 10**6)"),
        "`ucb-c`, table 10,000 × 100, 16 × 2,000": (
            ready,
            "sb.simulate(*problems.table(10_000, 100), 'ucb-c', 2000, 16)",
        ),
        "`ucb-c`, linear 5 × 50, 16 × 2,000": (
            ready,
            "sb.simulate(*problems.linear(5, 50), 'ucb-c', 2000, 16)",
        ),
    }
    table("in a new process, with compiling", "seconds", "peak MB")
    for name, job in jobs.items():
        took, memory = _in_new_process(*job)
        row(name, f"{took:.2f}", f"{memory:.0f}")


def _in_new_process(setup, work):
    """The seconds of `work`, and the process's peak memory in MB."""
    code = f"""
import time, symbandit as sb
{setup}
start = time.perf_counter()
{work}
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(time.perf_counter() - start, int(peak.split()[1]) / 1024)
"""
    printed = _python("-c", code, cache="off")
    return map(float, printed.split()[-2:])
