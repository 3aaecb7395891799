"""``hepmva demo``: a shipped study, end to end."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hepmva.cli.stopping import stoppable


def demo(
    name: Annotated[str, Argument(metavar="[NAME]", help="See --list.")] = "hzz4l",
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The folder to write.  [default: out/NAME]")
    ] = None,
    threads: Annotated[int | None, Option(metavar="N", help="[default: all CPUs]")] = None,
    list_demos: Annotated[bool, Option("--list", help="Describe the demos.")] = False,
) -> None:
    """Run a shipped study, from its events to its report."""
    from hepmva.demos import DEMOS, run_demo
    from hepmva.progress import shown

    if list_demos:
        for demo_name, description in DEMOS.items():
            print(f"{demo_name:<14}{description}")
        return
    with stoppable(), shown():
        result = run_demo(name, out or Path("out", name), threads)
    print(result)
