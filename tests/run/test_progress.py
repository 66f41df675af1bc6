import os
import pty
import signal
import subprocess
import sys
import time

from symbandit import progress
from symbandit.run.short_calls import ShortCalls


def test_a_long_study_shows_a_bar_and_ends_on_ctrl_c():
    screen, terminal = pty.openpty()
    study = "simulate three-arm --truth 1 --policy ucb --horizon 4000000000 --runs 200"
    # A job in the background inherits a shell's order to ignore Ctrl-C.
    code = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
    code += "signal.alarm(300); from symbandit.cli.main import run; run()"
    command = [sys.executable, "-c", code, *study.split()]
    with subprocess.Popen(command, stderr=terminal, stdout=subprocess.PIPE) as process:
        os.close(terminal)
        shown = b""
        while b"Simulating [" not in shown:
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 130 and not process.stdout.read()
    shown += os.read(screen, 4096)
    os.close(screen)
    assert b"Traceback" not in shown and shown.endswith(b" \r")


def test_quick_work_prints_nothing(capsys):
    with progress.working("Quick", 3, is_shown=True) as task:
        task.advance(1)
    assert task.done == 1 and capsys.readouterr() == ("", "")


def test_other_output_does_not_land_on_the_line(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_DELAY", 0)
    before = sys.stdout
    with progress.working("Slow", is_shown=True):
        while sys.stdout is before:
            time.sleep(0.01)
        print("mine", file=sys.stderr)
    assert " \rmine" in capsys.readouterr().err and sys.stdout is before


def test_calls_cover_the_rounds_and_fit_their_cost(monkeypatch):
    clock, sizes, done = [0.0], [], 0
    monkeypatch.setattr("time.perf_counter", lambda: clock[0])
    for start, stop in ShortCalls().stretches(0, 50_000):
        assert start == done
        clock[0] += (stop - start) * (1e-5 if start < 40_000 else 1e-3)
        sizes, done = [*sizes, stop - start], stop
    assert done == 50_000 and sizes[:3] == [1, 2, 4] and 9_000 < max(sizes) <= 10_000
