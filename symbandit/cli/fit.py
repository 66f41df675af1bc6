"""symbandit fit"""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import symbandit as sb
from symbandit.cli import options, output
from symbandit.data.files import replacing


def fit(
    model: options.Model,
    log: options.Log,
    method: Annotated[str, Option(help="auto, smc or nuts.")] = "auto",
    draws: Annotated[int, Option(help="Draws in each of four chains.")] = 1_000,
    robust: Annotated[
        bool | None,
        Option(help="Let the means miss the formulas. By default, if the model check fails."),
    ] = None,
    seed: options.Seed = 0,
    arm: options.ArmColumn = "arm",
    reward: options.RewardColumn = None,
    count: options.CountColumn = None,
    sum: options.SumColumn = None,
    sd: options.SdColumn = None,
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
    from symbandit.bayes.prior import stand_in_notes  # it imports JAX, which --help does not need
    from symbandit.timing.logs import counted

    output.check_targets([save, plot], [model, log])
    problem = sb.load(model)
    data = sb.read_log(
        log,
        arm=arm,
        reward=reward,
        count=count,
        sum=sum,
        sd=sd,
        time=time,
        segment=segment,
        id=id,
        now=now,
    )
    check = rest = sb.check(problem, data)
    notes = []
    if robust is None and "sigma" in check.faults:
        problem = problem.with_sigma(None)
        rest = sb.check(problem, data)
        notes.append("So these figures take sigma from the data.")
    robust = not rest.ok if robust is None else robust
    idata = sb.posterior(problem, data, seed, draws=draws, method=method, robust=robust)
    posterior, constants, tally = (
        idata["posterior"],
        idata["constant_data"],
        counted(problem, data).rows.tally,
    )
    departures = _departures(idata, rest) if robust else None
    if departures:
        notes += ["These figures let each mean miss its formula.", repr(departures)]
        notes += stand_in_notes(problem)
    params = {
        name: _spread(own)
        for name, own in posterior.data_vars.items()
        if "arm" not in own.dims and own.notnull().any()
    }
    models = {}
    if "p_model" in constants:
        models = {name: {"probability": p} for name, p in constants["p_model"].to_series().items()}
        del params["model"]
    if "p_label" in constants:
        likeliest = constants["p_label"].to_series().nlargest(10)
        params = {label: {"probability": chance} for label, chance in likeliest.items() if chance}
    arms = {
        name: {"count": tally.counts[name], "observed": tally.means.get(name)}
        | _spread(posterior["mean"].sel(arm=name))
        | {"p_best": float(constants["p_best"].sel(arm=name))}
        for name in problem.names
    }
    if json:
        sampler = {
            key: posterior.attrs.get(key) for key in ("method", "r_hat", "ess", "divergences")
        }
        output.as_json(
            {
                "params": params,
                "arms": arms,
                "pending": tally.pending,
                "notes": check.notes,
                "check": vars(check),
                "departures": departures and vars(departures),
                "models": models,
                "sampler": sampler,
            }
        )
    else:
        tables: dict[str, Any] = {"model": models, "parameter": params, "arm": arms}
        for title, rows in (item for item in tables.items() if item[1]):
            output.table(
                [title, *next(iter(rows.values()))],
                [(name, *row.values()) for name, row in rows.items()],
            )
            output.say("")
        output.say(
            *(
                f"Pending, and left out: {n:,} of {name}."
                for name, n in tally.pending.items()
                if not any(note.startswith("Held back") for note in check.notes)
            ),
            check,
            *notes,
        )
    if save:
        with replacing(save) as draft:
            idata.to_netcdf(str(draft))
    output.picture(plot, lambda p: p.fit(idata))


def _departures(idata: Any, check: Any) -> Any:
    from symbandit.evidence.departures import Departures

    draws, spread = idata["posterior"], float(idata["constant_data"]["spread"])
    errors = (draws["mean"] - draws["formula"]).values
    return Departures.of(draws["arm"].values.tolist(), errors, spread, check)


def _spread(draws: Any) -> dict[str, float]:
    low, high = draws.quantile([0.025, 0.975]).values.tolist()
    return {"mean": float(draws.mean()), "sd": float(draws.std()), "2.5%": low, "97.5%": high}
