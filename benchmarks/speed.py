"""Speed and memory, beside other libraries, from one run. It takes about five minutes."""

import json
import subprocess
import sys
import tempfile
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import problems
from report import row, seconds, table

import symbandit as sb
from symbandit.engine import keys
from symbandit.engine.backend import in_float64, jit
from symbandit.study.workers import cores

HERE = Path(__file__).parent
PEERS = "SMPyBandits==0.9.7", "mabwiser==2.7.4", "bayesianbandits==1.4.0", "scipy==1.14.1"
THREE_ARM = sb.load("three-arm"), 1.5


def peer_rates():
    home = HERE.parent / ".venv-peers"
    if not (home / ".installed").exists():
        venv.create(home, with_pip=True)
        subprocess.run([home / "bin/python", "-m", "pip", "install", "-q", *PEERS], check=True)
        (home / ".installed").touch()
    printed = subprocess.check_output(
        [home / "bin/python", HERE / "peers.py"], stderr=subprocess.DEVNULL
    )
    return json.loads(printed.splitlines()[-1])


def floor_rate(horizon=50_000, width=512):
    """A compiled loop that only draws rewards and updates three counts and sums, on every core."""

    def one_run(run):
        noise = keys.stream(0, run, keys.Purpose.REWARD)

        def step(t, tally):
            reward = 2 + 2 * jax.random.normal(jax.random.fold_in(noise, t), (), jnp.float32)
            is_pulled = [t % 3 == k for k in range(3)]
            return [(n + is_pulled[k], s + is_pulled[k] * reward) for k, (n, s) in enumerate(tally)]

        return jax.lax.fori_loop(0, horizon, step, [(jnp.zeros(()), jnp.zeros(()))] * 3)

    loop = jit("fast")(jax.vmap(one_run))
    block = in_float64(lambda runs: jax.block_until_ready(loop(runs)))
    blocks = np.arange(cores() * width).reshape(-1, width)
    with ThreadPoolExecutor(cores()) as pool:
        return blocks.size * horizon / seconds(lambda: list(pool.map(block, blocks)), 4)


def timed(case, policy, horizon, runs, repeats=1):
    """Rounds a second, and the seconds that the first call spends on compiling."""
    compiling = seconds(lambda: sb.simulate(*case, policy, 1, runs, progress=False))
    took = seconds(lambda: sb.simulate(*case, policy, horizon, runs, progress=False), repeats)
    return horizon * runs / took, compiling


def simulation(peers):
    floor = floor_rate()
    table("peer", "rounds a second")
    for name, rate in (peers | {"the floor": floor}).items():
        row(name, f"{rate:,.0f}")
    table("Θ", "policy", "runs × rounds", "rounds a second", "× SMPyBandits", "compile, s")
    cases = [
        ("three-arm", THREE_ARM, "ucb ucb-c ucb-s kl-ucb kl-ucb-c ts ts-c uniform", 1000, 50_000),
        (
            "three-arm",
            THREE_ARM,
            "ts-theta ts-theta-c ts-robust guarded ossb identify",
            128,
            20_000,
        ),
        ("10 arms, no closed-form inverse", problems.no_inverse(10), "ucb-c", 128, 50_000),
        ("table, 100 × 18", problems.table(100, 18), "ucb-c ts-c ts-theta", 256, 10_000),
        ("2 parameters, 5 arms", problems.two_parameters(), "ucb-c", 32, 50_000),
        ("2 parameters, 5 arms", problems.two_parameters(), "ts-theta ts-robust", 16, 10_000),
    ]
    for name, case, policies, runs, horizon in cases:
        for policy in policies.split():
            rate, compiling = timed(
                case, policy, horizon, runs, 3 if runs == 1000 and "-c" in policy else 1
            )
            arms = len(case[0].names)
            peer = (
                "Thompson, 3 arms" if policy.startswith("ts") and arms == 3 else f"UCB, {arms} arms"
            )
            ratio = f"{rate / peers[f'SMPyBandits {peer}']:,.1f}"
            ratio += (
                f" (floor ÷ {floor / rate:.1f})" if (name, policy) == ("three-arm", "ucb-c") else ""
            )
            row(
                name,
                f"`{policy}`",
                f"{runs:,} × {horizon:,}",
                f"{rate:,.0f}",
                ratio,
                f"{compiling:.1f}",
            )


