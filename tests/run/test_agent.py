import json
import os
import subprocess
import sys
import time

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from exp3 import EXP3
from scipy import stats

import symbandit as sb
from symbandit._jax import keys


def reward_of(problem, truth, seed):
    """The rewards that the simulator's run 0 would get."""
    means = {name: float(mean) for name, mean in sb.analyze(problem).at(truth).means.items()}
    with jax.enable_x64(True):
        stream = keys.stream(seed, 0, keys.Purpose.REWARD)
        rngs = jax.vmap(jax.random.fold_in, (None, 0))(stream, np.arange(500))
        normal = np.array(jax.vmap(lambda rng: jax.random.normal(rng, (), "float32"))(rngs), float)
        uniform = np.array(jax.vmap(jax.random.uniform)(rngs))
    if problem.family == "bernoulli":
        return lambda arm, t: int(uniform[t] < means[arm])
    return lambda arm, t: means[arm] + problem.sigma[0] * normal[t]


def play(agent, reward, rounds):
    arms = []
    for t in rounds:
        arms.append(agent.choose())
        agent.observe(arms[-1], reward(arms[-1], t))
    return arms


@pytest.mark.parametrize(
    ("model", "truth", "policy"),
    [
        ("three-arm", 1.5, "ucb-c"),
        ("three-arm", 1.5, "ts-c"),
        ("three-arm", 2.6, "ts-theta-c"),
        ("three-arm", 1.5, "ts-robust"),
        ("linear", [0.5, 0.2], "ts-robust"),
        ("three-arm", 0.5, sb.Competitive(EXP3())),
        ("informative", -0.5, "ossb"),
        ("logistic", [1, 0.05], "ts-theta-c"),
    ],
)
def test_the_agent_chooses_as_the_simulator_does_also_across_a_restart(
    model, truth, policy, tmp_path
):
    problem = sb.load(model)
    pulls = sb.simulate(problem, truth, policy, 150, 1, seed=7, checkpoints=150)["pulls"][0, 0]
    expected = np.array(problem.names)[np.diff(pulls, axis=0, prepend=0).argmax(1)]
    agent, reward = sb.Agent(problem, policy, seed=7), reward_of(problem, truth, 7)
    arms = play(agent, reward, range(60))
    if model == "three-arm":
        agent.status(), agent.probabilities(), agent.verdict()
    agent.save(tmp_path / "agent.json")
    agent = sb.Agent.load(
        tmp_path / "agent.json", policy=None if isinstance(policy, str) else EXP3()
    )
    assert arms + play(agent, reward, range(60, 150)) == expected.tolist()


def test_a_batch_spreads_and_its_rewards_may_come_late(three_arm):
    agent = sb.Agent(three_arm, "ucb")
    agent.observe(
        sb.Tally({"arm1": 20, "arm2": 20, "arm3": 20}, {"arm1": 2, "arm2": 2.5, "arm3": 2.6})
    )
    plan = pd.Series(agent.choose(2000))
    assert plan.value_counts().min() > 100 and agent.tally.pending == plan.value_counts().to_dict()
    rewards = np.random.default_rng(0).normal(2, 2, 2000)
    agent.observe(plan[::-1], rewards[::-1])
    assert agent.tally.t == 2060 and not agent.tally.pending
    assert agent.tally.means["arm1"] == pytest.approx(
        np.r_[rewards[plan == "arm1"], [2] * 20].mean()
    )


def test_squares_add_up_across_batches(three_arm):
    agent, rewards = sb.Agent(three_arm, "ucb"), 1e6 + np.random.default_rng(0).normal(size=30)
    agent.observe("arm1", rewards[:20])
    agent.observe("arm1", rewards[20])
    agent.observe("arm1", rewards[21:])
    assert agent.tally.squares["arm1"] == pytest.approx(30 * rewards.var())


