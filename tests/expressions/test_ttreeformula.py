import json
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
from numpy.testing import assert_allclose

from hepmva.expressions import parse

ANSWERS = json.loads(Path(__file__).with_name("ttreeformula.json").read_text())
del ANSWERS["ROOT"]
COLUMNS = {name: ak.Array(values) for name, values in ANSWERS.pop("events").items()}


@pytest.mark.parametrize("text", ANSWERS)
def test_the_same_values_as_root(text):
    ours = parse(text).evaluate(COLUMNS, len(ANSWERS[text]))
    if isinstance(ours, np.ndarray):
        theirs = [value for values in ANSWERS[text] for value in values or [np.nan]]
    else:
        assert ak.num(ours).tolist() == list(map(len, ANSWERS[text]))
        ours, theirs = ak.flatten(ours).to_numpy(), ak.flatten(ANSWERS[text]).to_numpy()
    assert_allclose(ours, theirs, rtol=1e-9)
