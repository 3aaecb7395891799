from html.parser import HTMLParser

import numpy as np
import pytest
from matplotlib.figure import Figure

import hepmva
from hepmva import diagnostics, metrics
from hepmva.diagnostics.drawing import pictures_of
from hepmva.pictures import Displayed
from hepmva.report import draw
from hepmva.report.notebook import show

ODD = "<i>a & $b$</i>"
RANDOM = np.random.default_rng(0)
Y = np.arange(600) % 2
X = {ODD: RANDOM.normal(size=600) + 2 * Y, "noise": RANDOM.normal(size=600)}
SCORE = 1 / (1 + np.exp(2 - 2 * X[ODD]))


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def bdt():
    return hepmva.GradientBoostingClassifier(n_estimators=10).fit(X, Y)


def test_a_study_shows_its_verdict_and_a_model_its_variables_as_text():
    table = X | {"label": Y}
    result = hepmva.Study(table=table, target="label", title=ODD, methods=["fisher"]).run()
    study, model = Parsed(result._repr_html_()), Parsed(result.models["fisher"]._repr_html_())
    assert result.results.verdict[0].text in study.text
    assert study.tags.count("img") == 2
    for page in (study, model):
        assert ODD in page.text
        assert "i" not in page.tags


def test_an_estimator_and_its_pictures_display(bdt):
    assert "i" not in Parsed(bdt._repr_html_()).tags
    assert Parsed(bdt.pictures()[0]._repr_html_()).tags.count("img") == 1


def test_every_kind_of_result_displays_and_draws_on_given_axes(bdt):
    fisher, edges = hepmva.FisherDiscriminant(), [0, 0.5, 1]
    templates = [
        diagnostics.Template(name, diagnostics.Histogram.of(SCORE[k == Y], edges), is_signal=k == 1)
        for k, name in enumerate("bs")
    ]
    results = [
        diagnostics.permutation_importance(bdt, X, Y),
        diagnostics.shap_values(bdt, X),
        diagnostics.partial_dependence(bdt, X, [ODD]),
        diagnostics.partial_dependence(bdt, X, [ODD, "noise"]),
        diagnostics.winnow(fisher, X, Y),
        diagnostics.diagnose(fisher, X, Y, goal=0.8),
        diagnostics.decision_boundary(bdt, X, Y),
        diagnostics.sculpting(SCORE, X["noise"]),
        diagnostics.optimal_cut(Y, SCORE),
        diagnostics.optimal_bins(Y, SCORE),
        diagnostics.TemplateSet(edges, templates),
        metrics.roc_curve(Y, SCORE),
        metrics.calibration_curve(Y, SCORE),
    ]
    for result in results:
        assert isinstance(result, Displayed)
        for picture in pictures_of(result):
            ax = draw(picture, Figure().add_subplot())
            assert ax.has_data() or ax.tables
    page = Parsed(show(results[0], results[4], results[8]))
    assert f"Keep {ODD}" in page.text
    assert "i" not in page.tags


def test_the_pictures_hold_the_results_numbers(bdt):
    ranking = diagnostics.permutation_importance(bdt, X, Y)
    [bars] = pictures_of(ranking)
    assert (bars.labels[0], bars.values[0], bars.errors[0]) == (ODD, *ranking[ODD])
    [roc] = pictures_of(metrics.roc_curve(Y, SCORE))
    assert np.trapezoid(roc.series[0].y, roc.series[0].x) == pytest.approx(
        metrics.roc_auc(Y, SCORE)
    )
    [plane] = pictures_of(diagnostics.partial_dependence(bdt, X, [ODD, "noise"]))
    assert plane.column_label == ODD
    assert (plane.values[:, -1] > plane.values[:, 0]).all()


def test_a_ranking_that_had_no_time_says_so():
    full = metrics.Estimate(0.9, 0.01)
    empty = diagnostics.Ranking(figure="AUC", full=full, variables={}, groups={}, complete=False)
    assert "The time budget ran out" in Parsed(show(empty)).text


def test_what_has_no_pictures_is_refused():
    with pytest.raises(hepmva.HepmvaError, match="A list has no pictures"):
        show([])
