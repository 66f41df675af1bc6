"""Speed and memory, beside other libraries: `python speed.py [NAME ...]`; see the last lines."""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import problems
import process
from problems import SHOP
from report import in_peers, row, seconds, table

import symbandit as sb
from symbandit._jax import keys, unroll
from symbandit._jax.backend import in_float64
from symbandit._jax.programs import forget, jit
from symbandit._jax.threads import cores
from symbandit.inference import posterior

PEERS = "SMPyBandits==0.9.7", "mabwiser==2.7.4", "bayesianbandits==1.4.0", "scipy==1.14.1"
THREE_ARM = sb.load("three-arm"), 1.5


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


def timed(case, policy, horizon, runs, repeats=1, batch=1):
    """Rounds a second, and the seconds that the first call spends on compiling."""
    study = partial(sb.simulate, *case, policy, runs=runs, batch=batch, progress=False)
    compiling, took = seconds(lambda: study(batch)), seconds(lambda: study(horizon), repeats)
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
            "ts-theta ts-theta-c ossb identify",
            128,
            20_000,
        ),
        ("10 arms, no closed-form inverse", problems.no_inverse(10), "ucb-c", 128, 50_000),
        ("table, 100 × 18", problems.table(100, 18), "ucb-c ts-c ts-theta", 256, 10_000),
        ("2 parameters, 5 arms", problems.two_parameters(), "ucb-c", 32, 50_000),
        ("2 parameters, 5 arms", problems.two_parameters(), "ts-theta ts-robust ids", 16, 10_000),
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


def default_policy(peers):
    table("work", "runs × rounds", "rounds a second", "× SMPyBandits' Thompson", "compile, s")
    for name, case, policy, runs, horizon, batch in [
        ("default policy, the shop, batches of 2,000", SHOP, "ids", 200, 56_000, 2000),
        ("default policy, the shop, round by round", SHOP, "ids", 64, 20_000, 1),
        ("default policy, three-arm", THREE_ARM, "ids", 128, 20_000, 1),
        ("Bernoulli `ts`, the shop", SHOP, "ts", 200, 20_000, 1),
    ]:
        rate, compiling = timed(case, policy, horizon, runs, 3, batch)
        ratio = rate / peers[f"SMPyBandits Thompson, {len(case[0].names)} arms"]
        row(name, f"{runs} × {horizon:,}", f"{rate:,.0f}", f"{ratio:.0f}", f"{compiling:.1f}")


def same_law(_):
    """The default policy as it is, and with its posterior renewed after every reward."""
    table("default policy", "regret", "with a renewal every round")
    for name, case, horizon in (("three-arm", THREE_ARM, 500), ("the shop", SHOP, 1000)):
        cells = []
        for growth in (posterior._GROWTH, 1):
            forget()
            with mock.patch.object(posterior, "_GROWTH", growth):
                found = sb.simulate(*case, "ids", horizon, 400)["regret"][0, :, -1]
            cells.append(f"{found.mean():.1f} ± {found.std() / 20:.1f}")
        forget()
        row(f"{name}, 400 runs of {horizon:,}", *cells)


def batches(_):
    table("problem", "time with batches of 2,000 ÷ time without, by policy")
    for name, case, quick, slow in [
        ("three-arm", THREE_ARM, "uniform ucb kl-ucb ucb-s ts ucb-c ts-c", "ossb identify"),
        ("the shop", SHOP, "uniform ucb ts", "kl-ucb ucb-c ts-theta ids design"),
    ]:
        found = {
            policy: np.divide(*(timed(case, policy, *size, batch)[0] for batch in (1, 2000)))
            for policies, size in ((quick, (56_000, 200, 3)), (slow, (8_000, 16, 1)))
            for policy in policies.split()
        }
        row(name, ", ".join(f"`{policy}` {ratio:.2f}" for policy, ratio in found.items()))


