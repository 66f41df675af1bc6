"""Plays bayesianbandits' IDS on the truths that many_arms.py sends, in that library's environment.

Its model is linear in a constant and some bumps along the settings. It is told each truth's own
level, spread and noise, which favours it, and its rewards are normal with the true variances.
"""

import json
import sys

import numpy as np
from bayesianbandits import Arm, InformationDirectedSampling, NormalRegressor

DRAWS, CHOICES = 128, 4
"""The draws behind a choice, and the choices among which a batch is shared out."""


def bumps(places):
    """Eight along one setting, and four by four along two."""
    count = 8 if places.shape[1] == 1 else 4
    centres = np.stack(np.meshgrid(*[np.linspace(0, 1, count)] * places.shape[1]), -1)
    squares = ((places[:, None] - centres.reshape(-1, places.shape[1])) ** 2).sum(-1)
    features = np.exp(-squares * (count - 1) ** 2 / 2)
    return np.c_[np.ones(len(places)), features / np.linalg.norm(features, axis=1, keepdims=True)]


def regret(features, utilities, variances, horizon, batch, seed):
    rng, arms = np.random.default_rng(seed), [Arm(k) for k in range(len(features))]
    scores, noise = (utilities - utilities.mean()) / utilities.std(), variances / utilities.var()
    learner = NormalRegressor(alpha=1, beta=1 / noise.mean(), random_state=rng)
    policy, lost, each = InformationDirectedSampling(DRAWS), 0, batch / CHOICES
    for _ in range(horizon // batch):
        weights = learner.sample(np.eye(features.shape[1]), size=CHOICES * DRAWS)
        draws = (features @ weights.T).reshape(len(arms), CHOICES, DRAWS)
        chosen = [arm.action_token for arm in policy.select(draws, arms, rng)]
        means = rng.normal(scores[chosen], np.sqrt(noise[chosen] / each))
        learner.partial_fit(features[chosen], means, sample_weight=np.full(CHOICES, each))
        lost += each * (utilities.max() - utilities[chosen]).sum()
    return lost


job = json.load(sys.stdin)
features, sizes = bumps(np.array(job["places"])), (job["horizon"], job["batch"])
truths = zip(np.array(job["utilities"]), np.array(job["variances"]), strict=True)
regrets = [
    [regret(features, *case, *sizes, seed) for case in zip(*cases, strict=True)]
    for seed, cases in enumerate(truths)
]
print(json.dumps(regrets))
