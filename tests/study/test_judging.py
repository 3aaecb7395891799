import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.tree import DecisionTreeClassifier
from toy_outcomes import classification, gaussians, untidy, with_scores

from hepmva import HepmvaError, metrics
from hepmva.pictures import Table
from hepmva.study.judging import judge
from hepmva.study.judging.wording import listed, number, with_error
from hepmva.study.outcome import CutStep, Marker, Reference, SampleFlow


def figures_of(outcome):
    return json.loads(judge(outcome).to_json())


def verdict_of(outcome, level):
    return " ".join(one.text for one in judge(outcome).verdict if one.level == level)


def test_gaussians_get_their_known_figures():
    X, y = gaussians(20_000)
    weights = np.where(y, 0.001, 0.1)
    outcome = classification(
        X, y, weights=weights, references=[Reference(name="x", scores=X[:, 0])]
    )
    figures = figures_of(outcome)
    lda, scores = figures["methods"]["lda"], outcome.methods[0].scores
    assert lda["auc"] == pytest.approx(roc_auc_score(y, scores))
    assert lda["auc"] == pytest.approx(norm.cdf(1.5 / np.sqrt(2)), abs=3 * lda["auc_error"])
    assert lda["signal_efficiency"]["10%"] == pytest.approx(norm.sf(norm.isf(0.1) - 1.5), abs=0.02)
    assert lda["log_loss"] == pytest.approx(log_loss(y, scores))
    cuts = np.linspace(0, 3, 300)
    optimum = metrics.asimov_z(10 * norm.sf(cuts - 1.5), 1000 * norm.sf(cuts)).max()
    assert lda["best_cut"]["asimov_z"]["significance"] == pytest.approx(optimum, rel=0.08)
    assert figures["classes"]["signal"]["yield"] == pytest.approx(10)
    assert figures["references"]["x"]["log_loss"] is None
    assert figures["best_method"] == "lda"
    assert not lda["overtraining"]["flagged"]
    unbalanced = figures_of(replace(outcome, balanced=False))["methods"]["lda"]
    assert unbalanced["log_loss"] == pytest.approx(log_loss(y, scores, sample_weight=weights))


def test_the_report_gives_the_weighted_auc_of_four_events():
    X, y = gaussians(40)
    outcome = replace(
        classification(X, y),
        X=X[:4],
        y=np.array([1, 1, 0, 0]),
        weights=np.array([1.0, 3, 1, 1]),
        folds=np.array([0, 1, 0, 1]),
    )
    outcome = with_scores(outcome, np.array([0.9, 0.4, 0.6, 0.1]))
    figures = figures_of(outcome)["methods"]["given"]
    assert figures["auc"] == 0.625
    assert figures["best_cut"]["asimov_z"] is None
    assert figures["overtraining"]["pvalue"] is None
    assert "few effective test events" in verdict_of(outcome, "warning")


def test_the_signal_may_be_the_first_class():
    outcome = classification(*gaussians())
    swapped = replace(outcome, y=1 - outcome.y, classes=["signal", "background"], signal=0)
    first, second = (figures_of(one)["methods"]["lda"] for one in (outcome, swapped))
    for key in ("auc", "log_loss", "train_auc", "signal_efficiency"):
        assert first[key] == pytest.approx(second[key])


def test_only_significances_feel_the_scale_of_the_weights():
    X, y = gaussians()
    w = np.where(np.random.default_rng(0).random(len(y)) < 0.2, -1.0, 1.0)
    plain, tiny = (
        figures_of(classification(X, y, weights=scale * w))["methods"]["lda"]
        for scale in (1, 2.0**-30)
    )
    for key in ("auc", "auc_error", "log_loss", "separation", "overtraining"):
        assert tiny[key] == plain[key]
    z = plain["best_cut"]["asimov_z"]["significance"]
    assert tiny["best_cut"]["asimov_z"]["significance"] == pytest.approx(z * 2.0**-15)


