"""The `oddhum` application. Commands import their dependencies lazily, so help is fast."""

import atexit
import gc
import logging
from typing import Annotated

import typer

from oddhum.cli.commands.calibrate import calibrate
from oddhum.cli.commands.decompose import decompose
from oddhum.cli.commands.demo import demo
from oddhum.cli.commands.diagnose import diagnose
from oddhum.cli.commands.download import download
from oddhum.cli.commands.evaluate import evaluate
from oddhum.cli.commands.explain import explain
from oddhum.cli.commands.fit import fit
from oddhum.cli.commands.fleet import fleet
from oddhum.cli.commands.info import info
from oddhum.cli.commands.label import label
from oddhum.cli.commands.metrics import metrics
from oddhum.cli.commands.score import score
from oddhum.cli.commands.serve import serve
from oddhum.cli.commands.update import update
from oddhum.cli.commands.watch import watch
from oddhum.cli.console import MessageHandler, prepare_standard_streams
from oddhum.cli.exit_status import CommandGroup
from oddhum.support.version import VERSION

COMMANDS = (
    demo,
    fit,
    score,
    info,
    calibrate,
    update,
    label,
    watch,
    serve,
    explain,
    diagnose,
    decompose,
    evaluate,
    metrics,
    download,
    fleet,
)

app = typer.Typer(
    cls=CommandGroup, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False
)
for _command in COMMANDS:
    app.command()(_command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"oddhum {VERSION}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Learn what a healthy machine sounds like, and say when it no longer does.

    Example: oddhum demo
    """


def main() -> None:
    """Configure the process, and run the command in `sys.argv`."""
    # Garbage collection of the imported modules, at start and exit, takes a fifth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    prepare_standard_streams()
    logging.basicConfig(format="%(message)s", handlers=[MessageHandler()])
    logging.getLogger("oddhum").setLevel(logging.INFO)
    app(prog_name="oddhum")
