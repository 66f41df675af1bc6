"""The symbandit command."""

import gc
import io
import os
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
from symbandit.progress import working

_INTERRUPTED = 130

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


def main(arguments: list[str]) -> None:
    """Run a command. A user's mistake is one message and exit status 2."""
    with warnings.catch_warnings(), working("Working"):
        warnings.showwarning = lambda message, *_, **__: print(f"note: {message}", file=sys.stderr)
        try:
            app(options.hidden(arguments), prog_name="symbandit")
        except InputError as error:
            print(printable(error), file=sys.stderr)
            sys.exit(2)


def run() -> None:
    """The command as a process of its own."""
    for stream in (sys.stdout, sys.stderr):
        # Windows gives a pipe an encoding that has no θ, and in which names would be lost.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(
                encoding=None if stream.isatty() else "utf-8", errors="backslashreplace"
            )
    gc.set_threshold(100_000)  # imports and tracing make many objects, and little garbage
    try:
        main(sys.argv[1:])
    except SystemExit as end:
        if end.code == _INTERRUPTED:  # an orderly exit would wait for the compiler
            os._exit(_INTERRUPTED)
        gc.freeze()
        raise
