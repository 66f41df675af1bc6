import json
import os
import subprocess
import sys

from symbandit.cli import output
from symbandit.cli.next import _percent


def test_a_narrow_terminal_breaks_no_figure(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "40")
    figures = [f"{100 + i}.5%" for i in range(12)]
    output.table(["policy", *["stop share"] * 12], [["ts-robust", *figures]])
    rows = [x for x in capsys.readouterr().out.splitlines() if x.startswith("ts-robust")]
    assert [x for row in rows for x in row.split()[1:]] == figures
    assert max(map(len, rows)) <= 40


def test_only_an_impossible_arm_has_no_chance():
    assert [*map(_percent, (0, 0.002, 0.5, 0.998, 1))] == ["0%", "<1%", "50%", ">99%", "100%"]


def test_fit_has_pending_pulls_in_its_table(cli, tmp_path):
    (tmp_path / "log.csv").write_text("arm,reward\narm1,2\narm2,3\narm1,\narm2,\n")
    assert cli("fit", "three-arm", tmp_path / "log.csv").lower().count("pending") == 1
    found = json.loads(cli("fit", "three-arm", tmp_path / "log.csv", "--json"))
    assert found["pending"] == {"arm1": 1, "arm2": 1} and "pending" not in found["arms"]["arm1"]


def test_a_trial_says_that_its_dose_is_drawn_and_what_is_untested(cli, tmp_path):
    (log := tmp_path / "log.csv").write_text("arm,count,sum\n0.06,3,0\n")
    printed = cli("next", "crm", log, "--batch", 3, "--policy", "ts-robust")
    assert "drawn at random, with the chances 0.06" in printed
    assert "at random" not in cli("next", "crm", log, "--batch", 3)
    log.write_text("arm,count,sum\n0.06,3,3\n")
    assert "too few arms have data" in cli("next", "crm", log)


def test_a_pipe_gets_utf8_whatever_the_system_prefers():
    command = [sys.executable, "-m", "symbandit", "analyze", "three-arm", "--truth", "1.5"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "θ*" in printed.decode()
