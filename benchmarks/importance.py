"""Which variables matter: exact Paradigm against the clock, and SHAP values against the peers."""

import tempfile
import time
from pathlib import Path

import lightgbm
import numpy as np
import xgboost

import hepmva
from benchmarks import samples
from benchmarks.harness import public_file, race, verdict
from hepmva.diagnostics.paradigm import paradigm_importance
from hepmva.diagnostics.shap import shap_values

THREADS = 2


def run() -> None:
    paradigm()
    shap()


def paradigm() -> None:
    """All 255 subsets of 8 variables, on three folds of 50,000 events."""
    sets = {"toy": samples.classes(50_000, 8)}
    if public_file("hzz4l/terascale"):
        sets["terascale"] = samples.terascale()[::2]
    bdt = hepmva.GradientBoostingClassifier()
    for name, (X, y) in sets.items():
        paradigm_importance(bdt, X[:2000, :2], y[:2000])
        start = time.perf_counter()
        found = paradigm_importance(bdt, X, y, n_jobs=THREADS)
        seconds = time.perf_counter() - start
        print(f"\nexact Paradigm, {name}, {len(X)} x {X.shape[1]}, {THREADS} threads\n{found}")
        verdict(f"{seconds:.1f} s", "60 s", found.exact and seconds < 60)


def shap() -> None:
    """Each library explains its own forest of 100 trees of depth 6, and hepmva the same one."""
    X, y = samples.classes(30_000, 28)
    events = X[:5000]
    light = lightgbm.LGBMClassifier(max_depth=6, num_leaves=64, verbose=-1).fit(X, y).booster_
    extreme = xgboost.XGBClassifier(max_depth=6, n_estimators=100, n_jobs=1).fit(X, y).get_booster()
    with tempfile.TemporaryDirectory() as folder:
        light.save_model(Path(folder, "model.txt"))
        extreme.save_model(Path(folder, "model.json"))
        models = [hepmva.load(Path(folder, name)) for name in ("model.txt", "model.json")]
    peers = {
        "LightGBM": lambda: light.predict(events, pred_contrib=True, num_threads=1)[:, :-1],
        "XGBoost": lambda: extreme.predict(xgboost.DMatrix(events), pred_contribs=True)[:, :-1],
    }
    shap_values(models[0], X[:100])
    for model, (name, peer) in zip(models, peers.items(), strict=True):
        race(
            f"SHAP values of 5,000 events, {name}'s forest; 30,000 background events included",
            {"hepmva": lambda m=model: shap_values(m, events, X, n_jobs=1).values, name: peer},
            target=3,
            quality=lambda values: np.abs(values).mean(),
        )
