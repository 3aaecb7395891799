"""Small samples, and methods that remember what they were given, for the tests of studies."""

import numpy as np
import uproot

from hepmva.methods.base import Classifier, Regressor
from hepmva.methods.registry import estimator_class
from hepmva.models.linear import Linear
from hepmva.study import Study, booking
from hepmva.study.preparing import checked_plan, prepare


def gaussian(n, shift=0.0, seed=0, **more):
    random = np.random.default_rng(seed)
    return {"x": random.normal(shift, 1, n), "y": random.normal(-shift, 1, n), **more}


def labelled(n=400, labels=(0, 1), seed=0, **more):
    """A table in which the column ``kind`` runs through the labels, and moves ``x``."""
    numbers = np.arange(n) % len(labels)
    table = gaussian(n, seed=seed, kind=np.array(labels)[numbers], **more)
    table["x"] += numbers
    return table


def two_samples(n=300, signal=None, background=None, **settings):
    return {
        "signal": gaussian(n, 0.5, 1) | (signal or {}),
        "background": gaussian(n, -0.5, 2) | (background or {}),
        **settings,
    }


def prepared(**settings):
    return prepare(checked_plan(Study(**{"methods": ["fisher"], **settings})))


def write_root(path, **trees):
    with uproot.recreate(path) as file:
        for name, columns in trees.items():
            types = {
                key: column.dtype if isinstance(column, np.ndarray) else column.type.content
                for key, column in columns.items()
            }
            file.mktree(name, types).extend(columns)
    return path


class SpyClassifier(Classifier):
    def __init__(self, *, random_state=None, categorical_features=None, estimator=None):
        self.random_state = random_state
        self.categorical_features = categorical_features
        self.estimator = estimator

    def _train(self, events):
        self.events_ = events
        width, link = (1, "logistic") if events.n_classes == 2 else (events.n_classes, "softmax")
        return Linear(events.X.shape[1], np.ones((events.X.shape[1], width)), np.zeros(width), link)


class LeastSquares(Regressor):
    def _train(self, events):
        self.events_ = events
        design = np.column_stack([events.X, np.ones(len(events))])
        solution = np.column_stack(
            [np.linalg.lstsq(design[np.isfinite(y)], y[np.isfinite(y)])[0] for y in events.y.T]
        )
        return Linear(events.X.shape[1], solution[:-1], solution[-1])


class ManyLeastSquares(LeastSquares):
    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class GappyLeastSquares(ManyLeastSquares):
    _takes_missing_targets = True


def register_toys(monkeypatch):
    toys = {
        ("spy", "classification"): SpyClassifier,
        ("spy", "regression"): GappyLeastSquares,
        ("one", "regression"): LeastSquares,
        ("many", "regression"): ManyLeastSquares,
    }
    monkeypatch.setattr(
        booking, "estimator_class", lambda *key: toys.get(key) or estimator_class(*key)
    )
