"""`auto` against the boosting libraries' defaults, and all methods on the UCI sets.

Everything runs on one thread, and on the first published split of each set.
"""

import time
from functools import cache, partial

import catboost
import lightgbm
import numpy as np
import xgboost
from threadpoolctl import threadpool_limits

import hepmva
from benchmarks import samples
from benchmarks.harness import public_file, verdict
from hepmva.methods.registry import METHODS, estimator_class
from hepmva.metrics import log_loss

BUDGET = 60
PEERS = {
    "CatBoost": partial(
        catboost.CatBoostClassifier, thread_count=1, verbose=False, allow_writing_files=False
    ),
    "LightGBM": partial(lightgbm.LGBMClassifier, n_jobs=1, verbose=-1),
    "XGBoost": partial(xgboost.XGBClassifier, n_jobs=1),
}
NOT_UCI = ("terascale", "cmsdas 8 TeV", "cmsdas vbf", "rgs", "cms-open", "magic", "higgsml")
NOT_FOR_TABLES = ("cnn", "rnn", "deepsets")
CLASSICAL = ("fisher", "qda", "linear", "likelihood", "kde", "knn", "tree")


def run() -> None:
    against_peers()
    uci_table()
    budgets()


def against_peers() -> None:
    print(f"\nauto with {BUDGET} s against default peers, 1 thread, first split: test log loss")
    if not public_file("uci"):
        return
    ratios, longest = [], 0.0
    for name, (X, X_test, y, y_test) in _sets().items():
        probabilities, seconds = _auto(name)
        ours = log_loss(y_test, probabilities)
        with threadpool_limits(1):
            theirs = {
                peer: log_loss(y_test, model().fit(X, y).predict_proba(X_test))
                for peer, model in PEERS.items()
            }
        ratios.append(ours / min(theirs.values()))
        longest = max(longest, seconds)
        cells = (f"{peer} {loss:.4f}" for peer, loss in theirs.items())
        accuracy = _accuracy("auto", name)
        line = f"  {name:<30}auto {ours:.4f} ({accuracy:.2%} right, {seconds:.0f} s)"
        print(line, *cells, f"ratio {ratios[-1]:.3f}", sep="  ", flush=True)
    ratio = np.exp(np.log(ratios).mean())
    verdict(f"{ratio:.3f} of the best peer's, as a geometric mean", "0.97", ratio <= 0.97)
    verdict(f"the longest fit took {longest:.1f} s", f"{BUDGET} s", longest <= BUDGET)


def uci_table() -> None:
    """Each method's accuracy as a share of the best on that set, as Fernández-Delgado et al. do."""
    print("\nAll methods with their defaults on the UCI sets, 1 thread, first split: accuracy")
    if not public_file("uci"):
        return
    names = [name for name in _sets() if name not in NOT_UCI]
    print(f"  {'':<12}", *(f"{name[-7:]:>7}" for name in names))
    table = {}
    for method, entry in METHODS.items():
        if entry.classification and method not in NOT_FOR_TABLES:
            start = time.perf_counter()
            table[method] = np.array([_accuracy(method, name) for name in names])
            cells = (f"{accuracy:7.3f}" for accuracy in table[method])
            print(f"  {method:<12}", *cells, f"{time.perf_counter() - start:5.0f} s", flush=True)
    best = np.nanmax(list(table.values()), axis=0)
    shares = {method: np.nanmean(accuracies / best) for method, accuracies in table.items()}
    complete = [method for method in table if not np.isnan(table[method]).any()]
    print("  Mean share of the best accuracy:")
    for method in sorted(shares, key=lambda one: (one not in complete, -shares[one])):
        print(
            f"  {method:<12}{shares[method]:7.1%}{' (two classes only)' * (method not in complete)}"
        )
    rival = max(CLASSICAL, key=shares.get)
    lead = f"forest {shares['forest']:.1%}, {rival} {shares[rival]:.1%}"
    verdict(lead, "ahead of the classical methods", shares["forest"] > shares[rival])
    top = max(complete, key=shares.get)
    verdict(f"{top} tops the table", "auto", top == "auto")


def budgets() -> None:
    print("\nSeconds that auto takes, 1 thread")
    _warm_up()
    for n_events, width, budget in ((500, 8, 2), (30_000, 200, 10), (2_000_000, 28, 20)):
        X, y = samples.classes(n_events, width)
        start = time.perf_counter()
        hepmva.AutoClassifier(budget, n_jobs=1).fit(X, y)
        seconds = time.perf_counter() - start
        verdict(f"{n_events:,} x {width}: {seconds:.1f} s", f"{budget} s", seconds <= budget)


@cache
def _sets() -> dict[str, tuple[np.ndarray, ...]]:
    sets = {}
    for name, ((X, X_test, y, y_test), *_) in samples.real_classification_sets():
        sets[name] = (X, X_test, *(np.searchsorted(np.unique(y), one) for one in (y, y_test)))
    return sets


@cache
def _warm_up() -> None:
    """Compile the kernels, which no budget counts."""
    for n_classes in (2, 3):
        families = ["linear", "bdt", "svm", "gp", "forest"]
        model = hepmva.AutoClassifier(None, methods=families, inner_folds=2, n_jobs=1)
        model.fit(*samples.classes(200, 8, n_classes))


@cache
def _auto(name: str) -> tuple[np.ndarray, float]:
    _warm_up()
    X, X_test, y, _ = _sets()[name]
    start, cpu_start = time.perf_counter(), time.process_time()
    model = hepmva.AutoClassifier(BUDGET, n_jobs=1).fit(X, y)
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    print(f"  ({name}: {cpu_seconds:.0f} CPU s. {model.notes_[0]})")
    return model.predict_proba(X_test), seconds


def _accuracy(method: str, name: str) -> float:
    X, X_test, y, y_test = _sets()[name]
    if method == "auto":
        return np.mean(_auto(name)[0].argmax(axis=1) == y_test)
    model = estimator_class(method, "classification")(n_jobs=1)
    if y.max() > 1 and not model.__sklearn_tags__().classifier_tags.multi_class:
        return np.nan
    return model.fit(X, y).score(X_test, y_test)
