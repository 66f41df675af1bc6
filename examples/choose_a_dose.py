"""Choose a dose from an Emax curve.

    python examples/choose_a_dose.py [trial.csv]

The file has the columns `dose` (0 to 4) and `resp`, as the IBS trial of Biesheuvel and Hothorn
(2002) has in the R package DoseFinding. Without a file, similar data are simulated.
"""

import sys

import numpy as np
import pandas as pd

import symbandit as sb

problem = sb.Problem(
    sb.each("e0 + emax*dose/(ed50 + dose)", dose=[0, 1, 2, 3, 4]),
    params={"e0": (-2, 2), "emax": (-2, 2), "ed50": (0.01, 10)},
    sigma="HalfNormal(1)",
    prior={"e0": "Normal(0, 1)", "emax": "Normal(0, 1)", "ed50": "LogNormal(0, 1)"},
    utility="mean - 0.03*dose",  # each unit of dose has side effects
)


def simulated():
    dose = np.repeat(np.arange(5), 74)
    response = np.random.default_rng(0).normal(0.22 + 0.38 * dose / (0.36 + dose), 0.76)
    return pd.DataFrame({"dose": dose, "resp": response})


def main(path=None):
    idata = sb.posterior(problem, sb.read_log(path or simulated(), arm="dose", reward="resp"))
    for name in ("e0", "emax", "ed50", "sigma"):
        draws = idata["posterior"][name]
        print(f"{name}: {float(draws.mean()):.2f} ± {float(draws.std()):.2f}")
    chances = idata["constant_data"]["p_best"].to_series()
    print("Probability that each dose is best:", chances.round(2).to_dict())
    return chances


if __name__ == "__main__":
    main(*sys.argv[1:])
