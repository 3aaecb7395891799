"""Keep a small model of each method, with its scores, for later releases to reproduce.

Run ``python tests/models/record_release.py`` for each release. It replaces no model.
"""

import json
import sys
from pathlib import Path

import numpy as np

import hepmva
from hepmva.methods.registry import METHODS

sys.path.insert(0, str(Path(__file__).parents[1]))
from methods.settings import QUICK

SMALL = {"n_estimators": 3, "random_state": 0, "n_jobs": 1, "time_budget": 5}


def record(folder):
    random = np.random.default_rng(0)
    y, X = np.arange(300) % 2, random.normal(size=(300, 3))
    X += np.outer(y, [1.5, 0.8, 0])
    X[::9, 1] = np.nan
    targets = {"classification": y, "regression": X[:, 0] - X[:, 2] ** 2, "unsupervised": None}
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / "scores.json"
    kept = json.loads(file.read_text()) if file.exists() else {"X": X[:8].tolist(), "scores": {}}
    for name, method in METHODS.items():
        if name not in kept["scores"]:
            task = next(task for task in targets if getattr(method, task))
            estimator = getattr(hepmva, getattr(method, task))(
                **QUICK.get(getattr(method, task), {})
            )
            known = estimator.get_params(deep=False)
            options = {key: value for key, value in SMALL.items() if key in known}
            if known.get("n_estimators") == 1:
                del options["n_estimators"]
            hepmva.save(
                estimator.set_params(**options).fit(X, targets[task]), folder / f"{name}.mva"
            )
            kept["scores"][name] = hepmva.load(folder / f"{name}.mva").predict(X[:8]).tolist()
            file.write_text(json.dumps(kept) + "\n")


if __name__ == "__main__":
    record(Path(__file__).parent / "releases" / hepmva.__version__)
