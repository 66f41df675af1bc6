"""The paper's recommendation experiment, on your own download of MovieLens 100K or 1M.

    python examples/movielens.py path/to/ml-100k [picture.png]

A group of users (age band and occupation) is a value of θ, and a genre is an arm. Half of the
ratings estimate the table of means. Rewards are drawn from the other half.
The data are by GroupLens Research, at the University of Minnesota.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr

import symbandit as sb

GENRES = [
    "Action",
    "Adventure",
    "Animation",
    "Children's",
    "Comedy",
    "Crime",
    "Documentary",
    "Drama",
    "Fantasy",
    "Film-Noir",
    "Horror",
    "Musical",
    "Mystery",
    "Romance",
    "Sci-Fi",
    "Thriller",
    "War",
    "Western",
]
AGE_BANDS = [0, 18, 25, 35, 45, 50, 56, 200]  # those of MovieLens 1M
POLICIES = ["ucb", "ucb-c", "ts", "ts-c", "ts-theta", "ts-robust"]


def read(folder):
    """One row for each rating: the user's group, one of the film's genres at random, the stars."""

    def table(name, sep, columns):
        options = {"header": None, "encoding": "latin-1", "engine": "python"}
        return pd.read_csv(folder / name, sep=sep, **options).rename(columns=columns)

    rating_columns = {0: "user", 1: "film", 2: "reward"}
    if (folder / "u.data").exists():
        ratings = table("u.data", "\t", rating_columns)
        users = table("u.user", "|", {0: "user", 1: "age", 3: "job"})
        films = table("u.item", "|", {0: "film"})
        films["arm"] = [np.compress(flags, GENRES) for flags in films.iloc[:, -18:].to_numpy()]
    elif (folder / "ratings.dat").exists():
        ratings = table("ratings.dat", "::", rating_columns)
        users = table("users.dat", "::", {0: "user", 2: "age", 3: "job"})
        films = table("movies.dat", "::", {0: "film", 2: "arm"})
        films["arm"] = films["arm"].str.split("|")
    else:
        sys.exit(
            f"{folder} has neither u.data nor ratings.dat. Name the unzipped MovieLens folder."
        )
    band = pd.cut(users["age"], AGE_BANDS, right=False, labels=AGE_BANDS[:-1])
    users["type"] = band.astype(str) + "+ " + users["job"].astype(str)
    rows = ratings.merge(users[["user", "type"]]).merge(films[["film", "arm"]]).explode("arm")
    shuffled = rows.dropna(subset="arm").sample(frac=1, random_state=0)
    return shuffled.groupby(level=0, sort=False).head(1)[["type", "arm", "reward"]]


def study(records, horizon=5_000, runs=100, enough=1_000):
    """Simulate each group that has `enough` ratings, and every genre in its test half."""
    train, test = records.iloc[::2], records.iloc[1::2]
    problem = sb.Problem.from_table(sb.estimate_table(train, shrink=5), sigma=2)
    sizes = records["type"].value_counts()
    groups = {
        group: rows
        for group, rows in test.groupby("type")
        if sizes[group] >= enough and rows["arm"].nunique() == len(problem.names)
    }
    truths = [sb.Resample(rows) for rows in groups.values()]
    return sb.simulate(problem, truths, POLICIES, horizon, runs).assign_coords(truth=list(groups))


def main(folder, picture="movielens.png"):
    result = study(read(Path(folder)))
    regret = result["regret"].isel(round=-1).mean("run").to_pandas().T
    print(regret.round(0), regret.mean().round(0).to_string(), sep="\n")
    for name in (name for name in POLICIES if "-" in name):
        plain = name.split("-")[0]
        worse = (regret[name] > regret[plain]).sum()
        ratio = regret[name].mean() / regret[plain].mean()
        print(f"{name}: {ratio:.2f} of {plain}'s regret; worse in {worse} of {len(regret)} groups")

    by_group = xr.Dataset({"regret": result["regret"].mean("run").rename(truth="run")})
    sb.plot.regret(by_group).set_title(f"MovieLens, mean of {len(regret)} groups")
    plt.savefig(picture, dpi=120)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(*sys.argv[1:])
