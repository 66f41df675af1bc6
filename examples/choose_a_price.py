"""Choose a price from a willingness-to-pay survey.

    python examples/choose_a_price.py [survey.csv]

The file has the columns `bid` and `yes`, as Kriström's (1990) survey has in the R package
DCchoice. Without a file, similar data are simulated.
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit

import symbandit as sb


def simulated():
    bid = np.repeat([100, 400, 700, 1000, 1500, 2000, 2500, 3000, 5000, 7000], 56)
    chance = expit(4.6 - 0.68 * np.log(bid))
    return pd.DataFrame({"bid": bid, "yes": np.random.default_rng(0).binomial(1, chance)})


def main(path=None):
    data = sb.read_log(path or simulated(), arm="bid", reward="yes")
    problem = sb.Problem(
        sb.each("expit(a - b*log(bid))", bid=sorted(data["arm"].unique(), key=float)),
        params={"a": (-5, 15), "b": (0, 3)},
        family="bernoulli",
        utility="bid * mean",
    )
    print(sb.check(problem, data))
    chances = sb.posterior(problem, data)["constant_data"]["p_best"].to_series()
    print("Probability that each bid earns most:", chances.round(2).to_dict())
    return chances


if __name__ == "__main__":
    main(*sys.argv[1:])