def test_a_memorising_tree_is_flagged_but_its_auc_stays_honest():
    X, y = gaussians(distance=0)
    outcome = classification(X, y, {"tree": DecisionTreeClassifier(random_state=0)})
    tree = figures_of(outcome)["methods"]["tree"]
    assert tree["overtraining"]["flagged"]
    assert len(tree["overtraining"]["tests"]) == 6
    assert (tree["train_auc"], tree["auc"]) == pytest.approx((1, 0.5), abs=0.03)
    assert "biases nothing" in verdict_of(outcome, "note")
    assert "better than guessing" in verdict_of(outcome, "warning")
    assert sum(tree["importance"].values()) == pytest.approx(1)


def test_copies_of_events_raise_no_false_alarm_of_overtraining():
    X, y = gaussians(600)
    folds = np.arange(600) % 3
    once = with_scores(classification(X, y, folds=folds), X[:, 0])
    X, y, folds = (np.repeat(values, 10, axis=0) for values in (X, y, folds))
    copied = with_scores(classification(X, y, folds=folds), X[:, 0])
    tests = [figures_of(one)["methods"]["given"]["overtraining"] for one in (once, copied)]
    assert tests[0]["pvalue"] == pytest.approx(tests[1]["pvalue"])


def test_the_quoted_cut_gains_nothing_from_the_luck_of_its_choice():
    """With no true separation, any gain over the uncut significance is a selection bias."""
    outcome = classification(*gaussians(600, distance=0))
    rng, quoted, naive = np.random.default_rng(0), [], []
    for _ in range(25):
        scores = rng.random(600)
        cut = figures_of(with_scores(outcome, scores))["methods"]["given"]["best_cut"]["asimov_z"]
        assert cut["effective_background_events"] >= 10
        quoted.append(cut["significance"] / cut["significance_without_cut"])
        naive.append(metrics.best_cut(outcome.y, scores)[1] / cut["significance_without_cut"])
    assert np.mean(quoted) < 1 < np.mean(naive)


@pytest.mark.parametrize(("testing", "share"), [("holdout", 1), ("test-sample", 0.25)])
def test_a_holdout_is_scaled_up_and_a_test_sample_is_not(testing, share):
    X, y = gaussians(12_000)
    folds = np.where(np.arange(len(y)) < 3000, 0, -1)
    figures = figures_of(classification(X, y, folds=folds, testing=testing))
    cut = figures["methods"]["lda"]["best_cut"]["s_over_sqrt_s_plus_b"]
    assert figures["classes"]["signal"]["yield"] == 6000 * share
    assert cut["signal"] / cut["signal_efficiency"] == pytest.approx(6000 * share)
    assert cut["signal_error"] == pytest.approx(np.sqrt(cut["signal"] * 4 * share))


@pytest.mark.parametrize("signal", [None, 2])
def test_several_classes(signal):
    X, y = gaussians(n_classes=4, distance=3)
    outcome = classification(X, y, signal=signal)
    lda, scores = figures_of(outcome)["methods"]["lda"], outcome.methods[0].scores
    assert lda["auc"] == pytest.approx(roc_auc_score(y, scores, multi_class="ovr"))
    assert lda["balanced_accuracy"] == pytest.approx(np.mean(scores.argmax(axis=1) == y))
    assert np.sum(lda["confusion"], axis=1) == pytest.approx(1)
    assert ("best_cut" in lda) == (signal is not None)


def test_the_error_of_the_mean_auc_matches_a_bootstrap():
    X, y = gaussians(900, n_classes=3)
    outcome = classification(X, y)
    scores, rng = outcome.methods[0].scores, np.random.default_rng(0)
    areas = [
        np.mean([metrics.roc_auc(y == k, scores[:, k], counts) for k in range(3)])
        for counts in rng.poisson(1, (300, len(y)))
    ]
    error = figures_of(outcome)["methods"]["lda"]["auc_error"]
    assert error == pytest.approx(np.std(areas), rel=0.15)


def test_a_class_that_the_holdout_lacks():
    X, y = gaussians(900, n_classes=3)
    folds = np.where((np.arange(900) < 300) & (y != 2), 0, -1)
    outcome = classification(X, y, folds=folds, testing="holdout")
    assert list(figures_of(outcome)["methods"]["lda"]["classes"]) == ["class 0", "class 1"]
    with pytest.raises(HepmvaError, match="class 'class 1'"):
        judge(replace(outcome, folds=np.where(y == 0, folds, -1)))


