"""Whatever a parser of ours is given, it reads it or raises `HepmvaError`."""

import gzip
import io
import json
import re
import tomllib
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import tomlkit
from export_models import cpp_chains, portable_chains
from hypothesis import given, settings
from hypothesis import strategies as st
from mutations import EFFORT, ODD_VALUES, crashes, mutated_text, mutated_tree
from toy_studies import labelled

import hepmva
from hepmva.data import open_sources, write_table
from hepmva.expressions import parse
from hepmva.expressions.functions import FUNCTIONS, SPELLINGS
from hepmva.expressions.reductions import REDUCTIONS
from hepmva.models.archive import array_bytes, read_archive, write_archive
from hepmva.study.preparing import checked_plan, prepare

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::UserWarning")

TESTS = Path(__file__).parents[1]
COLUMNS = {
    "x": np.array([0.5, np.nan, -np.inf]),
    "n": np.array([0, -(2**63), 2], np.int64),
    "u": np.array([0, 2**64 - 1, 2], np.uint64),
    "b": np.array([True, False, True]),
    "t": np.array(["a", None, ""], object),
    "j": ak.Array([[], [1.5, -2], [3]]),
    "i": ak.Array([[], [1, 7], [-1]]),
    "s": ak.Array([[], ["a", "b"], ["c"]]),
    "m": ak.Array([[[1.0], []], [], [[2, 3]]]),
}
_LEAVES = st.sampled_from(
    [*COLUMNS, "0", "-1", "2.5", "1e999", "0xffffffffffffffff", "'a'", "Entry$", "Iteration$"]
)
_ARITY = {
    name: FUNCTIONS[meant].n_arguments for name, meant in SPELLINGS.items() if meant in FUNCTIONS
}
_ARITY |= {name: reduction.n_arguments for name, reduction in REDUCTIONS.items()}
_OPERATORS = st.sampled_from(["+", "-", "*", "/", "%", "^", "<<", ">>", "&", "|", "&&", "==", "<"])


def _compound(inner):
    def call(name):
        arguments = st.lists(inner, min_size=_ARITY[name][0], max_size=_ARITY[name][0])
        return arguments.map(lambda texts: f"{name}({', '.join(texts)})")

    return st.one_of(
        st.builds("({}){}({})".format, inner, _OPERATORS, inner),
        st.builds("{}({})".format, st.sampled_from("-!~"), inner),
        st.builds("({})?({}):({})".format, inner, inner, inner),
        st.builds("({})[{}]".format, inner, inner | st.just("")),
        st.sampled_from(sorted(name for name in _ARITY if name[0].isalpha())).flatmap(call),
        st.sampled_from(sorted(REDUCTIONS)).flatmap(call),
    )


@settings(max_examples=100 * EFFORT)
@given(st.recursive(_LEAVES, _compound, max_leaves=6), st.sampled_from([0, 3]))
def test_well_formed_expressions_on_any_kind_of_column(text, n):
    try:
        values = parse(text).evaluate({name: column[:n] for name, column in COLUMNS.items()}, n)
    except hepmva.HepmvaError:
        return
    assert len(values) == n


def test_mistyped_expressions():
    texts = ["r := Sum$(j * (i > 0)) / max(x, 2.5f)", "t == 'a' ? m[0][n] : Alt$(j[1], -u % 0x10)"]
    assert not crashes(lambda c: parse(mutated_text(c.choice(texts), c)).evaluate(COLUMNS, 3), 500)


def test_mistyped_option_strings():
    bookings = [
        ("BDT", "!H:!V:NTrees=85:MinNodeSize=2.5%:BoostType=Grad:Shrinkage=0.1:VarTransform=D,G"),
        ("MLP", "NeuronType=tanh:VarTransform=N_Signal(x,y):NCycles=60:HiddenLayers=N+5,N-1"),
        ("DL", "Layout=TANH|8,TANH|(N+2)*2,LINEAR:TrainingStrategy=LearningRate=1e-2,BatchSize=10"),
        ("Likelihood", "PDFInterpol=Spline2:NSmoothSig[0]=20:NAvEvtPerBin=50:Boost_Num=3"),
        ("Cuts", "FitMethod=GA:CutRangeMin[0]=-10:VarProp[1]=FMax:Steps=30:PopSize=400"),
        ("SVM", "Gamma=0.25:Tol=0.001:C=2"),
        ("KNN", "nkNN=20:ScaleFrac=0.8:UseKernel=F"),
    ]

    def attempt(chance):
        kind, options = chance.choice(bookings)
        hepmva.book_tmva(kind, mutated_text(options, chance), n_variables=3)

    assert not crashes(attempt, 500)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.arff", "% c\n@relation r\n@attribute 'a b' real\n@attribute k {s,'b g'}\n"
                   "@attribute n {0,1}\n@data\n1.5,s,0\n?,'b g',1\n"),
        ("t.csv", 'Title\n\nevent;"m (GeV)";kind;ok\n1;2,5;s;true\n2;-1e3;"b;g";false\n'
                  '3;NA;s;true\n'),
    ],
    ids=["arff", "csv"],
)  # fmt: skip
def test_damaged_tables(tmp_path, name, text):
    def attempt(chance):
        (tmp_path / name).write_text(mutated_text(text, chance), "utf-8")
        try:
            [source] = open_sources(tmp_path / name)
            lengths = set(map(len, source.read(source.columns).values()))
        except hepmva.HepmvaError as error:
            if str(error).startswith("Cannot read"):  # Which passes on a library's own words.
                raise error.__cause__ from None
            raise
        assert lengths <= {source.n_rows}

    assert not crashes(attempt, 200 if name.endswith("arff") else 30)


