"""symbandit simulate"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import symbandit as sb
from symbandit.cli import options, output
from symbandit.data.files import replacing
from symbandit.errors import InputError, whole_number

if TYPE_CHECKING:
    from symbandit.run.workers import Executor


def simulate(
    model: options.Model,
    truth: Annotated[
        list[str] | None, Option(help="θ*: 0.5, a=0.5,b=0.02 or prior. Repeat for several.")
    ] = None,
    means: Annotated[
        list[str] | None, Option(help="A scenario: each arm's true mean, as in 0.1,0.25,0.4.")
    ] = None,
    policies: options.Policies = None,
    horizon: Annotated[float, Option(help="Rounds in a run.", metavar="N")] = 10_000,
    runs: Annotated[int, Option(help="Runs of each policy at each truth.")] = 100,
    seed: options.Seed = 0,
    cohort: Annotated[int | None, Option(help="One choice serves so many rounds.")] = None,
    batch: Annotated[int, Option(help="Rewards arrive after every so many rounds.")] = 1,
    drift: Annotated[
        list[str] | None, Option(help="A level for each batch, on the link's scale: 0,0,0.9.")
    ] = None,
    delay: Annotated[int, Option(help="Rewards come so many batches late.")] = 0,
    among: options.Among = None,
    only: options.Segment = None,
    min_share: options.MinShare = None,
    dispersion: options.Dispersion = None,
    delta: Annotated[
        float | None, Option(help="Also report when a verdict at this δ stops.")
    ] = None,
    margin: options.Margin = 0,
    max_loss: Annotated[
        float | None, Option(help='Also report when "You can choose" comes at this loss.')
    ] = None,
    workers: Annotated[int | None, Option(help="Run on so many local Dask workers.")] = None,
    scheduler: Annotated[
        str | None, Option(help="Run on the Dask scheduler at this address.")
    ] = None,
    save: Annotated[Path | None, Option(help="Write all results to this netCDF file.")] = None,
    plot: options.Plot = None,
    json: options.Json = False,
) -> None:
    """Play policies against a true θ and compare their regret."""
    output.check_targets([save, plot], [model])
    problem = sb.load(model)
    truths = [
        text if text == "prior" else options.theta(text, len(problem.symbols))
        for text in truth or ()
    ]
    truths += [sb.Means(options.numbers("--means", [text])) for text in means or ()]
    if not truths:
        raise InputError("A study needs a truth. Give --truth, or each arm's mean with --means.")
    with _executor(workers, scheduler) as executor:
        result = sb.simulate(
            problem,
            truths,
            options.split(policies) or None,
            whole_number("horizon", horizon),
            runs,
            seed,
            cohort=cohort,
            batch=batch,
            drift=options.numbers("--drift", drift) or None,
            delay=delay,
            among=options.arms(among, problem.cells.arms),
            segment=only,
            min_share=options.shares(min_share),
            dispersion=dispersion,
            delta=delta,
            margin=margin,
            max_loss=max_loss,
            executor=executor,
        )
    tables = {"results": sb.summary(result).reset_index()}
    tables |= {"arms": sb.summary(result, "arm").reset_index()} if problem.rules else {}
    if json:
        records = {key: rows.to_dict("records") for key, rows in tables.items()}
        output.as_json({"horizon": int(horizon), "runs": runs} | records)
    else:
        titles = f"Regret after {int(horizon):,} rounds, over {runs:,} runs:", "\nBy arm:"
        for title, rows in zip(titles, tables.values(), strict=False):
            for share in rows.filter(regex="pruned|recommend|share|wrong|early|loss"):
                rows[share] = rows[share].map("{:.1%}".format)
            output.say(title)
            header = [name.replace("_", " ") for name in rows]
            output.table(header, rows.itertuples(index=False), keys=2 + ("arm" in rows))
    if save:
        with replacing(save) as draft:
            result.to_netcdf(draft)
    kind = "regret" if len(truths) <= 6 else "regret_by_truth"
    kind = "operating_characteristics" if problem.rules else kind
    output.picture(plot, lambda p: getattr(p, kind)(result))


@contextmanager
def _executor(workers: int | None, scheduler: str | None) -> Iterator["Executor | None"]:
    if workers is None and scheduler is None:
        yield None
        return
    if workers is not None and scheduler is not None:
        raise InputError("Give either --workers or --scheduler.")
    try:
        from distributed import Client
    except ImportError:
        raise InputError('This needs Dask. Install it: pip install "dask[distributed]".') from None
    try:
        if scheduler is None:
            count = whole_number("--workers", workers, 1, 1024)
            client = Client(n_workers=count, threads_per_worker=1, dashboard_address=None)
        else:
            client = Client(scheduler, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"Dask could not connect: {error}. Check the address or count.") from None
    with client:
        yield client
