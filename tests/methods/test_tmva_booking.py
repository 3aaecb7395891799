import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hepmva
from hepmva import HepmvaError, book_tmva
from hepmva.methods.tmva.vocabulary import COMMON, TYPES


@pytest.mark.parametrize(
    ("kind", "options", "name", "expected"),
    [
        (
            "BDT",
            "NTrees=850:MaxDepth=3:BoostType=AdaBoost:MinNodeSize=2.5%",
            "AdaBoostClassifier",
            {"n_estimators": 850, "max_depth": 3, "min_samples_leaf": 0.025, "learning_rate": 0.5},
        ),
        (
            "TMVA::Types::kBDT",
            " ntrees = 1e3 ::Grad:Shrinkage=0.10:UseBaggedBoost:BaggedSampleFraction=0.5:",
            "GradientBoostingClassifier",
            {"n_estimators": 1000, "learning_rate": 0.1, "subsample": 0.5, "max_depth": 3},
        ),
        ("BDT", "BoostType=Grad:UseBaggedBoost=F", "GradientBoostingClassifier", {"subsample": 1}),
        (
            "kBDT",
            "BoostType=Bagging:UseRandomisedTrees:UseNvars=2:MinNodeSize=4",
            "RandomForestClassifier",
            {"max_features": 2, "min_samples_leaf": 0.04, "n_estimators": 800},
        ),
        (
            "BDT",
            "SeparationType=CrossEntropy",
            "AdaBoostClassifier",
            {"estimator__criterion": "entropy"},
        ),
        (
            "MLP",
            "NeuronType=tanh:HiddenLayers=N+5,N,3:NCycles=60:TrainingMethod=BFGS",
            "MLPClassifier",
            {"hidden_layer_sizes": [9, 4, 3], "max_iter": 60, "solver": "lbfgs"},
        ),
        (
            "DL",
            "Layout=RELU|128,DENSE|2*N|RELU,LINEAR:TrainingStrategy=LearningRate=1e-2,BatchSize=100",
            "MLPClassifier",
            {"hidden_layer_sizes": [128, 8], "activation": "relu", "learning_rate_init": 0.01},
        ),
        (
            "Fisher",
            "VarTransform=N,G,D",
            "Transformed",
            {"transforms": ["gaussianise", "decorrelate"]},
        ),
        (
            "Fisher",
            "Boost_Num=20:Boost_AdaBoostBeta=0.2",
            "AdaBoostClassifier",
            {"n_estimators": 20},
        ),
        ("Cuts", "FitMethod=MC:EffSel:SampleSize=200", "RandomGridSearch", {"n_points": 200}),
        ("KNN", "nkNN=7:!Trim", "KNeighborsClassifier", {"n_neighbors": 7}),
    ],
)
def test_options_become_those_of_our_estimators(kind, options, name, expected):
    estimator = book_tmva(kind, options, n_variables=4)
    assert isinstance(estimator, getattr(hepmva, name))
    assert {key: estimator.get_params()[key] for key in expected} == expected


@pytest.mark.parametrize("kind", TYPES)
def test_every_type_books_with_its_defaults(kind):
    assert book_tmva(kind, "!H:!V", n_variables=4).ignored_options == ["!H", "!V"]


def test_options_without_effect_are_listed_as_written():
    text = "!V:NTrees=5:NTrees=9:ncuts=20:Shrinkage=0.3:VarTransform=Norm"
    estimator = book_tmva("BDT", text)
    assert estimator.n_estimators == 9
    listed = ["!V", "NTrees=5", "ncuts=20", "Shrinkage=0.3", "VarTransform=Norm"]
    assert estimator.ignored_options == listed


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("BDT", "Shrinkage=0,1", "Did you mean 'Shrinkage=0.1'"),
        ("BDT", "MinNodeSize=2,5%", "Did you mean 'MinNodeSize=2.5%'"),
        ("BDT", "NTress=850", "Did you mean 'NTrees'"),
        ("BDT", "BoostType=Gard", "Did you mean 'Grad'"),
        ("BDT", "NTrees=8.5", "whole number"),
        ("BDT", "NTrees=1,000", "Give a number"),
        ("BDT", "NTrees=850;MaxDepth=3", "colon between"),
        ("BDT", "nCuts=many", "Give a number"),
        ("BDT", "NTrees", "NTrees=VALUE"),
        ("BDT", "!UseBaggedBoost=True", "malformed"),
        ("BDT", "UseBaggedBoost=maybe", "UseBaggedBoost=True"),
        ("BDT", "NTrees=-1", "out of range"),
        ("BDT", "BoostType=AdaBoostR2", "cannot do classification"),
        ("Fisher", "NTrees=3", "no option 'NTrees'"),
        ("Fisher", "VarTransform=Gaus", "Did you mean 'Gauss'"),
        ("Fisher", "VarTransform=D_Signal", "one class"),
        ("MLP", "HiddenLayers=N+5", "n_variables"),
        ("MLP", "HiddenLayers=5;3", "no size"),
        ("DL", "Layout=TANH|9,LINEAR:TrainingStrategy=LerningRate=1", "'LearningRate'"),
        ("Likelyhood", "", "Did you mean 'Likelihood'"),
        ("PDEFoam", "", 'Use method = "tree"'),
    ],
)
def test_a_bad_booking_names_its_cure(kind, options, message):
    with pytest.raises(HepmvaError, match=re.escape(message)):
        book_tmva(kind, options)


@given(st.data(), st.sampled_from(sorted(TYPES)), st.sampled_from(["classification", "regression"]))
def test_any_option_string_books_or_gets_a_plain_error(data, kind, task):
    names = st.sampled_from(sorted(TYPES[kind] or COMMON))
    values = st.sampled_from(["", "=", "=0", "=3", "=0.5", "=-1", "=T", "=1e999", "[0]=1", "=a|b,"])
    parts = data.draw(st.lists(st.tuples(names, values).map("".join), max_size=3))
    try:
        estimator = book_tmva(kind, ":".join(parts), task=task, n_variables=3)
    except HepmvaError as error:
        message = str(error)
    else:
        message = "."
        assert set(estimator.ignored_options) <= set(parts)
    assert message.endswith((".", "?"))
