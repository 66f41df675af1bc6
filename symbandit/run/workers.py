"""Spreads jobs over this machine's cores, or over an executor."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from functools import partial
from typing import Protocol

import numpy as np

from symbandit._jax.backend import in_float64
from symbandit._jax.threads import started
from symbandit.data.arrays import TallyArrays
from symbandit.errors import InputError
from symbandit.progress import working
from symbandit.run import block, compiled, driven
from symbandit.run.job import Job, Outcome, Progress
from symbandit.run.safe_choice import first_safe_choice


class Submitted(Protocol):
    """A job that an executor has taken."""

    def result(self) -> Outcome: ...
    def cancel(self) -> object: ...


class Executor(Protocol):
    """A `concurrent.futures` executor or a Dask client."""

    def submit(self, function: Callable[[Job], Outcome], job: Job, /) -> Submitted: ...


@in_float64
def run_job(
    job: Job, report: Progress = lambda _: None, loop: compiled.Loop | None = None
) -> Outcome:
    """Do one job. It needs nothing but its argument, so that any worker can."""
    if job.setup.is_compiled:
        outcome = block.run(job, report, loop or compiled.loop_of(job.setup))
    else:
        outcome = driven.run(job, report)
    if outcome.tallies is None:
        return outcome
    by_run = outcome.tallies.columns.swapaxes(0, 1)
    safe = [first_safe_choice(job, TallyArrays(*columns), report) for columns in by_run]
    return outcome._replace(tallies=None, safe=np.array(safe))


def run_all(jobs: Sequence[Job], executor: Executor | None, progress: bool | None) -> list[Outcome]:
    """The outcomes of the jobs, in their order."""
    sizes = [len(job.runs) * int(job.checkpoints[-1]) for job in jobs]
    with working("Simulating", sum(sizes), progress) as task:
        if executor is None:
            return _in_threads(jobs, task.advance)
        if not callable(getattr(executor, "submit", None)):
            raise InputError("executor must be a concurrent.futures executor or a Dask client.")
        if getattr(getattr(executor, "_mp_context", None), "_name", "") == "fork":
            raise InputError(
                "JAX hangs in forked processes. Make the executor with "
                'mp_context=multiprocessing.get_context("spawn").'
            )
        futures = [executor.submit(run_job, job) for job in jobs]
        outcomes = []
        try:
            for future, size in zip(futures, sizes, strict=True):
                outcomes.append(future.result())
                task.advance(size)
        finally:
            for future in futures[len(outcomes) :]:
                future.cancel()
        return outcomes


def _in_threads(jobs: Sequence[Job], advance: Progress) -> list[Outcome]:
    """Compiled jobs go to a thread for each core. Plain ones stay in this thread, in order."""
    is_over = threading.Event()

    def report(rounds: int) -> None:
        if is_over.is_set():
            raise CancelledError
        advance(rounds)

    loops = {x: compiled.loop_of(x) for x in {job.setup for job in jobs} if x.is_compiled}
    tasks = {
        i: partial(run_job, job, report, loops.get(job.setup))
        for i, job in enumerate(jobs)
        if job.setup.is_compiled
    }
    try:
        with started(tasks.values()) as futures:
            by_job = dict(zip(tasks, futures, strict=True))
            return [
                by_job[i].result() if i in by_job else run_job(x, report)
                for i, x in enumerate(jobs)
            ]
    finally:
        is_over.set()
