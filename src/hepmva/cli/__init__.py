"""The ``hepmva`` command. Each command imports what it needs when run, so help appears at once."""

import io
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from hepmva import __version__
from hepmva.cli.apply import apply
from hepmva.cli.demo import demo
from hepmva.cli.export import export
from hepmva.cli.inspect import inspect, printable
from hepmva.cli.jets import jets
from hepmva.cli.train import INIT_HELP, TRAIN_HELP, train_or_init
from hepmva.compute.allowance import limit_libraries
from hepmva.errors import HepmvaError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command()(demo)
app.command()(inspect)
app.command("init", help=INIT_HELP, no_args_is_help=True)(train_or_init)
app.command("train", help=TRAIN_HELP, no_args_is_help=True)(train_or_init)
app.command()(apply)
app.command()(export)
app.command()(jets)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"hepmva {__version__}")
        raise typer.Exit


@app.callback()
def _hepmva(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    """Multivariate analysis for particle physics: from ROOT files to a judged, deployable model.

    Start with 'hepmva demo'.
    """


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. A fault that the user can cure is one message and exit status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A batch job's locale may have no ±.
        sys.stdout.reconfigure(errors="replace")
    limit_libraries()
    try:
        app(arguments, prog_name="hepmva")
    except HepmvaError as error:
        _fail(str(error))
    except OSError as error:
        if error.filename is None:
            raise
        _fail(f"Cannot use {error.filename}: {error.strerror}.")
    except RuntimeError as error:
        if "home directory" not in str(error):  # pathlib has no class of its own for this.
            raise
        _fail("A path starts with ~ and an unknown user. Write ~/ for your own home.")


def _fail(message: str) -> None:
    print("Error:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    sys.exit(1)
