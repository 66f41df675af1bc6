"""Times other libraries' choose-and-update cycles. speed.py runs it in their own environment."""

import contextlib
import io
import json
import time

import numpy as np

with contextlib.redirect_stdout(io.StringIO()):
    from bayesianbandits import Agent, Arm, NormalRegressor, ThompsonSampling
    from mabwiser.mab import MAB, LearningPolicy
    from SMPyBandits import Policies


def rate(cycle, rounds):
    """Cycles a second, the best of three. Rewards are drawn ahead, so that they cost nothing."""
    rewards, times = np.random.default_rng(0).integers(2, size=rounds).astype(float).tolist(), []
    for _ in range(3):
        start = time.perf_counter()
        for reward in rewards:
            cycle(reward)
        times.append(time.perf_counter() - start)
    return rounds / min(times)


def smpybandits(kind, arms):
    policy = kind(arms)
    policy.startGame()
    return rate(lambda reward: policy.getReward(policy.choice(), reward), 20_000)


def mabwiser(arms):
    bandit = MAB([*range(arms)], LearningPolicy.UCB1())
    bandit.fit([*range(arms)], [0] * arms)
    return rate(lambda reward: bandit.partial_fit([bandit.predict()], [reward]), 15_000 // arms)


def bayesianbandits():
    agent = Agent([Arm(k, learner=NormalRegressor(1, 1)) for k in range(3)], ThompsonSampling())
    return rate(lambda reward: (agent.pull(), agent.update(np.array([reward]))), 500)


rates = {
    f"SMPyBandits UCB, {arms} arms": smpybandits(Policies.UCB, arms) for arms in (3, 5, 10, 18)
}
rates |= {f"SMPyBandits Thompson, {k} arms": smpybandits(Policies.Thompson, k) for k in (3, 7)}
rates |= {f"MABWiser UCB1, {arms} arms": mabwiser(arms) for arms in (3, 100)}
rates["bayesianbandits Thompson, 3 arms"] = bayesianbandits()
print(json.dumps(rates))
