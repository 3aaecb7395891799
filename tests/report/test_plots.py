import numpy as np
import pytest
from matplotlib.figure import Figure

from hepmva.pictures import Curves, Images, Series
from hepmva.report.plots import draw


@pytest.mark.parametrize("shape", [(1, 25, 25), (2, 25, 25), (15, 3, 3), (1, 8, 24), (3, 24, 8)])
def test_panels_fill_the_figure_and_the_colour_bar_matches_them(shape):
    figure = Figure((5.4, 4.2), layout="constrained")
    values = np.random.default_rng(0).normal(size=shape)
    ax = draw(Images(title="", values=values, value_label="Value"), figure.add_subplot())
    figure.draw_without_rendering()
    panels, bar = ax.get_window_extent(), ax.child_axes[0].get_window_extent()
    assert (panels.size / figure.bbox.size).max() > 0.8
    assert np.isclose(bar.size, panels.size).any()
    assert figure.bbox.contains(*bar.min)
    assert figure.bbox.contains(*bar.max)


def curves(*series):
    picture = Curves(title="", x_label="x", y_label="y", series=series)
    return draw(picture, Figure().add_subplot())


def test_the_series_of_a_scatter_plot_share_a_marker_size():
    ax = curves(*(Series("", np.zeros(n), np.zeros(n), "points") for n in (150, 250)))
    assert len({line.get_markersize() for line in ax.lines}) == 1


def test_counts_get_whole_ticks():
    assert (curves(Series("", np.arange(1, 4), np.ones(3))).get_xticks() % 1 == 0).all()