def test_unavailable_arms_and_a_minimum_share(three_arm):
    agent = sb.Agent(three_arm, "ts-c", min_share={"arm1": 0.1})
    agent.observe(sb.Tally({"arm1": 5000, "arm2": 5000}, {"arm1": 2, "arm2": 3.5}))
    assert set(agent.choose(50, among=["arm3"])) == {"arm3"}
    assert agent.choose(1000).count("arm1") in (100, 101)
    agent.cancel()
    assert not agent.tally.pending and agent.probabilities(among=["arm2", "arm3"])["arm2"] == 1


def test_probabilities_match_the_normal_law(three_arm):
    agent = sb.Agent(three_arm, "ts")
    agent.observe(
        sb.Tally({"arm1": 1000, "arm2": 8, "arm3": 8}, {"arm1": 0, "arm2": 3.5, "arm3": 2.5})
    )
    assert agent.probabilities()["arm2"] == pytest.approx(0.8413, abs=0.02)


def test_status_says_why_an_arm_is_out(three_arm):
    agent = sb.Agent(three_arm, "ts-c")
    agent.observe(sb.Tally({"arm2": 9000}, {"arm2": 3.5}))
    status = agent.status()
    assert status.candidates == ("arm2",) and "mean of arm2 is not in" in status.reasons["arm1"]
    assert "9,000" in repr(status)


@pytest.mark.parametrize(
    ("arms", "rewards", "message"),
    [
        (["6", "12"], [1, float("nan")], "row 1: the reward is NaN"),
        (["6", "12"], [1, None], "row 1: the reward is NaN"),
        (["6", "12"], [1, float("inf")], "row 1: the reward inf"),
        (["6", "13"], [1, 0], 'row 1: "13" is not an arm'),
        (["6", "12"], [1, 2], "row 1: the reward is 2"),
        (["6", "12"], [1, 0, 1], "2 arms for 3 rewards"),
        ("6", 0.5, "0 or 1"),
        ("6", "high", "not a finite number"),
        (-1, 1, "not an arm"),
    ],
)
def test_a_bad_batch_changes_nothing(arms, rewards, message):
    agent = sb.Agent(sb.load("logistic"), "ts")
    agent.observe(12, True)
    before = agent.tally
    with pytest.raises(sb.InputError, match=message):
        agent.observe(arms, rewards)
    assert agent.tally == before and before.t == 1


