"""Random forests, AdaBoost and multi-target forests beside their peers."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import ydf
from scipy.io import arff
from sklearn import ensemble, tree
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.preprocessing import StandardScaler

import hepmva
from benchmarks import samples
from benchmarks.harness import public_file, race, root_python, verdict
from hepmva.metrics import roc_auc


def run() -> None:
    for benchmark in (forests, adaboost, several_targets):
        benchmark()


def forests() -> None:
    """All grow their trees to the same limits: depth 16, five events a leaf, √m inputs a split."""
    X_test, y_test = samples.classes(50_000, 28, seed=5)
    for n_events, n_trees, threads in [(10_000, 100, 1), (200_000, 30, 2)]:
        X, y = samples.classes(n_events, 28)
        shared = {"n_estimators": n_trees, "max_depth": 16, "n_jobs": threads}
        ours = hepmva.RandomForestClassifier(**shared, min_samples_leaf=5).fit(X[:500], y[:500])
        theirs = ensemble.RandomForestClassifier(**shared, min_samples_leaf=5)
        light = lightgbm.LGBMClassifier(
            **shared,
            boosting_type="rf",
            num_leaves=min(n_events // 12, 8192),  # As many as the others grow.
            min_child_samples=5,
            subsample=0.632,
            subsample_freq=1,
            feature_fraction_bynode=5 / 28,
            verbose=-1,
        )
        yggdrasil = ydf.RandomForestLearner(
            label="y",
            num_trees=n_trees,
            max_depth=17,  # It counts the root.
            min_examples=5,
            num_candidate_attributes=5,
            winner_take_all=False,
            compute_oob_performances=False,
            discretize_numerical_columns=True,
            num_threads=threads,
        )
        work = {
            "hepmva": partial(ours.fit, X, y),
            "scikit-learn": partial(theirs.fit, X, y),
            "LightGBM": partial(light.fit, X, y),
            "YDF": partial(yggdrasil.train, {"x": X, "y": y}, verbose=0),
        }
        title = f"Random forest of {n_trees} trees on {n_events:,} x 28, AUC"
        targets = {"scikit-learn": 5, "LightGBM": 2, "YDF": 2}
        race(title, work, targets, partial(_auc, X_test, y_test), threads)
        work = {"hepmva": ours.predict_proba, "scikit-learn": theirs.predict_proba}
        race(
            "Score 50,000 with it",
            {k: partial(f, X_test) for k, f in work.items()},
            2,
            None,
            threads,
        )


def adaboost() -> None:
    if not public_file("hzz4l/terascale"):
        return
    X, X_test, y, y_test = samples.terascale()
    options = {"n_estimators": 850, "learning_rate": 0.5}
    ours = hepmva.AdaBoostClassifier(**options, max_depth=3, min_samples_leaf=0.025, n_jobs=1)
    member = tree.DecisionTreeClassifier(max_depth=3, min_samples_leaf=0.025)
    theirs = ensemble.AdaBoostClassifier(member, **options)
    ours.fit(X[:500], y[:500])
    work = {"hepmva": partial(ours.fit, X, y), "scikit-learn": partial(theirs.fit, X, y)}
    title = "AdaBoost, 850 trees of depth 3 on the 50,000 Terascale events, AUC"
    seconds = race(title, work, 30, partial(_auc, X_test, y_test))
    if tmva := _tmva_seconds(X, y):
        print(f"  {'TMVA':<24}{tmva:>9.3f} s")
        verdict(f"{tmva / seconds['hepmva']:.2f}x TMVA", "15x", tmva >= 15 * seconds["hepmva"])
    clean = _auc(X_test, y_test, ours)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], len(X), p=[0.25, 0.75])
    signed = _auc(X_test, y_test, ours.fit(X, y, signs))
    verdict(
        f"AUC {signed:.4f} with 25% negative weights", f"{clean - 0.01:.4f}", signed >= clean - 0.01
    )


def several_targets() -> None:
    for name, n_targets in [("wq", 14), ("edm", 2), ("enb", 2), ("jura", 3)]:
        if path := public_file(f"multi-target/{name}.arff"):
            table = np.array(arff.loadarff(path)[0].tolist(), float)
            X, Y = table[:, :-n_targets], table[:, -n_targets:]
            peer = ensemble.RandomForestRegressor(random_state=0, n_jobs=-1)
            ours = _relative_rmse(hepmva.RandomForestRegressor(), X, Y)
            theirs = _relative_rmse(
                TransformedTargetRegressor(peer, transformer=StandardScaler()), X, Y
            )
            print(f"\n{name}: 10-fold relative RMSE")
            verdict(f"{ours:.3f}", f"1.02 x scikit-learn's {theirs:.3f}", ours <= 1.02 * theirs)
    for n_events in (2000, 50_000):
        rng = np.random.default_rng(0)
        X = rng.normal(size=(n_events, 14))
        Y = np.tanh(X @ rng.normal(0, 0.4, (14, 14))) + rng.normal(0, 0.3, X.shape)
        forest = hepmva.RandomForestRegressor(20, n_jobs=1)
        work = {
            "one joint forest": partial(forest.fit, X, Y),
            "14 single forests": lambda X=X, Y=Y, forest=forest: [forest.fit(X, y) for y in Y.T],
        }
        race(f"14 targets, {n_events:,} x 14", work, 4)


def _auc(X, y, model) -> float:
    is_ydf = isinstance(model, ydf.GenericModel)
    return roc_auc(y, model.predict({"x": X}) if is_ydf else model.predict_proba(X)[:, 1])


def _relative_rmse(model, X, Y) -> float:
    predicted = cross_val_predict(model, X, Y, cv=KFold(10, shuffle=True, random_state=0))
    return np.sqrt(np.square(predicted - Y).mean(axis=0) / Y.var(axis=0)).mean()


_TMVA_SCRIPT = """
import time, numpy as np, ROOT
events = np.load("events.npy")
names = [f"x{column}" for column in range(events.shape[1] - 1)]
loader, factory = ROOT.TMVA.DataLoader("data"), ROOT.TMVA.Factory("race", "Silent:!DrawProgressBar")
for name in names:
    loader.AddVariable(name)
for index, (*values, label) in enumerate(events.tolist()):
    kind = "Signal" if label else "Background"
    for use in ["Training"] + ["Test"] * (index < 200):
        getattr(loader, f"Add{kind}{use}Event")(ROOT.std.vector["double"](values), 1.0)
loader.PrepareTrainingAndTestTree("", "SplitMode=Block")
method = factory.BookMethod(
    loader, "BDT", "BDT", "NTrees=850:MaxDepth=3:BoostType=AdaBoost:MinNodeSize=2.5%"
)
method.Data().GetNEvents()  # Builds the data set, which is not timed.
start = time.perf_counter()
method.TrainMethod()
print(time.perf_counter() - start)
"""


def _tmva_seconds(X, y) -> float | None:
    """Return the time that TMVA takes to train, if ROOT is installed."""
    if not (python := root_python()):
        return None
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder) / "events.npy", np.column_stack([X, y]))
        command = [*python, "-c", _TMVA_SCRIPT]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return float(done.stdout.split()[-1])