STUDY = """title = "T"
target = "kind"
signal_class = 1
variables = ["x", "r := x / y"]
spectators = "y"
references = {plain = "x"}
transforms = ["decorrelate"]
missing = {x = [-999.0]}
cut = "y < 2.5"
event = "event"
folds = 3
[[samples]]
name = "all"
files = ["t.parquet"]
weight = "abs(y)"
scale = {cross_section = 1.2, luminosity = 140e3, sum_of_weights = 7}
[methods.bdt]
max_depth = 3
variables = ["x"]
tune = {space = {max_depth = [2, 3]}}
[methods.old]
tmva = "Fisher"
options = "!H"
[[methods.split.categories]]
cut = "x > 0"
method = "fisher"
"""


def test_mistyped_study_files(tmp_path):
    write_table(tmp_path / "t.parquet", labelled(60, event=np.arange(60)))
    odd_values = [value for value in ODD_VALUES if value is not None]

    def attempt(chance):
        if chance.random() < 0.4:
            text = mutated_text(STUDY, chance)
        else:
            text = tomlkit.dumps(mutated_tree(tomllib.loads(STUDY), chance, odd_values))
        (tmp_path / "study.toml").write_text(text, "utf-8")
        prepare(checked_plan(hepmva.Study.load(tmp_path / "study.toml")))

    assert not crashes(attempt, 150)


def use(path):
    model = hepmva.load(path)
    json.dumps(model.card())
    rows = np.random.default_rng(0).normal(size=(9, len(model.variables)))
    keys = {name: np.arange(9) for name in model.columns if name in ("run", "event")}
    assert len(model.predict(rows, n_jobs=1, **({"event": keys} if keys else {}))) == 9


def mutated_array(content, chance):
    array = np.load(io.BytesIO(content))
    changed = array.astype(chance.choice([array.dtype, array.dtype, np.int64, np.float32]))
    if changed.size:
        odd = np.array(chance.choice([0, 1, -1, -7, 99, 2**31 - 1, 2**32, np.nan, np.inf]))
        changed.flat[chance.randrange(changed.size)] = odd.astype(changed.dtype)
    shapes = [array.ravel()[1:], array.T, array[None], np.atleast_1d(array)[:0], array * 0]
    return array_bytes(changed if chance.random() < 0.7 else chance.choice(shapes))


def test_model_files_with_a_right_checksum_and_wrong_parts(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    path, files = tmp_path / "model.mva", []
    for chain in (portable_chains() | cpp_chains()).values():
        hepmva.save(hepmva.Model(chain), path)
        files.append(read_archive(path)[1])
    files += [read_archive(kept)[1] for kept in sorted(TESTS.glob("models/releases/*/*.mva"))]

    def attempt(chance):
        arrays = dict(chance.choice(files))
        document = json.loads(arrays.pop("model.json"))
        if chance.random() < 0.6:
            mutated_tree(document["model"], chance)
        else:
            name = chance.choice(sorted(arrays))
            arrays[name] = mutated_array(arrays[name], chance)
        write_archive(path, document, arrays)
        use(path)

    assert not crashes(attempt, 200)


@pytest.mark.parametrize("count", [True, 2.0, 2**64])
def test_a_count_in_a_model_file_is_a_whole_number(tmp_path, count):
    _, members = read_archive(TESTS / "models/releases/0.1.0/knn.mva")
    text = members.pop("model.json").decode()
    text = re.sub(r'"n_neighbors": \d+', f'"n_neighbors": {json.dumps(count)}', text)
    write_archive(tmp_path / "model.mva", json.loads(text), members)
    with pytest.raises(hepmva.HepmvaError, match="'n_neighbors' holds the wrong kind"):
        hepmva.load(tmp_path / "model.mva")


def test_damaged_tmva_files(tmp_path):
    files = [
        path for path in sorted(TESTS.glob("interop/tmva/*.xml.gz")) if path.stat().st_size < 4000
    ]

    def attempt(chance):
        text = gzip.decompress(chance.choice(files).read_bytes()).decode()
        parts = text.split('"')  # Damage to the syntax would only test the XML library.
        at = chance.randrange(1, len(parts), 2)
        parts[at] = mutated_text(parts[at], chance)
        text = '"'.join(parts) if chance.random() < 0.7 else mutated_text(text, chance)
        (tmp_path / "weights.xml").write_text(text, "utf-8")
        use(tmp_path / "weights.xml")

    assert not crashes(attempt, 100)


def test_damaged_xgboost_and_lightgbm_files(tmp_path):
    xgboost, lightgbm = map(pytest.importorskip, ("xgboost", "lightgbm"))
    table = labelled(200, labels=(0, 1, 2))
    X, y = np.column_stack([table["x"], table["y"] > 0, table["kind"]]), table["kind"]
    options = {"n_estimators": 1, "max_depth": 2, "n_jobs": 1}
    first = xgboost.XGBClassifier(**options).fit(X, y).get_booster().save_raw("json").decode()
    second = lightgbm.LGBMClassifier(verbose=-1, **options).fit(X, y, categorical_feature=[2])
    second = second.booster_.model_to_string()

    def attempt(chance):
        if chance.random() < 0.5:
            text = json.dumps(mutated_tree(json.loads(first), chance))
        else:
            text = mutated_text(chance.choice([first, second, second]), chance)
        (tmp_path / "model").write_text(text, "utf-8")
        use(tmp_path / "model")

    assert not crashes(attempt, 200)
