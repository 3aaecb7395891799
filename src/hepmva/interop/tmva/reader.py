"""A whole weight file to a model: its variables, its method, and any categories or folds."""

import re
from collections.abc import Callable
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from hepmva.errors import HepmvaError
from hepmva.expressions import Expression, parse
from hepmva.expressions.nodes import Call, Column, Number, walk
from hepmva.interop.contents import Unsupported, count, expect, reading
from hepmva.interop.tmva import methods
from hepmva.interop.tmva.bdt import read_bdt
from hepmva.interop.tmva.setup import Setup
from hepmva.interop.tmva.transforms import absorbs_nan, input_steps, target_steps
from hepmva.models.basis import Formulas
from hepmva.models.chain import Chain
from hepmva.models.elementwise import picked, scaled
from hepmva.models.folds import MAX_FOLDS, FoldRule
from hepmva.models.form import Form
from hepmva.models.joining import Regions, side_by_side
from hepmva.models.linear import Linear
from hepmva.models.pipeline import pipeline
from hepmva.models.recipe import Recipe, Variable

NAN_RESPONSE = -999.0  # What TMVA::Reader gives a classifier's event with a NaN.
MAX_CATEGORIES = 1000

_READERS: dict[str, Callable[[Setup], Form]] = {
    "BDT": read_bdt,
    "DL": methods.read_deep,
    "Fisher": methods.read_linear,
    "KNN": methods.read_neighbours,
    "LD": methods.read_linear,
    "MLP": methods.read_mlp,
    "SVM": methods.read_svm,
}


def read_tmva(path: Path, signal_efficiency: float | None = None) -> Chain:
    """Return the model that answers as ``TMVA::Reader`` does."""
    setup = Setup.read(path)
    variables = list(map(_expression, setup.variables))
    rule = FoldRule()
    if setup.method == "CrossValidation":
        forms, rule = _folds(setup, path, signal_efficiency)
    elif setup.method == "Category":
        forms = [_categories(setup, variables, signal_efficiency)]
    else:
        forms = [_method(setup, signal_efficiency)]
    if setup.task == "Multiclass" and setup.n_outputs == 2:
        forms = [pipeline(form, picked(2, [1])) for form in forms]
    is_binary, is_regression = setup.task == "Classification", setup.task == "Regression"
    provenance = {
        "method": f"TMVA {setup.method}",
        "title": setup.title,
        "root_version": setup.info.get("ROOT Release", "").partition(" ")[0],
        "trained": setup.info.get("Date"),
        "training_events": setup.info.get("Training events"),
        "signal_efficiency": signal_efficiency
        if setup.weights.find(".//Cuts") is not None
        else None,
        "options": {
            option.attrib["name"]: (option.text or "").strip()
            for option in setup.element.iterfind("Options/Option[@modified='Yes']")
        },
    }
    return Chain(
        Recipe(tuple(map(Variable, variables)), folds=rule),
        tuple(forms),
        "regression" if is_regression else "classification",
        classes=_two_classes(setup) if is_binary else () if is_regression else tuple(setup.classes),
        targets=tuple(_expression(target).name for target in setup.targets if is_regression),
        output="response" if is_binary else "",
        provenance=provenance,
        if_missing=NAN_RESPONSE if is_binary and not absorbs_nan(setup) else None,
    )


def _two_classes(setup: Setup) -> tuple[str, str]:
    names = setup.classes if len(setup.classes) == 2 else ["Signal", "Background"]
    return (names[0], names[1]) if names[1] == "Signal" else (names[1], names[0])


def _expression(variable: Element) -> Expression:
    """Parse a variable. A name that is no formula is a column, as a Reader takes any name."""
    text, label = variable.attrib["Expression"], variable.get("Label", "")
    if element := re.fullmatch(rf"{re.escape(text)}\[\d+\]", variable.get("Internal", "")):
        text = label = element[0]  # One of AddVariablesArray's.
    try:
        is_alias = label != text and re.fullmatch(r"[A-Za-z_]\w*", label, re.ASCII)
        return parse(f"{label} := {text}" if is_alias else text)
    except HepmvaError:
        return Expression.column(text)


