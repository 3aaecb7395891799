"""Boosted W → qq against QCD jets. The sample comes from scripts/make_jets_sample.py.

The taggers differ in their inputs, so this is four studies with the same folds, judged together.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import uproot

from hepmva import jets
from hepmva.data.source import Arrays
from hepmva.demos.jet_pictures import image_sections
from hepmva.jets.tables import as_branches, branch_types
from hepmva.study.folder import owned
from hepmva.study.judging import Answer, judge
from hepmva.study.result import Result
from hepmva.study.schema import Study
from hepmva.workflow import write_results

SAMPLE = Path(__file__).with_suffix(".root")
MASS_WINDOW = (65.0, 95.0)
PT_WINDOW = (250.0, 300.0)
_N_PT_BINS = 10
_SHAPES = "tau21 tau32 tau1 tau2 C2 D2 N2 split12 split23 z_g delta_R_g pull pull_angle"

# What the other studies have in place of the image.
OTHER_STUDIES: dict[str, dict[str, Any]] = {
    "particles": {
        "particles": ["log(Particle_pt)", "Particle_dy", "Particle_dphi"],
        "variables": ["trimmed_mass", "tau21"],
        "max_particles": 48,
        "methods": ["deepsets", "rnn"],
    },
    "mass_tau21": {
        "variables": ["trimmed_mass", "tau21"],
        "methods": {"mass_tau21": {"method": "bdt"}},
    },
    "substructure": {
        "variables": ["trimmed_mass", "softdrop_mass", "mass", "n_constituents", *_SHAPES.split()],
        "references": {"tau21": "-tau21"},
        "methods": ["bdt"],
    },
}


def write_input(path: Path, sample: Path = SAMPLE) -> None:
    """Write the jets of a file that the script made."""
    classes = {}
    with uproot.open(sample) as file:
        for name in "W", "QCD":
            branches = file[name].arrays()
            coordinates = {c: branches[f"Particle_{c}"] for c in ("pt", "eta", "phi", "mass")}
            columns = jets.describe(ak.zip(coordinates), R=1.0, groom="trim")
            classes[name] = {"event": branches["event"].to_numpy()} | columns
    write_classes(path, classes)


def write_classes(path: Path, classes: Mapping[str, Arrays]) -> None:
    """Write a tree per table of jets: those in the mass window, weighted to a flat pT spectrum."""
    with uproot.recreate(path) as file:
        for name, columns in classes.items():
            mass = columns["trimmed_mass"]
            chosen = (mass > MASS_WINDOW[0]) & (mass < MASS_WINDOW[1])
            rows = {column: values[chosen] for column, values in columns.items()}
            bins = np.digitize(rows["pt"], np.linspace(*PT_WINDOW, _N_PT_BINS + 1)[1:-1])
            rows["weight"] = len(bins) / _N_PT_BINS / np.bincount(bins)[bins]
            branches = as_branches(rows)
            file.mktree(name, branch_types(branches)).extend(branches)


def study(path: Path) -> Study:
    return Study(
        title="Boosted W against QCD jets, 65 < m < 95 GeV",
        samples=[
            {"name": "W", "class": "W", "files": path, "tree": "W"},
            {"name": "QCD", "class": "QCD", "files": path, "tree": "QCD"},
        ],
        signal_class="W",
        weight="weight",
        event="event",
        images=["image"],
        spectators=["pt"],
        methods={"cnn": {}, "fisher_jet": {"method": "fisher", "shrinkage": 0.5}},
    )


def compare(image_study: Study) -> tuple[Result, dict[str, str]]:
    """Return all four studies as one result, and the text of each one's study file."""
    results = {"image": image_study.run()}
    for name, inputs in OTHER_STUDIES.items():
        results[name] = image_study.replace(images=[], **inputs).run()
    methods = [
        replace(method, variables=result.outcome.variables)
        for result in results.values()
        for method in result.outcome.methods
    ]
    last = results["substructure"]
    outcome = replace(last.outcome, methods=methods, settings="")
    joined = replace(
        last,
        results=judge(
            outcome, [Answer(sections=image_sections(outcome, results["image"].outcome))]
        ),
        outcome=outcome,
        failures={n: why for result in results.values() for n, why in result.failures.items()},
        models={n: model for result in results.values() for n, model in result.models.items()},
        scores={n: column for result in results.values() for n, column in result.scores.items()},
    )
    return joined, {name: result.outcome.settings for name, result in results.items()}


def train(image_study: Study, folder: Path) -> Result:
    """Write what `hepmva.train` does, but with a file in ``studies`` for each of the four."""
    with owned(folder):
        result, settings = compare(image_study)
        study_files = {f"studies/{name}.toml": text for name, text in settings.items()}
        return write_results(result, folder, study_files)
