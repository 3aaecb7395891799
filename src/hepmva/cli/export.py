"""``hepmva export``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hepmva.errors import HepmvaError


def export(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model file, such as out/bdt.mva.")],
    out: Annotated[Path, Argument(metavar="OUT", help="A file ending in .h, .onnx or .xml.")],
    name: Annotated[
        str | None,
        Option("--name", metavar="NAME", help="The C++ namespace. [default: OUT's stem]"),
    ] = None,
    precision: Annotated[
        str, Option(metavar="TYPE", help="ONNX's input matrix: float64 or float32.")
    ] = "float64",
    hypothesis: Annotated[
        str | None, Option(metavar="VALUE", help="For a parameterised model: fix it in branches.")
    ] = None,
    check: Annotated[bool, Option(help="Compare the export with the model.")] = True,
) -> None:
    """Write a model as a C++ header, as ONNX, or as TMVA weight files.

    \b
      hepmva export out/bdt.mva bdt.h
      hepmva export out/bdt.mva bdt.onnx --precision float32
    """
    from hepmva.deploy import load

    loaded = load(model)
    if out.exists() and out.samefile(model):
        raise HepmvaError(f"{out} is the model itself. Give another name.")
    loaded = loaded if hypothesis is None else loaded.at(hypothesis)
    print(loaded.export(out, check=check, name=name, precision=precision))