def scaling():
    table("`ucb-c`, 10 × the", "× the time")
    few, many = (timed(THREE_ARM, "ucb-c", 10_000, runs, 2)[0] for runs in (1000, 10_000))
    row("runs (three-arm, from 1,000)", f"{10 * few / many:.1f}")
    for name, make, runs in [
        ("prices", problems.prices, 1000),
        ("bumps", problems.bumps, 200),
        ("no closed-form inverse", problems.no_inverse, 16),
    ]:
        few, many = (
            timed(make(arms), "ucb-c", 5000, runs, 1 + (arms == 10))[0] for arms in (10, 100)
        )
        row(f"arms ({name}, from 10)", f"{few / many:.1f}")


def live(peers):
    table("live cycle", "µs", "µs after a million rewards", "× MABWiser's time")
    for policy in ("ucb-c", "ts-c", "ts-robust", "guarded"):
        agent, times = sb.Agent(THREE_ARM[0], policy), []
        means = {"arm1": 2, "arm2": 2.5, "arm3": 3}

        def cycles(agent=agent, means=means):
            for noise in np.random.default_rng().normal(0, 2, 3000).tolist():
                arm = agent.choose()
                agent.observe(arm, means[arm] + noise)

        for _ in range(2):
            times.append(seconds(cycles, 3) / 3000)
            agent.observe(sb.Tally(dict.fromkeys(means, 333_334), means))
        row(
            f"`{policy}`",
            *(f"{1e6 * t:.0f}" for t in times),
            f"{times[0] * peers['MABWiser UCB1, 3 arms']:.2f}",
        )


def in_new_process(setup, work):
    """The seconds of `work`, and the process's peak memory in MB."""
    code = f"""
import time, symbandit as sb
{setup}
start = time.perf_counter()
{work}
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(time.perf_counter() - start, int(peak.split()[1]) / 1024)
"""
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=HERE)
    return map(float, printed.split()[-2:])


def single_jobs(folder):
    rng, log, short = np.random.default_rng(0), folder / "long.csv", folder / "short.csv"
    frame = pd.DataFrame(
        {"user": rng.integers(100_000, size=10**6), "arm": rng.choice(THREE_ARM[0].names, 10**6)}
    )
    frame["reward"] = rng.normal(frame["arm"].map({"arm1": 2, "arm2": 2.5, "arm3": 3}), 2)
    frame.to_csv(log, index=False)
    frame[:300].to_csv(short, index=False)
    ready = "import problems; sb.simulate, sb.analyze, sb.next_arms; three = sb.load('three-arm')"
    fitted = f"{ready}; sb.posterior(three, r'{short}')"
    command = "from symbandit.cli.main import app; app({}, standalone_mode=False)"
    jobs = {
        "`symbandit --help`": ("", command.format(["--help"])),
        "`symbandit analyze three-arm`": ("", command.format(["analyze", "three-arm"])),
        "`symbandit next three-arm`, 300 rows": (
            "",
            command.format(["next", "three-arm", str(short)]),
        ),
        "build 10 smooth arms with their atlas": (ready, "sb.analyze(problems.no_inverse(10)[0])"),
        "analyse 10 smooth arms": (ready, "repr(sb.analyze(problems.no_inverse(10)[0]))"),
        "analyse 50 smooth arms": (ready, "repr(sb.analyze(problems.no_inverse(50)[0]))"),
        "first `posterior`": (ready, f"sb.posterior(three, r'{short}')"),
        "second `posterior`, new data": (
            fitted,
            "sb.posterior(three, sb.Tally({'arm1': 9}, {'arm1': 3}))",
        ),
        "read a million rows": (ready, f"three.records(r'{log}').tally"),
        "next arms for 100,000 users, `ts-c`": (
            ready,
            f"sb.next_arms(three, r'{log}', policy='ts-c')",
        ),
        "next arms for 100,000 users, `ts-robust`": (ready, f"sb.next_arms(three, r'{log}')"),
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
        took, memory = in_new_process(*job)
        row(name, f"{took:.2f}", f"{memory:.0f}")


if __name__ == "__main__":
    rates = peer_rates()
    print(f"{cores()} cores, {jax.default_backend()}, JAX {jax.__version__}")
    simulation(rates)
    live(rates)
    scaling()
    with tempfile.TemporaryDirectory() as scratch:
        single_jobs(Path(scratch))
