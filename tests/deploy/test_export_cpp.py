"""The C++ header. Each test compiles once, however many models it has."""

import json
import subprocess
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import awkward as ak
import export_models as models
import numpy as np
import pytest
from numpy.testing import assert_allclose

import hepmva
from hepmva.deploy import Model, checks, exporting
from hepmva.errors import HepmvaError
from hepmva.expressions import parse
from hepmva.expressions.functions import FUNCTIONS
from hepmva.expressions.reductions import REDUCTIONS
from hepmva.interop.cpp import expressions, forms
from hepmva.interop.cpp.header import branches
from hepmva.interop.cpp.running import Argument, Trial, find_compiler, run_trials
from hepmva.interop.lowering import RESTATED, parts
from hepmva.models.form import FORM_CLASSES

COMPILER = find_compiler()
needs_compiler = pytest.mark.skipif(COMPILER is None, reason="There is no C++ compiler.")
STRICT = [*(COMPILER or ()), "-Wall", "-Wextra", "-Werror"]
CHAINS = models.portable_chains() | models.cpp_chains()
TESTS = Path(__file__).parents[1]


def written(folder, name, chain):
    Model(chain).export(folder / f"{name}.h", check=False)
    return checks.Header(chain, folder / f"{name}.h", name)


def test_every_form_has_a_writer_and_a_test():
    places = (place.split(":") for place in FORM_CLASSES.values())
    known = {getattr(import_module(module), name) for module, name in places}
    tested = {type(p) for chain in CHAINS.values() for form in chain.forms for p in parts(form)}
    assert known == {*forms.WRITERS, *RESTATED} == tested


def test_every_function_has_a_twin():
    assert {*expressions.ON_DOUBLES, *expressions.ON_VALUES} == set(FUNCTIONS)
    assert set(expressions.REDUCERS) == set(REDUCTIONS)


@needs_compiler
def test_all_forms_and_fold_rules_match_python(tmp_path):
    recorded = ("category", "folds", "bdt_grad_fisher", "bdt_U", "bdt_regression_r2_few")
    files = {name: TESTS / f"interop/tmva/job_{name}.weights.xml.gz" for name in recorded}
    chains = CHAINS | {name: hepmva.load(file).chain for name, file in files.items()}
    headers = [written(tmp_path, name, chain) for name, chain in chains.items()]
    for header, report in zip(headers, checks.check_headers(STRICT, headers), strict=True):
        assert "score_event" in report or "score_objects" in report, header.namespace


@needs_compiler
def test_expressions_match_python(tmp_path):
    recorded = json.loads((TESTS / "expressions/ttreeformula.json").read_text())
    events = recorded.pop("events")
    events["x"][4] = np.nan
    events["Jet_pt"][3][0] = events["y"][1] = -999.0
    events["big"] = [2**53 + 1, 2**63 - 1, -(2**63), 0, -5, 2**32 + 1]
    events["grid"] = [[[1.0, 2.0], [3.0]], [], [[]], [[4.0], [5.0, 6.0]], [[7.0]], [[], [8.0]]]
    more = """
        big%7 big&255 big==9007199254740992 abs(big)%10 ~i&7 big>>60 y==-999 Alt$(y,3) grid grid[1]
        grid[][0] grid[1][j-2] Sum$(grid) (Jet_pt*2)[1] invariantMass(x,j,i,j,y,1,2,j) bool(x)
        invariantMassXYZE(x,y,i,j) deltaR(x,y,i,j) deltaPhi(x,y) float(x/3) isinf(x) lgamma(x)
        TMath::Prob(j*30,j*21) Sum$(Iteration$*Jet_pt*Sum$(Jet_eta*Iteration$))
    """
    texts = [*list(recorded)[1:], *more.split()]
    columns = {name: ak.Array(values) for name, values in events.items()}
    groups = {}  # Expressions over the same objects share a model.
    for text in texts:
        values = parse(text).evaluate(columns, 6)
        counts = None if isinstance(values, np.ndarray) else tuple(ak.num(values).tolist())
        groups.setdefault(counts, []).append(text)
    kinds = {"i": "std::int64_t", "f": "double", "U": "std::string"}
    trials, expected = [], []
    for place, group in enumerate(groups.values()):
        chain = models.expression_chain(group, missing=(-999.0,))
        given = [
            Argument(
                kinds[ak.ravel(column).to_numpy().dtype.kind], column.ndim - 1, column.tolist()
            )
            for column in (columns.get(name, ak.Array(range(6))) for name in branches(chain.recipe))
        ]
        trials.append(
            Trial(written(tmp_path, f"m{place}", chain).path, f"m{place}::rows_of", given)
        )
        expected.append(chain.recipe.rows(columns, 6, with_keys=False).values)
    results = run_trials(STRICT, trials)
    for group, found, values in zip(groups.values(), results, expected, strict=True):
        for text, ours, theirs in zip(group, found.reshape(-1, len(group)).T, values, strict=True):
            assert_allclose(ours, theirs.astype(float), rtol=1e-10, atol=1e-14, err_msg=text)