def test_bad_state_files(three_arm, tmp_path):
    path = tmp_path / "agent.json"
    sb.Agent(three_arm, EXP3()).save(path)
    text = path.read_text()
    for content, message in [
        (text, "Pass it again as policy="),
        (text[: len(text) // 2], "truncated or damaged"),
        ("", "truncated or damaged"),
        (json.dumps(json.loads(text) | {"format": 4}), "newer symbandit"),
        ("[]", "not a saved agent"),
    ]:
        path.write_text(content)
        with pytest.raises(sb.InputError, match=message):
            sb.Agent.load(path)


def test_loading_under_another_wrapper_is_refused(three_arm, tmp_path):
    sb.Agent(three_arm, EXP3()).save(tmp_path / "a.json")
    with pytest.raises(sb.InputError, match="saved with exp3"):
        sb.Agent.load(tmp_path / "a.json", policy=sb.Competitive(EXP3()))


def test_an_own_prior_is_passed_again(tmp_path):
    prior = dist.Gumbel(0.0, 1.0)
    problem = sb.Problem(["theta", 0], {"theta": ("-oo", "oo")}, 1, prior={"theta": prior})
    sb.Agent(problem, "ts-theta").save(tmp_path / "a.json")
    with pytest.raises(sb.InputError, match="Pass it again as prior="):
        sb.Agent.load(tmp_path / "a.json")
    assert sb.Agent.load(tmp_path / "a.json", prior=prior).problem == problem


def test_an_own_policy_must_be_of_the_kind_that_was_saved(three_arm, tmp_path):
    class First:
        def __init__(self, traceable):
            self.traceable = traceable

        def choose(self, engine, state, tally, allowed, rng):
            return allowed.argmax(), state

    sb.Agent(three_arm, First(True)).save(tmp_path / "a.json")
    with pytest.raises(sb.InputError, match="First that is traceable"):
        sb.Agent.load(tmp_path / "a.json", policy=First(False))


SAVER = """
import sys, symbandit as sb
agent = sb.Agent(sb.load("three-arm"), "ts")
agent.save(sys.argv[1])
print(flush=True)
while True:
    agent.observe("arm1", 2.0)
    agent.save(sys.argv[1])
"""


@pytest.mark.skipif(os.name != "posix", reason="needs SIGSTOP")
def test_a_process_killed_while_saving_leaves_a_whole_file(tmp_path):
    """Freezing the process shows the disk just as a kill at that moment would leave it."""
    import signal

    path, counts = tmp_path / "agent.json", []
    with subprocess.Popen([sys.executable, "-c", SAVER, path], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            for pause in np.random.default_rng(0).uniform(0, 0.005, 100):
                time.sleep(pause)
                process.send_signal(signal.SIGSTOP)
                counts.append(sb.Agent.load(path).tally.t)
                process.send_signal(signal.SIGCONT)
        finally:
            process.kill()
    assert counts == sorted(counts) and sb.Agent.load(path).tally.t >= counts[-1] > 0


@pytest.mark.parametrize("policy", ["ts-c", sb.Competitive(EXP3())])
def test_a_minimum_share_is_its_arms_chance(three_arm, policy):
    shares, chosen = {"arm1": 0.2, "arm3": 0.35}, []
    rows = pd.DataFrame({"arm": "arm2", "reward": [3.9] * 1000})
    for seed in range(200 if policy == "ts-c" else 1):
        agent = sb.Agent(three_arm, policy, seed, min_share=shares)
        agent.observe(rows)
        if seed < 3:
            assert agent.probabilities() == pytest.approx(shares | {"arm2": 0.45})
        chosen.append(agent.choose())
    assert stats.binomtest(chosen.count("arm1"), len(chosen), 0.2).pvalue > 1e-6
    plan = [agent.choose() for _ in range(400)]
    assert abs(plan.count("arm1") - 80) <= 2 and abs(plan.count("arm3") - 140) <= 3


def test_probabilities_serve_as_propensities(three_arm):
    agent = sb.Agent(three_arm, "ts-c", min_share={"arm1": 0.2, "arm3": 0.1})
    reward, rows = reward_of(three_arm, 0.5, 0), []
    for size in [1] * 20 + [20] * 24:
        chances = agent.probabilities()
        for arm in agent.choose(size):
            rows.append((arm, reward(arm, len(rows)), chances[arm]))
            agent.observe(*rows[-1][:2])
    log = pd.DataFrame(rows, columns=["arm", "reward", "propensity"])
    found = sb.replay(three_arm, log, "uniform").loc["uniform"]
    assert abs(found["value"] - (2 + 3.5 + 3) / 3) < 5 * found["se"]


def test_status_gives_the_next_choice_and_its_reason(three_arm):
    agent = sb.Agent(three_arm, "ts-theta", min_share={"arm3": 0.5})
    agent.observe(sb.Tally({"arm2": 900, "arm3": 900}, {"arm2": 3.9, "arm3": 3}))
    found = set()
    for _ in range(40):
        status = agent.status()
        assert status.next == agent.choose() and status.why in repr(status)
        found.add((status.next, status.why.split()[-1]))
    assert found == {("arm3", "share."), ("arm2", "it.")}


@pytest.mark.parametrize("name", ["guarded", "guarded-ts-c", "Guarded"])
def test_the_names_of_the_guard_give_the_remedy(three_arm, name):
    with pytest.raises(sb.InputError, match=r"guard has been removed.*ids"):
        sb.Agent(three_arm, getattr(sb, name) if name == "Guarded" else name)
