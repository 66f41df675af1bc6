import json

import pytest

import symbandit as sb

NAMES = ["0.50", "NA", "None", "=big [red]deal"]
CLEAN = "arm,reward\n0.50,1.5\nNA,-2.25\nNone,1234.5\n0.50,2.5\nNA,\n"
MODEL = "sigma = 1000\n[params]\ntheta = [0, 1]\n[arms]\n" + "".join(
    f'"{name}" = "{k}*theta"\n' for k, name in enumerate(NAMES)
)


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "log.csv").write_bytes(text.encode(encoding))
    problem = sb.Problem(dict.fromkeys(NAMES, "theta"), {"theta": (0, 1)}, 1)
    return sb.confidence_set(problem, tmp_path / "log.csv").tally


def test_a_clean_log(tmp_path):
    tally = read(tmp_path, CLEAN)
    assert tally.means == {"0.50": 2, "NA": -2.25, "None": 1234.5} and tally.t == 4
    assert tally.pending == {"NA": 1} and tally.squares["0.50"] == 0.5


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        CLEAN.replace("1234.5", '"1,234.5"'),
        CLEAN.replace(",", "\t"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("arm,reward", " Arm , REWARD ").replace("NA,", " na ,"),
        CLEAN.replace("\nNone", "\n\n,\nNone") + "\n\n",
        "Prices; week 3, by arm\n\n" + CLEAN,
        "sep=,\n" + CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("0.50", "0.5").replace("-", "−"),
    ],
)
def test_logs_as_people_save_them(tmp_path, text):
    assert read(tmp_path, text) == read(tmp_path, CLEAN)


@pytest.mark.parametrize("text", ["", "\n", "arm,reward\n"])
def test_an_empty_log_is_a_valid_start(tmp_path, text):
    assert read(tmp_path, text).t == 0


def test_totals_of_one_arm_add_up(tmp_path):
    tally = read(tmp_path, "arm,count,sum\nNA,10,5\nNone,0,0\nNA,30,25\nNone,4,\n")
    assert (tally.means, tally.t, tally.pending) == ({"NA": 0.75}, 40, {"None": 4})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("-2.25", "NaN"), 'row 3, column "reward": "NaN" is not a finite number'),
        (CLEAN.replace("-2.25", "2,25"), "row 3: a cell has no header"),
        (CLEAN.replace("None", "Nome"), 'row 4: "Nome" is not an arm. Did you mean "None"'),
        ("Title\n" + CLEAN.replace("None", ""), "row 5: the arm is blank"),
        ("arm;reward\nNA;1,234\n", 'row 2.*"1,234" could have decimals or a thousands mark'),
        ("arm;reward\nNA;5,125\nNA;6.2\n", 'row 2.*"5,125" could have decimals'),
        ("arm;reward\nNA;6,2\nNA;5.125\n", 'row 3.*"5.125" could have decimals'),
        ("arm;reward\nNA;1,5\nNA;2.5\n", "decimal comma, but other cells have a point"),
        ("dose,resp\n1,2\n", 'needs the columns "arm" and "reward".*dose, resp'),
        ("arm,reward,count\nNA,1,2\n", "one result or many"),
        ("arm,count,sum\nNA,2.5,1\n", "row 2: the count is 2.5"),
        ('arm,reward\n"NA,1\nNA,2\n', "quotes"),
    ],
)
def test_a_doubtful_log_names_the_cause(tmp_path, text, message):
    with pytest.raises(sb.InputError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_other_encodings_are_named(tmp_path, encoding):
    with pytest.raises(sb.InputError, match="not UTF-8"):
        read(tmp_path, CLEAN + "café,1\n", encoding)


def test_next_keeps_names_as_text(cli, tmp_path):
    model, log = tmp_path / "m.toml", tmp_path / "log.csv"
    model.write_text(MODEL)
    log.write_text(CLEAN)
    assert NAMES[3] in cli("next", model, log, "--policy", "ucb", "--plot", tmp_path / "n.png")
    found = json.loads(cli("next", model, log, "--policy", "ucb", "--batch", 2000, "--json"))
    assert sum(found["batch"].values()) == 2000 and found["tally"]["pending"] == {"NA": 1}
    log.write_text("who,arm,reward\n@ann,NA,1\n")
    printed = cli("next", model, log, "--by", "who", "--policy", "ucb", "--among", NAMES[3])
    assert printed == f"who,arm\n'@ann,'{NAMES[3]}\n"
    assert "already an input" in cli("next", model, log, "--plot", log, status=2)
