"""What the docs' examples take for granted: small generated events, and files made of them."""

import gzip
from pathlib import Path

import awkward as ak
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import hepmva
from hepmva.data import write_table

VARIABLES = ["massjj", "detajj", "HT", "mZ1", "mZ2"]
STUDY = f"""
table = "mc/zz_1.root"
target = "label"
variables = {[*VARIABLES[:-1], "Jet_pt[0]"]}
folds = 2
methods.bdt.n_estimators = 5
"""
TMVA_FILE = Path(__file__).parent / "interop" / "tmva" / "job_bdt_NP.weights.xml.gz"
N = 600


def shared_names():
    random = np.random.default_rng(0)
    y = np.arange(N) % 2
    X = pd.DataFrame(random.normal(size=(N, 5)) + np.outer(y, [2, 1, 0.5, 1, 0]), columns=VARIABLES)
    w, event = random.uniform(0.5, 1.5, N), np.arange(N)
    mass, other_mass, pt = random.uniform(100, 150, (3, N))
    table = X.assign(label=y, weight=w, event=event, pt=pt, eta=random.normal(size=N))
    jet_pt = ak.unflatten(random.exponential(30, 2 * N), 2)
    events = {name: table[name].to_numpy() for name in table} | {
        "Jet_pt": jet_pt,
        "Jet_pt_jesUp": 1.02 * jet_pt,
    }
    return {
        "hepmva": hepmva,
        "np": np,
        "ax": Figure().add_subplot(),
        "X": X,
        "y": y,
        "w": w,
        "event": event,
        "table": table,
        "events": events,
        "X_new": X[:200],
        "X_test": X[:200],
        "y_test": y[:200],
        "w_test": w[:200],
        "variables": VARIABLES,
        "train": table[200:],
        "test": table[:200],
        "mass": mass,
        "m_ab": mass,
        "m_ac": other_mass,
        "table_with_mass": X.assign(mass=mass),
        **dict.fromkeys(["score", "score_a", "probability"], 1 / (1 + np.exp(2 - 2 * X.massjj))),
        "score_b": X.detajj,
        "targets": X[["HT", "mZ1"]] ** 2,
        "energy": pt,
    }


def study_files(names):
    Path("mc").mkdir()
    write_table("mc/zz_1.root", names["events"], tree="Events")
    Path("study.toml").write_text(STUDY)


def trained_model(names):
    study_files(names)
    model = hepmva.Study.load("study.toml").run().models["bdt"]
    Path("out").mkdir()
    hepmva.save(model, "out/bdt.mva")
    names |= {"X": names["X"].to_numpy(), "estimator": model}


def tmva_model(names):
    path = Path("TMVAClassification_BDT.weights.xml")
    path.write_bytes(gzip.decompress(TMVA_FILE.read_bytes()))
    model = hepmva.load(path)
    names["events"] = dict.fromkeys(model.columns, names["w"])
    names["X"] = np.tile(names["w"][:, None], len(model.variables))


def two_samples(names):
    table = names["table"].assign(nPV=names["event"] % 30)
    names |= {"simulation": table, "data": table.assign(pt=table.pt + 3), "sweights": names["w"]}


def particles(names):
    random = np.random.default_rng(0)
    pt, (eta, phi) = random.exponential(20, (4, 30)), random.normal(0, 0.3, (2, 4, 30))
    columns = {"pt": pt, "eta": eta, "phi": phi, "mass": 0 * pt}
    names["particles"] = ak.zip({name: one.tolist() for name, one in columns.items()})
