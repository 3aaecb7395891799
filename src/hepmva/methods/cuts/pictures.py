"""What a cut search adds to the report."""

import numpy as np

from hepmva.errors import HepmvaError
from hepmva.methods.cuts.fitness import Fitness
from hepmva.methods.cuts.search import Search
from hepmva.methods.cuts.tally import Passing
from hepmva.models.cuts import Boxes
from hepmva.models.recipe import Recipe
from hepmva.pictures import Curves, Picture, Series, Table

_MOST_POINTS = 1500


def frontier_series(search: Search, best: Passing) -> list[Series]:
    """Return some of the selections tried, the frontier, and the best selection."""
    tried, (_, rungs) = search.tried(), search.frontier()
    shown = slice(None, None, 1 + len(tried.signal) // _MOST_POINTS)
    return [
        Series("Tried", tried.background[shown].copy(), tried.signal[shown].copy(), "points"),
        Series("Frontier", np.r_[0, rungs.background, 1], np.r_[0, rungs.signal, 1]),
        Series("Best selection", best.background, best.signal, "points"),
    ]


def selection_pictures(
    selection: Boxes, recipe: Recipe, fitness: Fitness, series: list[Series]
) -> list[Picture]:
    """Return the best selection as text, and its place among those tried."""
    try:
        expression = selection.expression(recipe)
    except HepmvaError as error:
        expression = str(error)
    return [
        Table(
            title=f"Best selection by {fitness.label}",
            caption="Paste it into ROOT or --cut. Its yields count only on events that the search "
            "has not seen.",
            columns=["Selection"],
            rows=[[expression]],
        ),
        Curves(
            title="Selections tried",
            caption="Each point is one selection, on the training events. The score counts how "
            "far up the frontier an event survives.",
            x_label="Background efficiency",
            y_label="Signal efficiency",
            series=series,
        ),
    ]
