import numpy as np
import pytest

from hepmva import Study
from hepmva.expressions import parse, passes


def test_a_cut_search_gets_physical_yields_and_its_cuts_fit_the_raw_columns():
    rng = np.random.default_rng(0)
    label = np.arange(8000) % 2
    table = {
        "event": np.arange(8000),
        "label": label,
        "w": np.where(label, 0.005, 0.1),
        "x": np.where(rng.random(8000) < 0.5 - 0.45 * label, -999, rng.normal(-label)),
        "y": rng.normal(label),
    }
    variables = ["x", "twice := 2 * y"]
    result = Study(
        table=table, target="label", weight="w", variables=variables, methods=["rgs"]
    ).run()

    search = result.outcome.methods[0].fits[0].estimator
    assert search.expected_yields == pytest.approx((400, 20), rel=0.03)
    figures, applied = (
        result.figures["methods"]["rgs"]["selection"],
        result.models["rgs"].apply(table),
    )
    by_fold = [passes(parse(fold["expression"]).evaluate(table, 8000)) for fold in figures["folds"]]
    selected = np.choose(applied.folds, by_fold)
    np.testing.assert_array_equal(selected, applied.extras["selected"])
    expected = np.bincount(label, table["w"] * selected)
    assert [figures["all_folds"][name] for name in ("background", "signal")] == pytest.approx(
        expected
    )
