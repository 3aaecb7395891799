from dataclasses import replace

import awkward as ak
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hepmva import HepmvaError
from hepmva.expressions import parse, passes
from hepmva.models.cuts import Boxes, Cuts
from hepmva.models.recipe import Recipe, Variable

NAN = np.nan


def one_box(lower, upper, keeps_missing=False):
    return Boxes(1, np.array([[lower]]), np.array([[upper]]), np.array([[keeps_missing]]), (None,))


def random_boxes(rng, n_boxes, categories):
    shape = (n_boxes, len(categories))
    lower, upper = rng.choice([-1000, -0.5, 0, 0.3, 1, 2, *[NAN] * 12], (2, *shape))
    return Boxes(shape[1], lower, upper, rng.random(shape) < 0.7, categories)


def test_lower_bound_is_open_and_upper_bound_closed():
    values = np.array([np.nextafter(bound, side) for bound in (0.1, 0.3) for side in (0, bound, 1)])
    assert one_box(0.1, 0.3).predict(values[:, None]).tolist() == [0, 0, 1, 1, 1, 0]
    assert one_box(NAN, 0.3).predict(np.float32([[0.3], [-np.inf], [NAN]])).tolist() == [0, 1, 0]


def test_score_is_that_of_the_first_box():
    rng = np.random.default_rng(0)
    ladder = random_boxes(rng, 9, (None,) * 8)
    X = np.where(rng.random((20_000, 8)) < 0.1, NAN, rng.normal(size=(20_000, 8)).round(1))
    x = X[:, None]
    in_range = ~(x <= ladder.lower) & ~(x > ladder.upper)
    inside = np.where(np.isnan(x), ladder.keeps_missing, in_range).all(axis=2)
    first = np.c_[inside, np.ones(len(X))].argmax(axis=1)
    scores = np.linspace(0.9, 0.1, 10)
    assert len(set(first)) > 3
    np.testing.assert_array_equal(Cuts(8, ladder, scores, ladder).predict(X, 2), scores[first])


TEXTS = ["x", "r := x - `a b`", "Jet_pt[1]", "ht := Sum$(Jet_pt)", "ht * r > 0 ? 1e-1 : pt", "kind"]
TEXTS += ["pt := pt / 2", "abs(Jet_pt[0]) + max(x, 0)", "region"]


@given(st.integers(0, 2**32), st.integers(1, 3), st.sampled_from([(), (-999.0,), (-99.9,)]))
def test_expression_selects_the_same_events_from_raw_columns(seed, n_boxes, markers):
    rng = np.random.default_rng(seed)
    pool = np.float32([-999, -99.9, -99, -0.5, 0, 0.3, 0.7, 1, 2, 3, NAN])
    counts = rng.integers(4, size=500)
    columns = {name: rng.choice(pool, 500) for name in ("x", "a b", "pt", "kind")}
    columns["Jet_pt"] = ak.unflatten(rng.choice(pool, counts.sum()), counts)
    columns["region"] = rng.choice(np.array(["a", 'b"', "c || d", "new", None], object), 500)
    variables = [Variable(parse(text, TEXTS), spikes=(-99.0,)) for text in TEXTS]
    variables[-1] = replace(variables[-1], spikes=(), labels=("a", 'b"', "c || d"))
    recipe = Recipe(tuple(variables), missing=markers)
    order = np.array([2.0, 0.0, 1.0])
    categories = tuple(order if text in ("kind", "region") else None for text in TEXTS)
    X = recipe.matrix(recipe.rows(columns, 500).values)
    boxes = random_boxes(rng, n_boxes, categories)
    spared = rng.random(boxes.lower.shape) < 0.6  # With fewer cuts, more events pass.
    lower, upper = (np.where(spared, NAN, bounds) for bounds in (boxes.lower, boxes.upper))
    boxes = replace(boxes, lower=lower, upper=upper, keeps_missing=boxes.keeps_missing | spared)

    cut = parse(boxes.expression(recipe), TEXTS)

    np.testing.assert_array_equal(passes(cut.evaluate(columns, 500)), boxes.predict(X))
    in_the_study = replace(recipe, cut=cut).rows(columns, 500).passed
    np.testing.assert_array_equal(in_the_study, boxes.predict(X))


@pytest.mark.parametrize(
    ("box", "variable", "text"),
    [
        (one_box(1.5, 20.0), "m", "m > 1.5 && m <= 20"),
        (one_box(1.5, NAN), "d := a - b", "(a - b) > 1.5"),
        (one_box(NAN, 2.0), "abs(eta)", "abs(eta) <= 2"),
        (one_box(NAN, NAN), "m", "!TMath::IsNaN(m)"),
        (
            one_box(30.0, NAN, keeps_missing=True),
            "pt[1]",
            "(Alt$(pt[1], TMath::QuietNaN()) > 30 || TMath::IsNaN(Alt$(pt[1], TMath::QuietNaN())))",
        ),
    ],
)
def test_expression_reads_plainly(box, variable, text):
    assert box.expression(Recipe((Variable(parse(variable)),))) == text


@pytest.mark.parametrize(
    "damage",
    [{"lower": np.zeros((2, 1))}, {"upper": None}, {"n_inputs": 2}, {"categories": (3.0,)}],
)
def test_damaged_boxes_are_refused(damage):
    with pytest.raises(HepmvaError, match="damaged"):
        replace(one_box(0.0, 1.0), **damage)


def test_a_missing_score_is_refused():
    with pytest.raises(HepmvaError, match="damaged"):
        Cuts(1, one_box(0.0, 1.0), np.ones(1), one_box(0.0, 1.0))
