"""The symbandit command."""

import sys
import warnings

import typer

from symbandit.cli import options, serving
from symbandit.cli.analyze import analyze
from symbandit.cli.fit import fit
from symbandit.cli.models import models
from symbandit.cli.next import next_arm
from symbandit.cli.replay import replay
from symbandit.cli.report import report
from symbandit.cli.simulate import simulate
from symbandit.data.files import printable
from symbandit.errors import InputError

app = typer.Typer(
    help="Structured bandits from formulas.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(models)
app.command()(analyze)
app.command()(simulate)
app.command("next")(next_arm)
app.command()(fit)
app.command()(replay)
app.command()(report)
app.command()(serving.start)
app.command()(serving.update)
app.command()(serving.revise)


def main(arguments: list[str] | None = None) -> None:
    """Run a command. A user's mistake is one message and exit status 2."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(f"note: {message}", file=sys.stderr)
        try:
            app(
                options.hidden(sys.argv[1:] if arguments is None else arguments),
                prog_name="symbandit",
            )
        except InputError as error:
            print(printable(error), file=sys.stderr)
            sys.exit(2)
