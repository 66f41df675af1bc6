import multiprocessing
import os
import signal
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
import xarray as xr
from distributed import Client

import symbandit as sb


def study(executor=None):
    return sb.simulate(
        sb.load("three-arm"), [0.5, 2.6], ["ucb-c", "ts"], 30_000, 100, executor=executor
    )


@pytest.mark.usefixtures("optimised")
def test_results_do_not_depend_on_the_workers():
    expected = study()
    with ThreadPoolExecutor(1) as pool:
        xr.testing.assert_identical(study(pool), expected)
    cluster = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with Client(**cluster, silence_logs=50) as client, ThreadPoolExecutor(1) as pool:
        pids = client.run(os.getpid)
        running = pool.submit(study, client)
        while not (busy := [worker for worker, tasks in client.processing().items() if tasks]):
            assert not running.done(), running.result()
            time.sleep(0.05)
        os.kill(pids[busy[0]], signal.SIGKILL)
        xr.testing.assert_identical(running.result(), expected)
        xr.testing.assert_identical(study(client), expected)


def test_forked_workers_are_refused(three_arm):
    pool = ProcessPoolExecutor(mp_context=multiprocessing.get_context("fork"))
    with pool, pytest.raises(sb.InputError, match="spawn"):
        sb.simulate(three_arm, 1, executor=pool)
