"""``hepmva demo``: a shipped study, end to end."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hepmva.cli.train import train_and_print


def demo(
    name: Annotated[str, Argument(metavar="[NAME]", help="See --list.")] = "hzz4l",
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The folder to write.  [default: out/NAME]")
    ] = None,
    threads: Annotated[int | None, Option(metavar="N", help="[default: all CPUs]")] = None,
    list_demos: Annotated[bool, Option("--list", help="Describe the demos.")] = False,
) -> None:
    """Run a shipped study, from its events to its report."""
    from hepmva.demos import DEMOS, demo_study

    if list_demos:
        for demo_name, description in DEMOS.items():
            print(f"{demo_name:<14}{description}")
        return
    folder = out or Path("out", name)
    train_and_print(demo_study(name, folder).replace(threads=threads), folder)