def scaling(_):
    table("10 × the", "× the time, `ucb-c`", "× the time, default policy")
    few, many = (timed(THREE_ARM, "ucb-c", 10_000, runs, 2)[0] for runs in (1000, 10_000))
    row("runs (three-arm, from 1,000)", f"{10 * few / many:.1f}", "")
    for name, make, runs in [
        ("prices", problems.prices, 1000),
        ("bumps", problems.bumps, 200),
        ("no closed-form inverse", problems.no_inverse, 16),
    ]:
        ratios = (
            np.divide(*(timed(make(arms), policy, 5000, own, 2)[0] for arms in (10, 100)))
            for policy, own in (("ucb-c", runs), ("ids", 16))
        )
        row(f"arms ({name}, from 10)", *(f"{ratio:.1f}" for ratio in ratios))


def building(_):
    def built(arms, start):
        doses = sb.each("e0 + emax*dose/(ed50 + dose)", dose=start + np.arange(arms) / 10)
        return sb.Agent(sb.Problem(doses, {"e0": (-1, 1), "emax": (0, 3), "ed50": (0.1, 20)}, 1))

    built(10, 0).choose()
    table("Emax arms", "seconds to build the problem and an agent", "with the first choice")
    for arms, start in ((100, 0.01), (1000, 0.02)):  # other doses, so that no formula is reused
        agents = []
        took = seconds(lambda own=agents, size=(arms, start): own.append(built(*size)))
        row(f"{arms:,}", f"{took:.2f}", f"{took + seconds(agents[0].choose):.1f}")


def segments(_):
    """A report on a price test in which each segment has its own level of demand."""

    def reported(problem, log):
        return repr(sb.report(problem, log))

    table("segments of 4 arms", "seconds for a first report", "for a later one")
    for count in (2, 30):
        forget()
        report = partial(reported, *problems.countries(count))
        row(count, *(f"{seconds(report, times):.2f}" for times in (1, 3)))


def live(peers):
    table("problem", "policy", "µs a cycle", "after a million rewards", "× MABWiser's time")
    three = THREE_ARM[0], [2, 2.5, 3]
    cases = [("three-arm", three, x) for x in ("ucb-c", "ts-c", "ids")]
    cases += [(f"{n} parameters, 100 arms", problems.many_doses(n), "ids") for n in (4, 6)]
    for name, (problem, truth), policy in cases:
        agent, means, times = sb.Agent(problem, policy), problem.by_name(truth), []
        count = 3000 if len(means) == 3 else 300

        def cycles(agent=agent, means=means, count=count):
            for noise in np.random.default_rng().normal(0, agent.problem.sigma[0], count).tolist():
                arm = agent.choose()
                agent.observe(arm, means[arm] + noise)

        cycles(count=20)
        for _ in range(2):
            times.append(seconds(cycles, 3 if len(means) == 3 else 1) / count)
            agent.observe(sb.Tally(dict.fromkeys(means, 10**6 // len(means)), means))
        ratio = times[0] * peers[f"MABWiser UCB1, {len(means)} arms"]
        row(name, f"`{policy}`", *(f"{1e6 * t:,.0f}" for t in times), f"{ratio:.1f}")


def interfaces(_):
    """What is lost without each use of JAX's experimental interfaces."""

    def rate():
        forget()
        return timed(THREE_ARM, "ucb-c", 20_000, 1000, 2)[0]

    table("`ucb-c`, three-arm, without", "× the time")
    usual = rate()
    for name, owner, attribute, plain in [
        ("unrolling", unroll, "MAX_ENTRIES", 0),
        ("SplitMix64 keys", keys, "_SPLITMIX", "threefry2x32"),
    ]:
        with mock.patch.object(owner, attribute, plain):
            row(name, f"{usual / rate():.1f}")


IN_THIS_PROCESS = (
    default_policy,
    simulation,
    same_law,
    batches,
    scaling,
    live,
    building,
    segments,
    interfaces,
)
IN_OTHERS = process.command, process.single_jobs, process.interrupt, process.memory

if __name__ == "__main__":
    os.environ["SYMBANDIT_CACHE"] = "off"
    rates = in_peers("speed", PEERS, "peers.py")
    print(f"{cores()} cores, {jax.default_backend()}, JAX {jax.__version__}")
    with tempfile.TemporaryDirectory() as scratch:
        for section in (*IN_THIS_PROCESS, *IN_OTHERS):
            if section.__name__ in (sys.argv[1:] or [section.__name__]):
                section(rates if section in IN_THIS_PROCESS else Path(scratch))
