import json
import pickle
import warnings

import jax
import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from numpyro import infer
from scipy.special import expit, softmax

import symbandit as sb

# The IBS trial of Biesheuvel and Hothorn (2002), by dose.
COUNTS, MEANS = np.array([71, 78, 75, 72, 73]), np.array([0.2169, 0.5016, 0.5138, 0.5677, 0.5648])
IBS = sb.Tally(dict(enumerate(COUNTS)), dict(enumerate(MEANS)))
RANGES = {"e0": (-1, 1), "emax": (-1, 2), "ed50": (0.01, 6)}
RIVALS = """
sigma = 0.76
[each]
dose = [0, 1, 2, 3, 4]
[derived]
ed90 = "9*ed50"
top = "e0 + 4*b"
[models.emax]
mean = "e0 + emax*dose/(ed50 + dose)"
params = { e0 = [-1, 1], emax = [-1, 2], ed50 = [0.01, 6] }
derived = { top = "e0 + emax*4/(ed50 + 4)" }
[models.line]
mean = "e0 + b*dose"
params = { e0 = [-1, 1], b = [-0.5, 0.5] }
"""


@pytest.fixture(scope="module")
def problem():
    arms, derived = sb.each("e0 + emax*dose/(ed50 + dose)", dose=range(5)), {"ed90": "9*ed50"}
    return sb.Problem(arms, RANGES, 0.76, utility="mean - 0.03*dose", derived=derived)


@pytest.fixture(scope="module")
def idata(problem):
    return sb.posterior(problem, IBS)


def test_ed90_and_the_least_effective_dose_agree_with_quadrature(idata):
    shares = (np.arange(120) + 0.5) / 120
    e0, emax, ed50 = (
        x.ravel() for x in np.meshgrid(*(a + (b - a) * shares for a, b in RANGES.values()))
    )
    misses = (
        n * (y - e0 - emax * d / (ed50 + d)) ** 2
        for d, (n, y) in enumerate(zip(COUNTS, MEANS, strict=True))
    )
    weights = softmax(-sum(misses) / (2 * 0.76**2))
    least = np.where(emax > 0.25, 0.25 * ed50 / (emax - 0.25), np.inf)
    found = sb.target(idata, effect=0.25)
    for dose in (0.5, 1, 2, 4):
        assert float((found <= dose).mean()) == pytest.approx(weights @ (least <= dose), abs=0.04)
        share = float((idata["posterior"]["ed90"] <= 9 * dose).mean())
        assert share == pytest.approx(weights @ (ed50 <= dose), abs=0.04)


def test_each_draw_meets_the_closed_forms(idata):
    e0, emax, ed50 = (idata["posterior"][name].values for name in RANGES)

    def inverse(effect):
        dose = effect * ed50 / (emax - effect)
        return np.where((dose >= 0) & (dose <= 4), dose, np.nan)

    found = sb.predict(idata, dose=[0.5, 9]).sel(dose=9)
    np.testing.assert_allclose(found, e0 + emax * 9 / (ed50 + 9))
    for options, effect in (
        ({"effect": 0.25}, 0.25),
        ({"effect": -0.01}, -0.01),
        ({"mean": 0.45}, 0.45 - e0),
        ({"share": 0.9}, 0.9 * emax * 4 / (ed50 + 4)),
    ):
        np.testing.assert_allclose(sb.target(idata, **options), inverse(effect), atol=1e-9)


def test_saved_draws_and_problems_keep_their_curve(problem, idata, tmp_path):
    idata.to_netcdf(str(tmp_path / "a.nc"))
    saved = {"posterior": xr.load_dataset(tmp_path / "a.nc", group="posterior")}
    assert sb.predict(saved, dose=1.5).equals(sb.predict(idata, dose=1.5))
    copy = pickle.loads(pickle.dumps(problem))
    assert copy == problem and copy.shared == problem.shared


def test_across_rivals(cli, tmp_path):
    (tmp_path / "m.toml").write_text(RIVALS)
    problem = sb.load(tmp_path / "m.toml")
    assert pickle.loads(pickle.dumps(problem)).derived == problem.derived
    idata = sb.posterior(problem, IBS)
    draws, is_line = idata["posterior"], idata["posterior"]["model"].values == 1
    assert 0.02 < is_line.mean() < 0.98 and (draws["ed90"].isnull() == is_line).all()
    np.testing.assert_allclose(draws["top"], draws["mean"].sel(arm="4"))
    curves = (
        draws["e0_line"] + 2.5 * draws["b"],
        draws["e0_emax"] + draws["emax"] / (draws["ed50"] / 2.5 + 1),
    )
    np.testing.assert_allclose(sb.predict(idata, dose=2.5)[..., 0], np.where(is_line, *curves))
    least = (0.25 / draws["b"]).where(draws["b"] > 1 / 16).values[is_line]
    np.testing.assert_allclose(sb.target(idata, 0.25).values[is_line], least)

    rows = "".join(f"{k},{n},{n * y}\n" for k, (n, y) in enumerate(zip(COUNTS, MEANS, strict=True)))
    (tmp_path / "l.csv").write_text(f"arm,count,sum\n{rows}")
    options = "--effect", 0.25, "--predict", "dose=2.5", "--json", "--plot", tmp_path / "a.png"
    found = json.loads(cli("fit", tmp_path / "m.toml", tmp_path / "l.csv", *options))
    assert found["derived"]["ed90"]["p_exists"] == pytest.approx(1 - is_line.mean(), abs=0.01)
    median = found["derived"]["least dose with effect 0.25"]["median"]
    assert median == pytest.approx(float(sb.target(idata, 0.25).median()), abs=0.02)
    assert found["predictions"]["dose=2.5"]["mean"] == pytest.approx(0.53, abs=0.03)


