"""A stateful policy in plain NumPy, and its -C form."""

import numpy as np

import symbandit as sb


class EXP3:
    """Exponential weights on importance-weighted losses (Auer et al., 2002)."""

    name = "exp3"

    def init(self, engine):
        return {"losses": np.zeros(engine.n_arms), "chance": 1.0}

    def choose(self, engine, state, tally, allowed, rng):
        rate = np.sqrt(np.log(engine.n_arms) / (engine.n_arms * (tally.t + 1)))
        losses = np.where(allowed, state["losses"], np.inf)
        weights = np.exp(-rate * (losses - losses.min()))
        chances = weights / weights.sum()
        arm = rng.choice(engine.n_arms, p=chances)
        return arm, state | {"chance": chances[arm]}

    def update(self, engine, state, tally, arm, reward, rng):
        loss = np.clip((8 - reward) / 10, 0, 1)  # most rewards lie between -2 and 8
        is_pulled = np.arange(engine.n_arms) == arm
        return state | {"losses": state["losses"] + is_pulled * loss / state["chance"]}


if __name__ == "__main__":
    policies = [EXP3(), sb.Competitive(EXP3())]
    print(sb.summary(sb.simulate(sb.load("three-arm"), 0.5, policies, horizon=3000, runs=20)))
