"""H → ZZ → 4l against qq → ZZ → 4l. The sample comes from scripts/make_hzz4l_sample.py."""

import shutil
from pathlib import Path

import uproot

from hepmva.study.schema import Study

LUMINOSITY = 140.0  # fb⁻¹


def write_input(path: Path) -> None:
    shutil.copyfile(Path(__file__).with_suffix(".root"), path)


def study(path: Path) -> Study:
    return Study(
        title=f"H → ZZ → 4l against ZZ, {LUMINOSITY:g}/fb at 13 TeV",
        samples=[
            _sample(path, "Signal", name="H → ZZ → 4l"),
            _sample(path, "Background", name="qq → ZZ → 4l"),
        ],
        cut="m4l > 115 && m4l < 135 && Z2_mass > 12",
        weight="genWeight * recoWeight",
        event="event",
        variables=[
            "Z1_mass",
            "Z2_mass",
            "cosThetaStar",
            "cosTheta1",
            "cosTheta2",
            "planeAngle",
            "pt4l",
            "softest_pt := Min$(Lepton_pt)",
            "max_abs_eta := Max$(abs(Lepton_eta))",
            "jet_pt := Jet_pt[0]",  # Missing in events without a jet.
        ],
        spectators=["m4l"],
        methods={"bdt": {"max_depth": 3}, "fisher": {}},
    )


def _sample(path: Path, tree: str, name: str) -> dict[str, object]:
    with uproot.open({path: f"{tree}Runs"}) as runs:
        [cross_section] = runs["crossSection"].array(library="np")
    scale = {
        "cross_section": float(f"{cross_section:.4g}"),
        "luminosity": LUMINOSITY,
        "sum_of_weights": f"{tree}Runs/genEventSumw",
    }
    return {"name": name, "class": tree.lower(), "files": path, "tree": tree, "scale": scale}
