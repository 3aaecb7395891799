"""Awkward inputs, followed from the training to the saved model and its exports."""

import subprocess
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import ks_2samp
from toy_studies import labelled

import hepmva
from hepmva.interop.cpp.running import find_compiler

KEYS = [2**24 + 1, 2**32 + 1, 2**53 + 1, 2**64 - 1]


@pytest.fixture(scope="module")
def table():
    table = labelled(600, event=np.array([*KEYS, *range(0, 1192, 2)], np.uint64))
    table["y"][np.random.default_rng(1).random(600) < 0.15 + 0.3 * table["kind"]] = -999
    return table


@pytest.fixture(scope="module")
def result(table):
    methods = {"bdt": {"n_estimators": 5, "max_depth": 3, "early_stopping": False}}
    return hepmva.Study(table=table, target="kind", missing=-999, folds=3, methods=methods).run()


def from_cpp(model, folder, X, keys=None):
    """Return each row's score and fold, from a program of the kind that a user writes."""
    if (compiler := find_compiler()) is None:
        pytest.skip("There is no C++ compiler.")
    model.export(folder / "m.h", check=False)
    calls = "m::score(x), 0" if keys is None else "m::score(x, key), int(m::fold_of(key))"
    (folder / "main.cpp").write_text(f"""#include <cstdio>
        #include "m.h"
        int main() {{
          double x[{X.shape[1]}]; std::uint64_t key;
          while (std::fread(&key, 8, 1, stdin) && std::fread(x, sizeof x, 1, stdin))
            std::printf("%.17g %d\\n", {calls});
        }}""")
    subprocess.run([*compiler, "-std=c++17", "main.cpp", "-o", "main"], cwd=folder, check=True)
    rows = np.column_stack([np.zeros(len(X), np.uint64) if keys is None else keys, X.view("u8")])
    printed = subprocess.check_output(folder / "main", input=rows.tobytes())
    return np.array(printed.split(), float).reshape(-1, 2).T


def from_onnx(model, folder, **inputs):
    onnxruntime = pytest.importorskip("onnxruntime")
    model.export(folder / "m.onnx", check=False)
    return onnxruntime.InferenceSession(folder / "m.onnx").run(["score"], inputs)[0]


def test_markers_large_keys_and_thresholds_score_alike_everywhere(table, result, tmp_path):
    model, fitted = result.models["bdt"], result.scores
    hepmva.save(model, tmp_path / "m.mva")
    loaded = hepmva.load(tmp_path / "m.mva")
    X, keys = np.column_stack([table["x"], table["y"]]), table["event"]
    assert fitted["event"].tolist()[:4] == KEYS
    assert_array_equal(loaded.apply(table).folds, fitted["fold"])
    assert_array_equal(
        loaded.predict(np.where(X == -999, np.nan, X), event=keys), fitted["score_bdt"]
    )

    parts = [X, np.where(X == -999, np.nan, X)]
    splits = {
        (feature, threshold)
        for form in model.chain.forms
        for feature, threshold in zip(form.feature, form.threshold, strict=True)
        if feature >= 0 and abs(threshold) < 100
    }
    for feature, threshold in sorted(splits):
        for value in (np.nextafter(threshold, -np.inf), threshold, np.nextafter(threshold, np.inf)):
            parts.append(X[:30].copy())
            parts[-1][:, feature] = value
    X, keys = np.concatenate(parts), np.concatenate([keys[: len(part)] for part in parts])
    expected = model.predict(X, event=keys)
    below, on, above = expected[1200:].reshape(-1, 3, 30).transpose(1, 0, 2)
    assert_array_equal(below, on)
    assert (above != on).any(axis=1).mean() > 0.8

    assert_array_equal(loaded.predict(X, event=keys), expected)
    scores, folds = from_cpp(loaded, tmp_path, X, keys)
    assert_allclose(scores, expected, rtol=1e-12)
    assert_array_equal(folds[:600], fitted["fold"])
    assert_allclose(from_onnx(loaded, tmp_path, X=X, event=keys), expected, atol=1e-6)


def test_classes_a_billionth_apart_are_separated_or_the_export_is_refused(tmp_path):
    y = np.arange(200) % 2
    X = 1 + 1e-9 * y[:, None]
    hepmva.save(hepmva.DecisionTreeClassifier().fit(X, y), tmp_path / "m.mva")
    model = hepmva.load(tmp_path / "m.mva")
    assert_allclose(model.predict(X), y, atol=0.02)
    assert_allclose(from_cpp(model, tmp_path, X)[0], model.predict(X), atol=1e-12)
    assert_allclose(from_onnx(model, tmp_path, X=X), model.predict(X), atol=1e-6)
    for name, options in (("m.xml", {}), ("narrow.onnx", {"precision": "float32"})):
        with pytest.raises(hepmva.HepmvaError, match="float32"):
            model.export(tmp_path / name, check=False, **options)


def test_the_reported_ks_test_is_unbinned_and_gives_its_sizes(table, result):
    X = np.column_stack([table["x"], np.where(table["y"] == -999, np.nan, table["y"])])
    tests = result.figures["methods"]["bdt"]["overtraining"]["tests"]
    expected = []
    for fold, form in enumerate(result.models["bdt"].chain.forms):
        scores, unseen = form.predict(X).ravel(), result.scores["fold"] == fold
        for kind in (0, 1):
            a, b = (scores[(table["kind"] == kind) & rows] for rows in (~unseen, unseen))
            expected.append((ks_2samp(a, b).statistic, len(a), len(b)))
    keys = ("distance", "effective_training_events", "effective_test_events")
    assert_allclose(sorted(tuple(map(test.get, keys)) for test in tests), sorted(expected))


def test_eight_threads_share_one_copy_of_a_large_model(tmp_path):
    random = np.random.default_rng(0)
    X = random.normal(size=(20_000, 3))
    forest = hepmva.RandomForestRegressor(n_estimators=8, min_samples_leaf=1, n_jobs=1)
    hepmva.save(forest.fit(X, random.normal(size=len(X))), tmp_path / "m.mva")
    model = hepmva.load(tmp_path / "m.mva")
    parts = np.split(X[:3200], 32)
    serial = [model.predict(part) for part in parts]
    size = sum(getattr(value, "nbytes", 0) for value in vars(model.chain.forms[0]).values())
    tracemalloc.start()
    with ThreadPoolExecutor(8) as pool:
        shared = list(pool.map(model.predict, parts))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(shared, serial)
    assert peak < size / 2