def test_inputs_are_described_and_their_faults_counted_apart():
    X, y = gaussians(n_variables=6)
    X[:7, 1], X[7:9, 1], X[9, 1] = np.nan, np.inf, -np.inf
    X[:, 2], X[:, 3], X[:, 4], X[:, 5] = 0.1, 1e8 + X[:, 3], y, np.nan
    marker = Marker(variable="x1", value=-999, rows=4, declared=False)
    outcome = classification(X, y, {"tree": DecisionTreeClassifier(max_depth=1)}, markers=[marker])
    figures = figures_of(outcome)
    counts = ("nan", "marked_missing", "positive_infinite", "negative_infinite")
    assert [figures["variables"]["x1"][key] for key in counts] == [3, 4, 2, 1]
    assert figures["constant_variables"] == ["x2", "x5"]
    assert figures["variables"]["x3"]["std"] == pytest.approx(1, abs=0.05)
    assert judge(outcome).picture("Ranking by separation").labels[:2] == ["x4", "x0"]
    assert "hardly overlap in x4" in verdict_of(outcome, "warning")
    assert "-999" in verdict_of(outcome, "note")


def test_the_cut_flow_and_a_methods_own_words_reach_the_results():
    class Talkative(LinearDiscriminantAnalysis):
        notes_ = ("Stopped early.",)

        def pictures(self, variables):
            return [Table(title="Rules", columns=["Rule"], rows=[[name] for name in variables])]

    flow = SampleFlow(name="zz", steps=[CutStep("all", 9, 8, 16), CutStep("pt > 5", 3, 2, 4)])
    outcome = classification(*gaussians(), {"m": Talkative()}, samples=[flow], warnings=["Mind."])
    results = judge(outcome)
    assert results.picture("Cut flow").rows[1][-4:] == ["pt > 5", 3, "2.0 ± 2.0", "25%"]
    assert results.picture("m: Rules").rows == [["x0"], ["x1"]]
    assert results.to_dict()["methods"]["m"]["notes"] == ["Stopped early."]
    assert results.verdict[1].text == "Mind."
    with pytest.raises(HepmvaError, match="Did you mean 'ROC curves'"):
        results.picture("roc curve")


def test_scores_that_are_not_numbers_name_their_method():
    outcome = classification(*gaussians())
    with pytest.raises(HepmvaError, match="given gave scores that are NaN"):
        judge(with_scores(outcome, np.full(3000, np.nan)))


def test_numbers_are_rounded_for_reading():
    assert with_error(0.957071, 0.00069) == "0.9571 ± 0.0007"
    assert with_error(1.5604, 0.0212) == "1.560 ± 0.021"
    assert with_error(123456.7, 812) == "123,500 ± 800"
    assert with_error(3.21e-9, 2e-11) == "(3.210 ± 0.020)e-9"
    assert [number(x) for x in (0.92, 12345.6, 3, np.nan)] == ["0.9200", "12,346", "3", "–"]
    assert listed("abc") == "a, b and c"


def test_the_jet_mass_ranks_high_on_vector_boson_fusion(public_data):
    table = np.genfromtxt(
        public_data / "hzz4l/terascale/hzz4l_test.csv.gz", delimiter=",", names=True
    )
    names = [name for name in table.dtype.names if name != "target"]
    X = np.column_stack([table[name] for name in names])
    results = judge(classification(X, table["target"].astype(int), variables=names))
    ranking = results.picture("Ranking by separation").labels
    assert "massjj" in ranking[:3]
    assert "eta4l" not in ranking[:3]


@given(
    seed=st.integers(0, 2**32),
    n=st.sampled_from([8, 20, 150]),
    n_outputs=st.integers(1, 3),
    is_regression=st.booleans(),
    testing=st.sampled_from(["k-fold", "holdout", "test-sample"]),
)
def test_any_small_untidy_study_gives_strict_json_or_a_message(
    seed, n, n_outputs, is_regression, testing
):
    outcome = untidy(np.random.default_rng(seed), n, n_outputs, is_regression, testing)
    try:
        figures = figures_of(outcome)
    except HepmvaError as error:
        message = str(error)
    else:
        assert figures["best_method"] == "given"
        return
    assert "be judged" in message
