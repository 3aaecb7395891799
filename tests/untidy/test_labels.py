import numpy as np
import pytest
from numpy.testing import assert_array_equal
from toy_studies import labelled, prepared

from hepmva.errors import HepmvaError


def study_of(labels, **settings):
    return prepared(table=labelled(120, labels), target="kind", **settings).data


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (("background", "signal", "Background", " SIGNAL"), ("background", "signal")),
        (("b", "s", "B", "S "), ("b", "s")),
        (("QCD jets", "Higgs", "QCD  jets", "HIGGS."), ("QCD jets", "Higgs")),
    ],
)
def test_spellings_of_a_class_are_one_class(labels, classes):
    data = study_of(labels, signal_class=labels[1].strip().upper())
    assert data.classes == classes
    assert_array_equal(data.y, np.arange(120) % 2)


@pytest.mark.parametrize(
    "labels", [("ttH", "tth", "ZZ"), ("b", "B", "c"), ("Z jets", "Zjets", "t")]
)
def test_labels_that_may_be_one_class_or_two_are_refused(labels):
    with pytest.raises(HepmvaError, match=r"'kind' has the labels .* one class or two"):
        study_of(labels)
