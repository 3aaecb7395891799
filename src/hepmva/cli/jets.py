"""``hepmva jets``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hepmva.cli.stopping import stoppable


def _option(metavar: str, meaning: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=meaning)


def jets(
    files: Annotated[
        list[str],
        Argument(metavar="FILE[:TREE]...", help="ROOT, Parquet, HepMC or LHE files, or patterns."),
    ],
    out: Annotated[Path, _option("FILE", "A .root, .parquet or .csv file.")],
    particles: Annotated[
        list[str] | None,
        _option("NAME", "The collection to cluster. Repeat it to cluster several together."),
    ] = None,
    algorithm: Annotated[
        str, _option("NAME", "antikt, cambridge, kt, genkt, durham or ee_genkt.")
    ] = "antikt",
    radius: Annotated[float, _option("R", "The jet radius.", "--radius", "-R")] = 0.4,
    power: Annotated[float | None, _option("P", "The exponent of genkt and ee_genkt.")] = None,
    recombination: Annotated[str, _option("NAME", "E, or wta for winner takes all.")] = "E",
    exclusive: Annotated[
        int | None, _option("N", "Cluster each event into N jets, whatever their pT.")
    ] = None,
    min_pt: Annotated[float, _option("PT", "Leave out softer jets.")] = 20.0,
    max_eta: Annotated[float | None, _option("ETA", "Leave out jets of larger |eta|.")] = None,
    leading: Annotated[int | None, _option("N", "Keep each event's N hardest jets.")] = None,
    groom: Annotated[
        str, _option("NAME", "none, trim or softdrop: applied before shapes, lists and images.")
    ] = "none",
    pixels: Annotated[int, _option("N", "The image's height and width; 0 for none.")] = 25,
    carry: Annotated[
        list[str] | None, _option("COLUMN", "Copy this column, or pattern, along. Repeatable.")
    ] = None,
    invisible: Annotated[
        bool, Option("--invisible", help="Also cluster a generator's neutrinos.")
    ] = False,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace a file that is no earlier output.")
    ] = False,
    threads: Annotated[int | None, _option("N", "[default: all CPUs]")] = None,
    scheduler: Annotated[str | None, _option("ADDRESS", "Work on this Dask cluster.")] = None,
) -> None:
    """Cluster particles into a table of jets, with substructure, constituents and images.

    \b
      hepmva jets w.hepmc3.gz --out w.root -R 1.0 --min-pt 250 --groom trim
      hepmva train --signal w.root --background qcd.root --weight weight
    """
    from hepmva.jets.tables import JetSettings, write_jets
    from hepmva.progress import shown

    settings = JetSettings(
        algorithm=algorithm,
        R=radius,
        p=power,
        recombination=recombination,
        n_jets=exclusive,
        min_pt=min_pt,
        max_eta=max_eta,
        leading=leading,
        groom=groom,
        n_pixels=pixels,
    )
    with stoppable(), shown():
        written = write_jets(
            files,
            out,
            settings,
            particles=particles or (),
            carry=carry or (),
            keep_invisible=invisible,
            overwrite=overwrite,
            n_jobs=threads,
            client=scheduler,
        )
    print(written)