def _method(setup: Setup, signal_efficiency: float | None) -> Form:
    if setup.method == "Likelihood":
        return methods.read_likelihood(setup)
    if setup.method == "Cuts":
        core = methods.read_cuts(setup, signal_efficiency)
    elif setup.method in _READERS:
        core = _READERS[setup.method](setup)
    else:
        raise Unsupported(f"TMVA's method {setup.method[:40]!r}")
    before = input_steps(setup)
    if not before and setup.method != "BDT":
        before = [scaled(setup.n_inputs, link="float32")]
    steps = [*before, core, *target_steps(setup)]
    return core if len(steps) == 1 else pipeline(*steps)


def _categories(setup: Setup, variables: list[Expression], efficiency: float | None) -> Form:
    """Return the regions' form, and add to ``variables`` whatever else their cuts need."""
    elements = setup.weights.findall("SubMethod")
    count(len(elements), "categories", MAX_CATEGORIES)
    place_of = {v.attrib["Expression"]: place for place, v in enumerate(setup.variables)}
    inner = [Setup(element, setup) for element in elements]
    columns = tuple(tuple(place_of[v.attrib["Expression"]] for v in s.variables) for s in inner)
    known = {e.name: e for e in map(_expression, setup.spectators)}
    place_of = {v.name: place for place, v in enumerate(variables)} | place_of
    formulas: list[str] = []
    used = {}
    for element in elements:
        cut = parse(element.attrib["Cut"])
        if not all(isinstance(node, Call | Column | Number) for node, _ in walk(cut.tree)):
            known[f"category{len(formulas)}"] = cut  # It needs the branches' lists.
            cut = parse(f"category{len(formulas)}")
        for name in cut.columns:
            if name not in place_of:
                place_of[name] = len(variables)
                variables.append(known.get(name) or Expression.column(name))
            used[place_of[name]] = name
        formulas.append(cut.text)
    n_inputs = len(variables)
    names = tuple(used.get(place, f"input {place}") for place in range(n_inputs))
    flags = tuple(range(n_inputs, n_inputs + len(inner)))
    forms = tuple(_method(method, efficiency) for method in inner)
    outside = np.full(setup.n_outputs, 0.0 if setup.task == "Classification" else np.nan)
    return pipeline(
        scaled(n_inputs, link="float32"),
        Formulas(n_inputs, names, tuple(formulas)),
        Regions(n_inputs + len(inner), forms, columns, flags, outside),
    )


def _folds(setup: Setup, path: Path, efficiency: float | None) -> tuple[list[Form], FoldRule]:
    """Read the folds' files, which lie beside the main one."""
    stated = setup.weights.attrib
    n_folds = count(stated["NumFolds"], "folds", MAX_FOLDS)
    stem = f"{stated['JobName']}_{stated['EncapsulatedMethodName']}"
    expect(not re.search(r"[/\\]", stem), "its folds' names lead to another folder")
    forms = []
    for number in range(1, n_folds + 1):
        plain = path.with_name(f"{stem}_fold{number}.weights.xml")
        packed = plain.with_suffix(".xml.gz")
        file = packed if packed.is_file() and not plain.is_file() else plain
        expect(file.is_file(), f"put its fold's file {plain.name[:200]!r} beside it")
        with reading(file):
            fold = Setup.read(file)
            inputs = ([v.attrib["Expression"] for v in s.variables] for s in (setup, fold))
            expect(next(inputs) == next(inputs), "the fold has other variables")
            forms.append(_method(fold, efficiency))
    if stated["OutputEnsembling"] == "Avg":
        shares = np.tile(np.eye(setup.n_outputs) / n_folds, (n_folds, 1))
        mean = Linear(len(shares), shares, np.zeros(setup.n_outputs))
        return [pipeline(side_by_side(*forms), mean)], FoldRule()
    expect(stated["SplitExpr"], "its folds were dealt at random, so no event's fold is known")
    # TMVA holds spectators as float32, so large event numbers are rounded before the split.
    value_of = {
        spectator.get(key): f"float({spectator.attrib['Expression']})"
        for spectator in setup.spectators
        for key in ("Expression", "Label")
    } | {"NumFolds": str(n_folds), "numFolds": str(n_folds)}
    expect(len(stated["SplitExpr"]) <= 1000, "its SplitExpr is too long")
    text = re.sub(r"\[([^][]*)\]", lambda name: value_of[name[1]], stated["SplitExpr"])
    return forms, FoldRule(n_folds, expression=parse(text))
