"""Scoring a finished model: in batches, and one event at a time from C++ and from Python.

The TMVA rows need ROOT: run `make test-root` once, or name a conda prefix in HEPMVA_ROOT.
"""

import json
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import onnxruntime
import tl2cgen
import treelite
import xgboost

import hepmva
from benchmarks.harness import best_time, public_file, race, verdict
from benchmarks.samples import classes
from hepmva.deploy import Model
from hepmva.deploy.check_events import N_PLAIN, check_matrix
from hepmva.interop.contents import read_text
from hepmva.interop.cpp.running import find_compiler
from hepmva.models.forest import Forest

ROOT_PREFIX = Path(os.environ.get("HEPMVA_ROOT", Path(__file__).parents[1] / ".root"))
CMS_MODELS = "cms_tth_3l_bdtg", "cms_pileupjet_ul18_bdtg", "cms_hgcal_photon_adaboost"
N_BATCH, N_SINGLE = 100_000, 5000

# Both programs print the best time of five passes over the events, and the sum of the answers.
_TIMING = """
#include <chrono>
#include <cstdio>
#include <vector>
template <class Score> void timed(int n_events, int n_variables, Score score) {
  std::vector<float> rows(n_events * n_variables);
  if (!std::fread(rows.data(), 4, rows.size(), std::fopen("rows.bin", "rb"))) return;
  double best = 1e9, sum = 0;
  for (int pass = 0; pass < 5; ++pass) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < n_events; ++i) sum += score(&rows[i * n_variables]);
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    if (taken.count() < best) best = taken.count();
  }
  std::printf("\\n%g %g\\n", best / n_events, sum);
}
"""
_HEADER = """
#include "model.h"
int main() { timed(N_EVENTS, model::n_variables, [](const float* x) { return model::score(x); }); }
"""
_READER = """
import ROOT, sys
from xml.etree.ElementTree import parse
ROOT.gInterpreter.Declare(sys.argv[1] + '''
#include "TMVA/MethodBase.h"
#include "TMVA/Reader.h"
float slots[1000];
void add(TMVA::Reader& reader, const char* name, int place, bool is_input) {
  is_input ? reader.AddVariable(name, slots + place) : reader.AddSpectator(name, slots + place);
}
void time_reader(TMVA::Reader& reader, int n_events, int n) {
  auto method = dynamic_cast<TMVA::MethodBase*>(reader.BookMVA("model", "model.xml"));
  timed(n_events, n, [&](const float* x) {
    std::copy_n(x, n, slots);
    return reader.EvaluateMVA(method);
  });
}''')
reader, file = ROOT.TMVA.Reader("Silent"), parse("model.xml")
inputs = file.findall("Variables/Variable")
for place, item in enumerate(inputs + file.findall("Spectators/Spectator")):
    ROOT.add(reader, item.get("Expression"), place, place < len(inputs))
ROOT.time_reader(reader, int(sys.argv[2]), len(inputs))
"""


def run() -> None:
    own()
    cms()
    compilation()


def own() -> None:
    X, y = classes(N_BATCH, 28)
    bdt = hepmva.GradientBoostingClassifier(n_estimators=100, max_depth=6, early_stopping=False)
    with TemporaryDirectory() as folder:
        hepmva.save(bdt.fit(X, y), Path(folder, "bdt.mva"))
        model = hepmva.load(Path(folder, "bdt.mva"))
        model.export(Path(folder, "model.xml"), check=False)
        _compare("our 100 trees of depth 6", model, X.astype(np.float32), Path(folder))


