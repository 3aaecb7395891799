import json
from dataclasses import replace
from importlib import import_module

import export_models as models
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from hepmva.deploy import Model
from hepmva.errors import HepmvaError
from hepmva.interop.lowering import RESTATED
from hepmva.models.basis import Formulas
from hepmva.models.form import FORM_CLASSES

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
from hepmva.interop.onnx import expressions, forms  # noqa: E402

CHAINS = models.portable_chains()


def session(chain, folder, **options):
    Model(chain).export(folder / "model.onnx", **options)
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    return onnxruntime.InferenceSession(folder / "model.onnx")


def test_every_form_has_a_writer_or_a_reason():
    places = (place.split(":") for place in FORM_CLASSES.values())
    known = {getattr(import_module(module), name) for module, name in places}
    assert known == {*forms.WRITERS, *forms.REFUSED, *RESTATED}


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize("name", CHAINS)
def test_scores_match_python(tmp_path, name, precision):
    model, runtime = Model(CHAINS[name]), session(CHAINS[name], tmp_path, precision=precision)
    for n_rows in (1, 50):
        X = models.normal(n_rows, len(model.variables)).astype(precision)
        X[1::7, 0], X[2::7, 1] = np.nan, -999
        keys = {
            key.name: np.arange(n_rows, dtype=np.uint64 if "int" in key.type else float) * 7
            for key in runtime.get_inputs()[1:]
        }
        [found], expected = runtime.run(["score"], {"X": X} | keys), model.predict(X, event=keys)
        assert found.shape == expected.shape
        assert_allclose(found, expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("name", ["near", "density", "ladder", "quantiles"])
def test_refusals_name_the_cure(tmp_path, name):
    with pytest.raises(HepmvaError, match=r"cannot hold .* C\+\+ header"):
        Model(models.cpp_chains()[name]).export(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_every_function_matches_python(tmp_path):
    signs = [*"+-*/^%<>", "<=", ">=", "==", "!=", "&&", "||"]
    pairs = ["min", "max", "Alt$"]
    others = {*expressions._STRICT, *expressions._LENIENT} - {*signs, *pairs, "negate", "?:"}
    texts = [f"a {sign} b" for sign in signs] + [f"{name}(a, b)" for name in pairs]
    texts += [f"{name}(a)" for name in sorted(others)] + ["-a", "a ? b : 2", "3"]
    form = Formulas(2, ("a", "b"), tuple(texts))
    X = np.array(np.meshgrid(*[[0, 1, -2.5, 7.25, 800, np.nan]] * 2)).reshape(2, -1).T
    [found] = session(models.chain(form), tmp_path).run(None, {"X": X})
    assert_allclose(found, form.predict(X), rtol=1e-12, atol=1e-12)


def test_the_hash_of_any_values_gives_pythons_fold(tmp_path):
    constants = [replace(models.forest(2, "identity", depths=[0])) for _ in range(7)]
    model = Model(models.chain(*constants))
    runtime = session(model.chain, tmp_path)
    number = st.floats() | st.floats(width=32) | st.integers(-150, 128).map(lambda n: 2.0**n)

    @given(st.lists(st.tuples(number, number), min_size=1, max_size=30))
    def check(rows):
        X = np.array(rows)
        assert_allclose(runtime.run(None, {"X": X})[0], model.predict(X), atol=1e-6)

    check()


def test_values_that_only_doubles_separate(tmp_path):
    form = replace(models.forest(1, "identity", depths=[1]), threshold=np.full(3, 1 + 5e-10))
    X = np.array([[1.0], [1 + 1e-9]])
    [found] = session(models.chain(form), tmp_path).run(None, {"X": X})
    assert_allclose(found, form.predict(X), atol=1e-6)
    assert abs(found[0] - found[1]) > 1e-3


def test_names_margins_and_no_rows(tmp_path):
    runtime = session(CHAINS["four"], tmp_path)
    facts = {name: json.loads(v) for name, v in runtime.get_modelmeta().custom_metadata_map.items()}
    assert facts["variables"] == ["x0", "x1", "x2"]
    assert facts["score_names"] == ["score_a", "score_b", "score_c", "score_d"]
    score, margin = runtime.run(["score", "margin"], {"X": models.normal(5, 3)})
    assert_allclose(score, np.exp(margin) / np.exp(margin).sum(axis=1, keepdims=True))
    empty = {"X": np.empty((0, 3)), "event": np.empty(0, np.uint64)}
    assert_array_equal(session(CHAINS["by_key"], tmp_path).run(["score"], empty)[0], [])
