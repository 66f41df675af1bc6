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
    seed: options.Seed = 0,
    arm: options.ArmColumn = "arm",
    reward: options.RewardColumn = None,
    count: options.CountColumn = None,
    sum: options.SumColumn = None,
    sd: options.SdColumn = None,
    save: Annotated[
        Path | None, Option(help="Write the draws to this netCDF file, for ArviZ.")
    ] = None,
    plot: options.Plot = None,
    json: options.Json = False,
) -> None:
    """Draw θ from its posterior, and check the formulas against the log."""
    output.check_targets([save, plot], [model, log])
    problem = sb.load(model)
    data = sb.read_log(log, arm=arm, reward=reward, count=count, sum=sum, sd=sd)
    idata = sb.posterior(problem, data, seed, draws=draws, method=method)
    posterior, constants, tally = (
        idata["posterior"],
        idata["constant_data"],
        problem.records(data).tally,
    )
    params = {name: _spread(posterior[name]) for name in posterior.data_vars if name != "mean"}
    if "p_label" in constants:
        likeliest = constants["p_label"].to_series().nlargest(10)
        params = {label: {"probability": chance} for label, chance in likeliest.items() if chance}
    arms = {
        name: {"count": tally.counts[name], "observed": tally.means.get(name)}
        | _spread(posterior["mean"].sel(arm=name))
        | {"p_best": float(constants["p_best"].sel(arm=name))}
        for name in problem.names
    }
    check = sb.check(problem, data)
    if json:
        sampler = {
            key: posterior.attrs.get(key) for key in ("method", "r_hat", "ess", "divergences")
        }
        output.as_json(
            {
                "params": params,
                "arms": arms,
                "pending": tally.pending,
                "check": vars(check),
                "sampler": sampler,
            }
        )
    else:
        tables: dict[str, Any] = {"parameter": params, "arm": arms}
        for title, rows in tables.items():
            output.table(
                [title, *next(iter(rows.values()))],
                [(name, *row.values()) for name, row in rows.items()],
            )
            output.say("")
        output.say(
            *(f"Pending, and left out: {n:,} of {name}." for name, n in tally.pending.items()),
            check,
        )
    if save:
        with replacing(save) as draft:
            idata.to_netcdf(str(draft))
    output.picture(plot, lambda p: p.fit(idata))


def _spread(draws: Any) -> dict[str, float]:
    low, high = draws.quantile([0.025, 0.975]).values.tolist()
    return {"mean": float(draws.mean()), "sd": float(draws.std()), "2.5%": low, "97.5%": high}
