"""Damaged and hostile models give a HepmvaError that names the file."""

import gzip
import json
import re
from pathlib import Path

import numpy as np
import pytest

import hepmva

RECORDED = Path(__file__).parent / "tmva"
X = np.random.default_rng(0).normal(size=(200, 3))


def tmva(name):
    return gzip.decompress((RECORDED / f"job_{name}.weights.xml.gz").read_bytes()).decode()


@pytest.fixture(scope="module")
def texts():
    xgboost, lightgbm = map(pytest.importorskip, ("xgboost", "lightgbm"))
    first = xgboost.XGBClassifier(n_estimators=2, max_depth=2, n_jobs=1).fit(X, X.sum(axis=1) > 0)
    second = lightgbm.LGBMRegressor(n_estimators=2, n_jobs=1, verbose=-1).fit(X, X.sum(axis=1))
    names = "bdt_grad_fisher bdt_U_subset category dl knn_trim likelihood_range mlp_mse"
    return {name: tmva(name) for name in names.split()} | {
        "xgboost": first.get_booster().save_raw("json").decode(),
        "lightgbm": second.booster_.model_to_string(),
    }


@pytest.fixture
def load(tmp_path):
    def written(content):
        path = tmp_path / "given"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return hepmva.load(path)

    return written


def refused(fault=""):
    return pytest.raises(hepmva.HepmvaError, match=f"given.*{fault}")


def test_cut_off_files(texts, load):
    for text in texts.values():
        for share in (0.1, 0.4, 0.7, 0.95):
            with refused("cut off"):
                load(text[: int(share * len(text))])
        packed = gzip.compress(text.encode())
        for damaged in (packed[:20], packed[:-30], packed[:-8] + bytes(8)):
            with refused("cut off"):
                load(damaged)


def test_files_as_windows_saves_them(texts, load):
    for text in texts.values():
        clean, saved = load(text), load("\ufeff" + text.replace("\n", "\r\n"))
        rows = np.resize(X, (50, len(clean.variables)))
        assert np.array_equal(saved.predict(rows), clean.predict(rows))
        assert saved.variables == clean.variables


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_any_number_may_be_wrong(texts, load):
    rng, outcomes = np.random.default_rng(1), set()
    for text in texts.values():
        numbers = list(re.finditer(r"-?\d[\d.e+-]*", text))
        whole = [number for number in numbers if len(number[0]) < 4]
        for number in rng.choice(numbers, 5).tolist() + rng.choice(whole, 20).tolist():
            wrong = rng.choice(["-7", "0", "3", "4000000000", "9" * 30, "nan", "1e999", ""])
            try:
                model = load(text[: number.start()] + wrong + text[number.end() :])
                outcomes.add(len(model.predict(np.resize(X, (40, len(model.variables))))))
            except hepmva.HepmvaError:
                outcomes.add("refused")
    assert outcomes == {40, "refused"}


def test_entities_are_never_expanded(load):
    laughs = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    text = f'<?xml version="1.0"?><!DOCTYPE a [<!ENTITY e0 "x">{laughs}]><MethodSetup a="&e12;"/>'
    with refused("DOCTYPE"):
        load(text)


def test_a_gzip_bomb(load):
    with refused("would unpack"):
        load(gzip.compress(b"<MethodSetup>") + gzip.compress(b" " * 2**20) * 2000)


def test_deep_nesting(load):
    with refused():
        load('{"learner":' + "[" * 10**5)
    with refused():
        load('<MethodSetup Method="BDT::a">' + "<a>" * 10**5 + "</a>" * 10**5 + "</MethodSetup>")
    with refused("Category"):
        load(tmva("category").replace("LD::", "Category::"))


@pytest.mark.parametrize(
    ("field", "value"),
    [("left_children", 0), ("right_children", 1), ("right_children", -2), ("left_children", 99),
     ("split_indices", 3), ("split_indices", -1), ("split_indices", 2**32)],
)  # fmt: skip
def test_cycles_and_indices_out_of_range(texts, load, field, value):
    document = json.loads(texts["xgboost"])
    document["learner"]["gradient_booster"]["model"]["trees"][0][field][0] = value
    with refused():
        load(json.dumps(document))


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("lightgbm", r"left_child=\S+", "left_child=0"),
        ("lightgbm", r"left_child=\S+", "left_child=-99"),
        ("lightgbm", r"max_feature_idx=2", "max_feature_idx=2000000000"),
        ("lightgbm", r"(?s)Tree=1.*?shrinkage=\S+", ""),
        ("xgboost", r'"num_class":"0"', '"num_class":"2000000000"'),
        ("bdt_U_subset", r'IVar="\d"', 'IVar="3"'),
        ("bdt_U_subset", r'IVar="\d"', 'IVar="-1"'),
        ("likelihood_range", r'MaxNSmooth="4"', 'MaxNSmooth="2000000000"'),
        ("category", r"<Coefficient .*", ""),
    ],
)
def test_parts_that_do_not_fit(texts, load, name, old, new):
    with refused():
        load(re.sub(old, new, texts[name], count=1))


def test_code_in_a_name_is_only_a_name(load, tmp_path):
    code = f"__import__('pathlib').Path('{tmp_path}/ran').touch()"
    model = load(tmva("bdt_cost").replace('"x"', f'"{code}"'))
    assert model.columns[0] == code
    with pytest.raises(hepmva.HepmvaError, match="which the table lacks"):
        model.predict(dict(zip("xyz", X.T, strict=True)))
    assert not (tmp_path / "ran").exists()


def test_folds_stay_in_their_folder(load):
    with refused("another folder"):
        load(tmva("folds").replace('JobName="job"', 'JobName="../job"'))


@pytest.mark.parametrize(
    ("content", "hint"),
    [
        (b"{L\0\0\0\0\0\0\0\x07learner", "binary format"),
        ('[\n  { "nodeid": 0, "leaf": 1}]', "dump"),
        ("booster[0]:\n0:leaf=1", "dump"),
        ('{"methods": {}}', "no XGBoost model"),
        ('<?xml version="1.0"?><html/>', "no TMVA weight file"),
        ("x,y\n1,2\n", "not a hepmva model"),
    ],
)
def test_other_files_are_told_apart(load, content, hint):
    with refused(hint):
        load(content)
