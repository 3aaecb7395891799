"""The inputs squeezed into two dimensions, for the report. No label plays a part."""

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from hepmva.methods.registry import estimator_class
from hepmva.pictures import Curves, Picture, Series
from hepmva.study.judging.inputs import class_colours
from hepmva.study.judging.results import Answer, Section
from hepmva.study.outcome import Outcome
from hepmva.study.preparing import Prepared

_MOST_FITTED, _MOST_DRAWN = 20_000, 2000
_TITLES = {"pca": "Principal components", "autoencoder": "Autoencoder's code"}


def check(prepared: Prepared) -> None:
    """Raise if a projection needs an extra that is not installed."""
    for name in prepared.study.projections:
        estimator_class(name, "unsupervised")().check_options()


def answer(prepared: Prepared, outcome: Outcome) -> Answer:
    """Return a scatter plot for each of the study's projections."""
    pictures = [_projection(name, prepared) for name in prepared.study.projections]
    text = "Fitted without the labels. Classes that lie apart here are easy to tell apart."
    section = Section(title="Projections", text=text, pictures=pictures)
    return Answer(sections=[section] if pictures else [])


def _projection(name: str, prepared: Prepared) -> Picture:
    data, study = prepared.data, prepared.study
    rows = np.random.default_rng(study.seed).permutation(len(data.X))[:_MOST_FITTED]
    estimator = estimator_class(name, "unsupervised")(
        2, categorical_features=prepared.categorical or None, n_jobs=study.threads
    )
    whole = [block for block in data.blocks if block.columns.size == data.X.shape[1]]
    if whole and hasattr(estimator, "standardize"):  # Else a rarely lit pixel would dominate.
        estimator.set_params(standardize=whole[0].kind != "image")
    further = {"blocks": whole} if has_fit_parameter(estimator, "blocks") else {}
    estimator.fit(data.X[rows], None, data.train_weights[rows], variables=data.variables, **further)
    rows = rows[:_MOST_DRAWN]
    x, y = estimator.transform(data.X[rows]).T
    labels = data.y[rows]
    series = [
        Series(
            data.classes[number], x[labels == number], y[labels == number], "points", colour=colour
        )
        for number, colour in class_colours(data).items()
    ]
    return Curves(
        title=_TITLES[name],
        x_label="First coordinate",
        y_label="Second coordinate",
        series=series or [Series("", x, y, "points")],
    )
