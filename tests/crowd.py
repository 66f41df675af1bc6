"""Eight forked workers serve an experiment, and one is killed again and again.

As a program, this is their parent, which never imports JAX. `served` runs and audits it.
"""

import multiprocessing
import os
import random
import subprocess
import sys
from pathlib import Path

import pandas as pd
import shop

import symbandit as sb

WORKERS = 8


def reward_of(unit):
    return unit % 7 + 0.5


def work(experiment, units, path):
    """Notes each event once it is acknowledged. After a kill it goes on from its last note."""
    done = path.read_text().count("\n") if path.exists() else 0
    notes = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    for unit in units[done:]:
        offer = experiment.assign(unit)
        is_new = experiment.record(unit, reward_of(unit), id=f"order-{unit}")
        os.write(notes, f"{unit},{offer.arm},{offer.propensity!r},{is_new:d}\n".encode())


def supervise(url, count, folder):
    experiment, context = sb.Experiment(url), multiprocessing.get_context("fork")

    def start(i):
        # A tenth of the units also reach the next worker, at about the same time.
        units = [u for u in range(count) if i in (u % WORKERS, (u + (u % 10 == 0)) % WORKERS)]
        experiment.assign(units[0])  # so the parent has a connection open when it forks
        worker = context.Process(target=work, args=(experiment, units, folder / f"{i}.csv"))
        worker.start()
        return worker

    workers, kills = [*map(start, range(WORKERS))], 0
    while workers[0].exitcode is None:
        workers[0].join(random.uniform(0.02, 0.3))
        if workers[0].exitcode is None:
            workers[0].kill()
            workers[0].join()
            workers[0], kills = start(0), kills + 1
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0] * WORKERS and "jax" not in sys.modules
    print(kills)


def served(url, count, folder):
    """The kills, the updates, the events sent twice, and the faults that the audit finds."""
    problem = sb.Problem(
        sb.each("a + b*price", price=shop.PRICES[:3]), {"a": (0, 9), "b": (-1, 1)}, 2
    )
    experiment, updates = sb.Experiment.create(url, problem, complete=True), 0
    experiment.update("ts")
    command = [sys.executable, __file__, url, str(count), folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as parent:
        while parent.poll() is None:
            experiment.update("ts", seed=(updates := updates + 1))
        assert parent.returncode == 0
        kills = int(parent.stdout.read())
    names = ["id", "arm", "propensity", "is_new"]
    options = {"names": names, "dtype": {"arm": str}, "converters": {"propensity": float}}
    notes = pd.concat(pd.read_csv(path, **options) for path in Path(folder).glob("?.csv"))
    log = experiment.log().astype({"id": int}).set_index("id").reindex(notes["id"])
    faults = {
        "units missing": count - notes["id"].nunique(),
        "rewards lost or doubled": (log["reward"] != reward_of(log.index)).sum(),
        "new twice": (notes.groupby("id")["is_new"].sum() > 1).sum(),
        "other offers": (log[names[1:3]].to_numpy() != notes[names[1:3]].to_numpy()).sum(),
        "totals off": abs(experiment.totals()["sum"].sum() - sum(map(reward_of, range(count))))
        > 1e-3,
    }
    return kills, updates, len(notes) - count, {name: int(n) for name, n in faults.items() if n}


if __name__ == "__main__":
    supervise(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
