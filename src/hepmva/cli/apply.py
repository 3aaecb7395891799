"""``hepmva apply``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hepmva.cli.starting import quick_imports
from hepmva.cli.stopping import stoppable

Texts = list[str] | None


def _option(metavar: str, meaning: str) -> Any:
    return Option(metavar=metavar, help=meaning, show_default=False)


def apply(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model file, such as out/bdt.mva.")],
    files: Annotated[list[str], Argument(metavar="FILE[:TREE]...", help="Files or patterns.")],
    out: Annotated[
        str,
        _option(
            "FILE",
            "A .root, .parquet or .csv file. With {stem}, {folder} or {tree}: one per input.",
        ),
    ],
    carry: Annotated[Texts, _option("COLUMN", "* Copy this column, or pattern, along.")] = None,
    vary: Annotated[
        Texts,
        _option(
            "NAME[:OLD=NEW,...]",
            "* Also score a variation. A bare NAME takes each column's twin COLUMN_NAME.",
        ),
    ] = None,
    hypothesis: Annotated[
        str | None, _option("VALUE", "For a parameterised model: a number, or a column.")
    ] = None,
    friend: Annotated[
        Texts, _option("FILE[:TREE]", "* Further columns, in one file per input.")
    ] = None,
    tree: Annotated[str | None, _option("NAME", "The tree of the files that name none.")] = None,
    prefix: Annotated[str, _option("TEXT", "Put this before 'score' and 'passed'.")] = "",
    out_tree: Annotated[str, Option(metavar="NAME", help="The output's TTree.")] = "scores",
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace a table that is no earlier output.")
    ] = False,
    threads: Annotated[int | None, _option("N", "[default: all CPUs]")] = None,
    scheduler: Annotated[str | None, _option("ADDRESS", "Work on this Dask cluster.")] = None,
) -> None:
    """Score files with a model, one output row per input row.

    \b
      hepmva apply out/bdt.mva data.root --out scores.root
      hepmva apply out/bdt.mva 'mc/*.root' --out 'scores/{stem}.root' --vary jesUp

    Flags marked * can be repeated.
    """
    with quick_imports():
        from hepmva.progress import shown
        from hepmva.study.apply import apply as apply_model

    with stoppable(), shown():
        applied = apply_model(
            model,
            files,
            out,
            tree=tree,
            friends=friend or (),
            carry=carry or (),
            variations=vary or (),
            hypothesis=hypothesis,
            prefix=prefix,
            out_tree=out_tree,
            overwrite=overwrite,
            n_jobs=threads,
            client=scheduler,
        )
    print(applied)