def cms() -> None:
    for name in CMS_MODELS:
        if (path := public_file(f"tmva-weights/{name}.xml.gz")) is None:
            continue
        model, random = hepmva.load(path), np.random.default_rng(0)
        # There are no events to go with these models. Their own cuts show where events lie.
        typical = check_matrix(model.chain)[: N_PLAIN // 2]
        X = np.column_stack([random.choice(column, N_BATCH) for column in typical.T])
        X = (X + 0.05 * X.std(axis=0) * random.normal(size=X.shape)).astype(np.float32)
        with TemporaryDirectory() as folder:
            Path(folder, "model.xml").write_text(read_text(path))
            _compare(name, model, X, Path(folder))


def compilation() -> None:
    X, y = classes(20_000, 28)
    bdt = hepmva.GradientBoostingClassifier(n_estimators=1000, max_depth=6, early_stopping=False)
    with TemporaryDirectory() as folder:
        hepmva.save(bdt.fit(X, y), Path(folder, "bdt.mva"))
        start = time.perf_counter()
        hepmva.load(Path(folder, "bdt.mva")).export(Path(folder, "model.h"), check=False)
        written = time.perf_counter()
        _compile(Path(folder))
    print(f"\nA header of 1,000 trees of depth 6, written in {written - start:.1f} s")
    seconds = time.perf_counter() - written
    verdict(f"compiles in {seconds:.1f} s at -O2", "10 s", seconds < 10)


def _compare(name: str, model: Model, X: np.ndarray, folder: Path) -> None:
    """Peers get the same trees, and are spared the link from margins to scores."""
    forest = model.chain.forms[0]
    assert isinstance(forest, Forest)
    booster = _as_xgboost(forest)
    peers = {
        "XGBoost": booster.inplace_predict,
        "onnxruntime": _as_onnx(model, folder),
        "TL2cgen": _as_library(booster, folder),
    }
    margins = forest.margins(X[:N_SINGLE])[:, 0] - forest.baseline
    for peer, predict in peers.items():
        assert np.allclose(np.ravel(predict(X[:N_SINGLE])), margins, atol=1e-4), peer
    model.predict(X[:100]), model.predict(X[:1])
    batches = {peer: lambda predict=predict: predict(X) for peer, predict in peers.items()}
    title = f"{name}: {len(X):,} events in a batch"
    seconds = race(title, {"hepmva": lambda: model.predict(X, n_jobs=1)} | batches, target=3)

    X[:N_SINGLE].tofile(folder / "rows.bin")
    reader = _reader_seconds(folder)
    if reader is not None:
        print(f"  {'TMVA::Reader':<24}{reader * len(X):>9.3f} s, from {N_SINGLE:,} events")
        ratio = reader * len(X) / seconds["hepmva"]
        verdict(f"{ratio:.1f}x TMVA::Reader", "10x", ratio >= 10)

    print(f"\n{name}: one event at a time")
    model.export(folder / "model.h", check=False)
    header, rows = _seconds([str(_compile(folder))], folder), list(X[:1000, None])
    ours = best_time(lambda: list(map(model.predict, rows)))[0] / len(rows)
    theirs = best_time(lambda: list(map(booster.inplace_predict, rows)))[0] / len(rows)
    times = {"C++ header": header, "TMVA::Reader": reader, "hepmva": ours, "XGBoost": theirs}
    for contender, taken in times.items():
        print(f"  {contender:<24}" + ("  skipped" if taken is None else f"{taken * 1e6:>9.2f} µs"))
    if reader is not None:
        verdict(f"header {reader / header:.1f}x TMVA::Reader", "3x", reader / header >= 3)
    verdict(f"Python {theirs / ours:.1f}x XGBoost", "3x", theirs / ours >= 3)


def _compile(folder: Path) -> Path:
    (folder / "main.cpp").write_text(_TIMING + _HEADER)
    flags = ["-std=c++17", "-O2", f"-DN_EVENTS={N_SINGLE}", "main.cpp", "-o", "main"]
    subprocess.run([*(find_compiler() or ["c++"]), *flags], cwd=folder, check=True)
    return folder / "main"


def _seconds(command: list[str], folder: Path) -> float:
    return float(subprocess.check_output(command, cwd=folder).split()[-2])


def _reader_seconds(folder: Path) -> float | None:
    if not (ROOT_PREFIX / "bin" / "root").exists():
        print(f"  TMVA skipped: no ROOT in {ROOT_PREFIX}; run `make test-root` or set HEPMVA_ROOT.")
        return None
    (folder / "reader.py").write_text(_READER)
    python = ["micromamba", "run", "-p", str(ROOT_PREFIX), "python"]
    return _seconds([*python, "reader.py", _TIMING, str(N_SINGLE)], folder)


def _last_single(thresholds: np.ndarray) -> np.ndarray:
    singles = thresholds.astype(np.float32)
    return np.where(singles > thresholds, np.nextafter(singles, -np.inf), singles)


def _as_xgboost(forest: Forest) -> xgboost.Booster:
    X = np.zeros((1, forest.n_inputs))
    blank = xgboost.train({"base_score": 0}, xgboost.DMatrix(X, [0]), len(forest.roots))
    document = json.loads(blank.save_raw("json"))
    trees = document["learner"]["gradient_booster"]["model"]["trees"]
    for tree, nodes in zip(
        trees, np.split(np.arange(len(forest.child)), forest.roots[1:]), strict=True
    ):
        is_leaf, child = forest.feature[nodes] < 0, forest.child[nodes]
        left, parents = child - nodes[0], np.full(len(nodes), 2**31 - 1)
        parents[left[~is_leaf]] = parents[left[~is_leaf] + 1] = np.flatnonzero(~is_leaf)
        cuts = np.nextafter(_last_single(forest.threshold[nodes]), np.inf).clip(-3e38, 3e38)
        arrays = {
            "left_children": np.where(is_leaf, -1, left),
            "right_children": np.where(is_leaf, -1, left + 1),
            "parents": parents,
            "split_indices": forest.feature[nodes].clip(0),
            "split_conditions": np.where(is_leaf, forest.values[child * is_leaf, 0], cuts),
            "default_left": forest.missing_left[nodes].astype(int),
            "split_type": 0 * nodes,
            **dict.fromkeys(("base_weights", "loss_changes", "sum_hessian"), np.ones(len(nodes))),
        }
        tree.update({key: array.tolist() for key, array in arrays.items()})
        tree["tree_param"]["num_nodes"] = str(len(nodes))
    return xgboost.Booster({"nthread": 1}, model_file=bytearray(json.dumps(document).encode()))


def _as_onnx(model: Model, folder: Path) -> Callable:
    """Keep only the trees of our export, in float32, as other converters would write them."""
    model.export(folder / "model.onnx", check=False, precision="float32")
    whole = onnx.load(folder / "model.onnx")
    [node] = (node for node in whole.graph.node if node.op_type == "TreeEnsembleRegressor")
    stated = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    for name in ("nodes_values", "target_weights"):
        doubles = onnx.numpy_helper.to_array(stated.pop(f"{name}_as_tensor"))
        stated[name] = _last_single(doubles).tolist()
    trees = onnx.helper.make_node(node.op_type, ["X"], ["sums"], domain=node.domain, **stated)
    sums = onnx.helper.make_tensor_value_info("sums", onnx.TensorProto.FLOAT, ["rows", 1])
    whole.graph.CopyFrom(onnx.helper.make_graph([trees], "trees", whole.graph.input, [sums]))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(whole.SerializeToString(), options)
    return lambda X: session.run(None, {"X": X})[0]


def _as_library(booster: xgboost.Booster, folder: Path) -> Callable:
    trees, library = treelite.frontend.from_xgboost(booster), folder / "trees.so"
    tl2cgen.export_lib(trees, "gcc", library, {"parallel_comp": 4, "quantize": 1})
    predictor = tl2cgen.Predictor(library, nthread=1)
    return lambda X: predictor.predict(tl2cgen.DMatrix(X))
