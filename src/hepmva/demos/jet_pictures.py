"""What the jets demo adds to the report: mean images, the Fisher jet, and narrow windows."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hepmva.methods.neural.image_pictures import pixel_correlations
from hepmva.metrics import roc_curve
from hepmva.pictures import Images, Picture, Table
from hepmva.study.judging.results import Section
from hepmva.study.outcome import Outcome

NARROW_MASS = (75.0, 81.0)  # Trimming moves the W's peak to 78 GeV.
NARROW_TAU21 = ((0.15, 0.25), (0.25, 0.35), (0.35, 0.45), (0.45, 0.55))
_FEWEST_JETS = 10  # Of each class in a window.


def image_sections(shapes: Outcome, imaged: Outcome) -> list[Section]:
    """Both outcomes have the same rows. ``shapes`` holds the substructure, and every method."""
    pixels = imaged.blocks[0].columns[:, :, 0]
    images = imaged.X[:, pixels]
    is_w, weights = shapes.y == shapes.signal, shapes.weights
    means = _class_means(images, is_w, weights)
    methods, tested = {method.name: method for method in imaged.methods}, shapes.folds >= 0
    effects = [  # Each with its own training jets: a pixel that they hardly lit has a huge weight.
        fit.estimator.coef_.ravel()[pixels] * images[shapes.folds != fold].std(axis=0)
        for fold, fit in enumerate(methods["fisher_jet"].fits)
    ]
    scores = methods["cnn"].scores[tested]
    correlations = pixel_correlations(images[tested], scores, weights[tested])
    pictures = [
        Images(
            title="Mean images",
            caption="Trimmed jets, 2.5 wide. The leading subjet is at the centre, and row 0, "
            "towards which the second is turned, at the top.",
            values=means,
            labels=["W", "QCD"],
            value_label="Mean pT / GeV",
            log_values=True,
        ),
        Images(
            title="The Fisher jet",
            caption="Each pixel's Fisher weight times its spread. Red speaks for a W: a second "
            "prong at the distance that the mass dictates. Blue speaks for QCD.",
            values=[np.mean(effects, axis=0) * (1 if shapes.signal == 1 else -1)],
            value_label="Effect on the log-odds",
        ),
        replace(correlations, title="Each pixel's correlation with the CNN"),
    ]
    return [
        Section(title="Jet images", pictures=pictures),
        Section(
            title="Beyond mass and τ21",
            text=f"Within {NARROW_MASS[0]:g} < m < {NARROW_MASS[1]:g} GeV and a narrow window of "
            "τ21, those two have little left to tell. What a network still separates, it has "
            "learned from the pattern of radiation.",
            pictures=_window_pictures(shapes, images),
        ),
    ]


def _window_pictures(shapes: Outcome, images: NDArray) -> list[Picture]:
    mass, tau21 = (shapes.X[:, shapes.variables.index(n)] for n in ("trimmed_mass", "tau21"))
    scores = {method.name: method.scores for method in shapes.methods}
    names = ["mass_tau21", "cnn", "deepsets"]
    in_mass = (shapes.folds >= 0) & (mass > NARROW_MASS[0]) & (mass < NARROW_MASS[1])
    rows, differences, labels = [], [], []
    for low, high in NARROW_TAU21:
        inside = in_mass & (tau21 > low) & (tau21 <= high)
        is_w, weights = shapes.y[inside] == shapes.signal, shapes.weights[inside]
        if min(is_w.sum(), (~is_w).sum()) < _FEWEST_JETS:
            continue
        aucs = [roc_curve(is_w, scores[name][inside], weights).auc() for name in names]
        labels.append(f"{low:g} < τ21 < {high:g}")
        counts = f"{is_w.sum():,}", f"{(~is_w).sum():,}"
        rows.append([labels[-1], *counts, *(f"{auc.value:.3f} ± {auc.error:.3f}" for auc in aucs)])
        w, qcd = np.sqrt(_class_means(images[inside], is_w, weights))
        differences.append(w - qcd)
    table = Table(
        title="AUC inside the windows",
        caption="From the out-of-fold scores of the models that trained on all masses and τ21.",
        columns=["Window", "W jets", "QCD jets", *names],
        rows=rows,
    )
    if not rows:
        return [table]
    contrast = Images(
        title="W minus QCD inside the windows",
        caption="The difference of the mean images' square roots, which brings out soft radiation.",
        values=differences,
        labels=labels,
        value_label="Difference of √(pT / GeV)",
    )
    return [table, contrast]


def _class_means(images: NDArray, is_w: NDArray, weights: NDArray) -> list[NDArray]:
    return [np.average(images[rows], axis=0, weights=weights[rows]) for rows in (is_w, ~is_w)]