@needs_compiler
def test_a_program_of_two_files_with_threads_and_bad_input(tmp_path):
    close = replace(models.forest(1, "identity", depths=[1]), threshold=np.full(3, 1 + 5e-10))
    chains = {name: CHAINS[name] for name in ("by_key", "jets", "hostile", "by_labels")}
    for name, chain in (chains | {"close_call": models.chain(close)}).items():
        written(tmp_path, name, chain)
    (tmp_path / "other.cpp").write_text('#include "by_key.h"\n#include "by_key.h"\n')
    (tmp_path / "main.cpp").write_text("""
        #include <cassert>
        #include <cstdio>
        #include <thread>
        #include "by_key.h"
        #include "by_labels.h"
        #include "close_call.h"
        #include "hostile.h"
        #include "jets.h"
        template <class Call> bool throws(Call call) {
          try { call(); } catch (const std::invalid_argument&) { return true; }
          return false;
        }
        int main() {
          const float row[] = {0.5f, -1, 2};
          const double score = by_key::score(row, 18446744073709551615ULL);
          std::vector<std::thread> threads;
          for (int i = 0; i < 8; ++i)
            threads.emplace_back([=] { assert(by_key::score_event(0.5f, -1, 2.0, -1) == score); });
          for (auto& thread : threads) thread.join();
          assert(by_key::score({0.5, -1, 2}, -1) == score && by_key::score(&row[0], -1) == score);
          assert(throws([] { by_key::score({1, 2}, 7); }));
          assert(throws([&] { by_key::score(row, 1.5); }));
          assert(throws([&] { by_key::score(row, 16777216.f); }));
          assert(throws([&] { by_key::score_in_fold(row, 3); }));
          assert(throws([] { by_labels::score_event(1, 2, 3); }));
          assert(by_labels::code_of(2, "c") == 2);
          const std::vector<float> pt{3, -1};
          assert(throws([&] { jets::score_objects(pt, std::vector<bool>{true}); }));
          assert(jets::passes_cut(pt) == std::vector<int>({1, 0}));
          assert(close_call::score({1.0}) != close_call::score({1.0 + 1e-9}));
          std::printf("%.17g\\n%s", score, hostile::variable_names[0]);
        }
    """)
    flags = ["-std=c++17", "-O2", "-march=native", "-pthread", "main.cpp", "other.cpp"]
    subprocess.run([*STRICT, *flags], cwd=tmp_path, check=True)
    score, name = subprocess.check_output([tmp_path / "a.out"], text=True).split("\n")
    [expected] = Model(CHAINS["by_key"]).predict(np.array([[0.5, -1, 2]]), event=[2**64 - 1])
    assert float(score) == pytest.approx(expected, rel=1e-14)
    assert name == '*/ #error "x" \\'
    fast = [*COMPILER, "-std=c++17", "-ffast-math", "-E", "other.cpp"]
    assert b"-ffast-math" in subprocess.run(fast, cwd=tmp_path, capture_output=True).stderr


@needs_compiler
def test_a_header_that_differs_is_not_written(tmp_path, monkeypatch):
    ordered = forms._ordered
    monkeypatch.setattr(forms, "_ordered", lambda values: ordered(values) - 1)
    (path := tmp_path / "bdt.h").write_text("earlier")
    with pytest.raises(HepmvaError, match="differs from the model"):
        Model(CHAINS["binary"]).export(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_without_a_compiler_it_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(exporting, "find_compiler", lambda: None)
    said = str(Model(CHAINS["by_key"]).export(tmp_path / "2-class.h"))
    assert "NOT checked" in said
    assert "model_2_class::score_event(x0, x1, x2, event)" in said


@pytest.mark.parametrize(
    ("file", "options", "message"),
    [
        ("bdt.txt", {}, r"End it in \.h"),
        ("bdt.h", {"name": "a; b"}, "Try 'a_b'"),
        ("bdt.h", {"precision": "float32"}, "only for ONNX"),
        ("bdt.onnx", {"precision": "half"}, "Choose from"),
    ],
)
def test_bad_options(tmp_path, file, options, message):
    with pytest.raises(HepmvaError, match=message):
        Model(CHAINS["binary"]).export(tmp_path / file, **options)
