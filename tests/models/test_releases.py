"""The models of every release keep their scores. record_release.py adds those of a new one."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hepmva
from hepmva.methods.registry import METHODS

RELEASES = Path(__file__).parent / "releases"


@pytest.mark.parametrize(
    "path", sorted(RELEASES.glob("*/*.mva")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_kept_model_gives_its_scores_without_pickle(path, monkeypatch):
    kept = json.loads((path.parent / "scores.json").read_text())
    with monkeypatch.context() as patch:
        for name in ("load", "loads", "Unpickler"):
            patch.setattr(f"pickle.{name}", None)
        model = hepmva.load(path)
    assert_allclose(model.predict(np.array(kept["X"])), kept["scores"][path.stem], 1e-6, 1e-9)


def test_this_release_keeps_a_model_of_each_method():
    kept = {path.stem for path in (RELEASES / hepmva.__version__).glob("*.mva")}
    assert set(METHODS) <= kept, "Run tests/models/record_release.py."