def test_segments_a_placebo_limit_and_robust_draws():
    arms = sb.each("expit(a + dose*log(dose)/weight)", dose=[0, 1, 3])
    segments = {"group": ["light", "heavy"], "weight": [2, 4]}
    problem = sb.Problem(
        arms, {"a": sb.by("group", (-3, 0))}, family="bernoulli", segments=segments
    )
    data = sb.Tally({"0 (heavy)": 900, "3 (heavy)": 900}, {"0 (heavy)": 0.1, "3 (heavy)": 0.6})
    idata = sb.posterior(problem, data, draws=50)
    a = idata["posterior"]["a_heavy"].values[..., None]
    found = sb.predict(idata, dose=[0, 2], segment="heavy")
    np.testing.assert_allclose(found, expit(a + np.array([0, np.log(2) / 2])))
    with pytest.raises(sb.InputError, match="no value at dose = -1"):
        sb.predict(idata, dose=-1, segment="heavy")
    with pytest.raises(sb.InputError, match="has segments"):
        sb.predict(idata, dose=1)
    robust = sb.posterior(problem, data, draws=50, robust=True)
    near = sb.predict(robust, dose=3 - 1e-9, segment="heavy")[..., 0]
    np.testing.assert_allclose(near, robust["posterior"]["mean"].sel(arm="3 (heavy)"), atol=1e-6)
    assert sb.plot.fit(robust, segment="heavy").get_xlabel() == "dose"
    assert sb.plot.fit(robust).get_xlabel() == "arm"


def test_the_picture(idata):
    upper = sb.plot.fit(idata, effect=0.25)
    lower, (x, y) = upper.figure.axes[1], upper.lines[0].get_data()
    assert (lower.get_xlabel(), lower.get_ylabel()) == ("dose", "utility") and len(x) > 50
    np.testing.assert_allclose(y, sb.predict(idata, dose=x).mean(["chain", "draw"]))
    np.testing.assert_allclose(lower.lines[0].get_ydata(), y - 0.03 * x)
    ends = np.array(upper.containers[0].lines[2][0].get_segments())[..., 1]
    np.testing.assert_allclose(ends, MEANS[:, None] + np.outer(1.96 * 0.76 / COUNTS**0.5, [-1, 1]))
    assert upper.child_axes[0].get_xticklabels()[0].get_text() == "n = 71"
    alone = plt.subplots()[1]
    assert sb.plot.fit(idata, alone) is alone and alone.get_xlabel() == "dose"


def test_draws_from_numpyro(problem):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        import arviz as az
    crm, data = sb.load("crm"), sb.Tally({"0.06": 3, "0.12": 6}, {"0.06": 0, "0.12": 0.5})
    crm = crm.changed(derived={"power": crm.symbols[0] * 2})
    model = sb.numpyro_model(crm, data)
    mcmc = infer.MCMC(infer.NUTS(model), num_warmup=50, num_samples=50, progress_bar=False)
    mcmc.run(jax.random.key(0))
    idata = az.from_numpyro(mcmc)
    b = idata["posterior"]["b"].values
    np.testing.assert_allclose(idata["posterior"]["power"], 2 * b)
    bare = sb.plot.fit(idata).lines[0].get_ydata()
    np.testing.assert_allclose(bare, idata["posterior"]["mean"].values.mean((0, 1)), rtol=1e-5)
    labels = [x.get_text() for x in sb.plot.fit(idata, problem=crm, data=data).get_legend().texts]
    assert {"observed, 95% interval", "target 0.3", "limit 0.4"} <= {*labels}
    found = sb.predict(idata, problem=crm, p0=0.25)[..., 0]
    np.testing.assert_allclose(found, 0.25 ** np.exp(b), rtol=1e-4)
    with pytest.raises(sb.InputError, match="pass problem="):
        sb.predict(idata, p0=0.25)
    with pytest.raises(sb.InputError, match="not of this problem"):
        sb.plot.fit(idata, problem=problem)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda x: sb.predict(x, dosis=1), 'Did you mean "dose"|Choose from: dose'),
        (lambda x: sb.predict(x), "Give its values"),
        (lambda x: sb.predict(x, dose=["high"]), "a list of numbers"),
        (lambda x: sb.target(x), "one of effect, share and mean"),
        (lambda x: sb.target(x, share=90), "below 1"),
        (lambda x: sb.target(None, 1), "no draws"),
        (lambda _: sb.Problem(["a"], {"a": (0, 1)}, derived={"mean": "a"}), "name that is taken"),
        (lambda _: sb.Problem(["a"], {"a": (0, 1)}, derived={"x": "b"}), 'quantity "x" uses "b"'),
    ],
)
def test_mistakes(idata, call, cause):
    with pytest.raises(sb.InputError, match=cause):
        call(idata)
