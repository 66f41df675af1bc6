"""symbandit fit"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import symbandit as sb
from symbandit.cli import options, output
from symbandit.data.files import replacing
from symbandit.errors import InputError


def fit(
    model: options.ModelOrUrl,
    log: options.Log = None,
    method: Annotated[str, Option(help="auto, smc or nuts.")] = "auto",
    draws: Annotated[int, Option(help="Draws in each of four chains.")] = 1_000,
    robust: Annotated[
        bool | None,
        Option(help="Let the means miss the formulas. By default, if the model check fails."),
    ] = None,
    predict: Annotated[
        list[str] | None, Option(help="Also the mean at these settings: dose=0.5,1.5.")
    ] = None,
    effect: Annotated[
        float | None,
        Option(help="Also the least setting whose mean is this above the first arm's."),
    ] = None,
    share: Annotated[
        float | None, Option(help="Also the least setting with this share of the largest effect.")
    ] = None,
    mean: Annotated[float | None, Option(help="Also the least setting with this mean.")] = None,
    baseline: options.Baseline = None,
    only: options.Segment = None,
    seed: options.Seed = 0,
    arm: options.ArmColumn = "arm",
    reward: options.RewardColumn = None,
    count: options.CountColumn = None,
    sum: options.SumColumn = None,
    mean_column: options.MeanColumn = None,
    sd: options.SdColumn = None,
    se: options.SeColumn = None,
    cumulative: options.Cumulative = None,
    time: options.TimeColumn = None,
    segment: options.SegmentColumn = None,
    id: options.IdColumn = None,
    now: options.Now = None,
    save: Annotated[
        Path | None, Option(help="Write the draws to this netCDF file, for ArviZ.")
    ] = None,
    plot: options.Plot = None,
    json: options.Json = False,
) -> None:
    """Draw θ from its posterior, and check the formulas against the log."""
    given = dict(locals())
    from symbandit.decision.comparison import Comparison
    from symbandit.inference.fitted import utility_in  # it imports JAX, which --help does not need
    from symbandit.inference.logs import counted
    from symbandit.inference.prior import stand_in_notes
    from symbandit.reporting.report import told

    output.check_targets([save, plot], [model, log])
    problem, data = options.problem_and_data(given)
    settings = _settings(predict)
    stated = problem
    rows, adjusted_rows, on_rows = counted(problem, data)
    tally, adjusted = rows.tally, adjusted_rows.tally
    check = rest = replace(sb.check(problem, adjusted), notes=on_rows)
    notes: list[str] = []
    if robust is None and "sigma" in check.faults:
        problem = problem.with_sigma(None)
        rest = sb.check(problem, adjusted)
        notes.append("So these figures take sigma from the data.")
    robust = not rest.ok if robust is None else robust
    # Only a saved file needs the likelihood of each row.
    idata = sb.posterior(
        problem, data if save else adjusted, seed, draws=draws, method=method, robust=robust
    )
    posterior, constants = idata["posterior"], idata["constant_data"]
    departures = _departures(idata, rest) if robust else None
    if departures:
        notes += ["These figures let each mean miss its formula.", repr(departures)]
        notes += stand_in_notes(problem)
    params = {
        name: _spread(variable)
        for name, variable in posterior.data_vars.items()
        if "arm" not in variable.dims and variable.notnull().any() and name not in problem.derived
    }
    derived = {name: _quantiles(posterior[name]) for name in problem.derived}
    levels: dict[str, Any] = {"effect": effect, "share": share, "mean": mean}
    for key, level in levels.items():
        if level is not None:
            least = sb.target(idata, segment=only, **{key: level})
            derived[f"least {least.name} with {key} {level:g}"] = _quantiles(least)
    predictions = _predictions(idata, settings, only) if settings else {}
    models = {}
    if "p_model" in constants:
        models = {name: {"probability": p} for name, p in constants["p_model"].to_series().items()}
        del params["model"]
    if "p_label" in constants:
        likeliest = constants["p_label"].to_series().nlargest(10)
        params = {label: {"probability": chance} for label, chance in likeliest.items() if chance}
    segments = [only] if only is not None else problem.cells.segments or [None]
    available = [problem.cells.available(None, segment) for segment in segments]
    if given["robust"] is False:
        payoffs = posterior[utility_in(posterior)].values.reshape(-1, len(problem.names))
        comparisons = [Comparison.of(problem, payoffs, tally, x, baseline) for x in available]
    else:
        told(agent := sb.Agent(stated), data)
        evidence = agent.status(segment=segments[0]).evidence
        comparisons = [evidence.comparison(arms, baseline) for arms in available]
    arms = {
        name: {"count": tally.counts[name], "observed": tally.means.get(name)}
        | _spread(posterior["mean"].sel(arm=name))
        for name in problem.names
    }
    for name in problem.names if "limit" in constants else ():
        above = posterior["mean"].sel(arm=name) > constants["limit"]
        arms[name]["p_above_limit"] = float(above.mean())
    if json:
        for name, row in (
            pair for comparison in comparisons for pair in comparison.table.iterrows()
        ):
            arms[str(name)] = row.fillna({"p_best": 0}).to_dict() | arms[str(name)]
        sampler = {
            key: posterior.attrs.get(key) for key in ("method", "r_hat", "ess", "divergences")
        }
        output.as_json(
            {
                "params": params,
                "derived": derived,
                "arms": arms,
                "predictions": predictions,
                "pending": tally.pending,
                "notes": check.notes,
                "check": vars(check),
                "departures": departures and vars(departures),
                "models": models,
                "sampler": sampler,
            }
        )
    else:
        tables: dict[str, Any] = {"model": models, "parameter": params, "derived": derived}
        for name in arms if tally.pending else ():
            arms[name] = {"count": None, "pending": tally.pending.get(name)} | arms[name]
        tables |= {"arm": arms, "prediction": predictions}
        for title, table in (item for item in tables.items() if item[1]):
            output.table(
                [title, *next(iter(table.values()))],
                [(name, *row.values()) for name, row in table.items()],
            )
            output.say("")
        for comparison in comparisons:
            output.cells(comparison.cells(), without=("count", "observed"))
            output.say(comparison.legend(), "")
        if (effect or 0) < 0 and problem.is_plain:
            output.say('Best means highest. If lower is better, state utility = "-mean".')
        if given["robust"] is False:
            output.say("These figures trust the formulas; --robust and report do not.")
        elif not robust:
            output.say("The parameters and means trust the formulas, and the comparison does not.")
        output.say(check, *notes)
    if save:
        with replacing(save) as draft:
            idata.to_netcdf(str(draft))
    output.picture(plot, lambda p: p.fit(idata, effect=effect, segment=only))


def _settings(given: list[str] | None) -> dict[str, list[float]]:
    by_name: dict[str, list[float]] = {}
    for name, has_name, values in (text.partition("=") for text in given or ()):
        if not has_name:
            raise InputError("--predict takes a setting and its values: dose=0.5,1.5.")
        by_name.setdefault(name.strip(), []).extend(options.numbers("--predict", [values]))
    return by_name


def _predictions(idata: Any, settings: dict[str, Any], segment: str | None) -> dict[str, Any]:
    draws = sb.predict(idata, segment=segment, **settings)
    points = (draws[..., i] for i in range(draws.shape[-1]))
    return {", ".join(f"{k}={float(x[k]):g}" for k in settings): _spread(x) for x in points}


def _quantiles(draws: Any) -> dict[str, float | None]:
    """The median and 95% interval of a quantity that may have a long tail, or at times no value."""
    values = draws.to_series().dropna()
    levels = {"median": 0.5, "2.5%": 0.025, "97.5%": 0.975}
    quantiles = {
        key: values.quantile(x, "nearest") if len(values) else None for key, x in levels.items()
    }
    return quantiles | {"p_exists": len(values) / draws.size}


def _departures(idata: Any, check: Any) -> Any:
    from symbandit.decision.departures import Departures

    draws, spread = idata["posterior"], float(idata["constant_data"]["spread"])
    errors = (draws["mean"] - draws["formula"]).values
    return Departures.of(draws["arm"].values.tolist(), errors, spread, check)


def _spread(draws: Any) -> dict[str, float]:
    low, high = draws.quantile([0.025, 0.975]).values.tolist()
    return {"mean": float(draws.mean()), "sd": float(draws.std()), "2.5%": low, "97.5%": high}
