import numpy as np
import pytest

from hepmva import HepmvaError
from hepmva.models.elementwise import Elementwise, picked, scaled
from hepmva.models.joining import Regions, SideBySide

X = np.array([[1, 2, 1, 0], [3, 4, 0, 1], [5, 6, 1, 1], [7, 8, np.nan, 0]])


def test_a_row_gets_the_first_region_that_holds_it():
    forms = scaled(1, 10), picked(2, [0])
    regions = Regions(4, forms, ((0,), (1, 0)), (2, 3), np.array([np.nan]))
    np.testing.assert_array_equal(regions.predict(X), [10, 4, 50, np.nan])
    assert regions.regions(X).tolist() == [0, 1, 0, -1]
    assert regions.predict(X[:0]).shape == (0,)


def test_regions_may_have_several_outputs():
    regions = Regions(4, (scaled(2), scaled(2)), ((0, 1), (1, 0)), (2, 3), np.zeros(2))
    assert regions.predict(X).tolist() == [[1, 2], [4, 3], [5, 6], [0, 0]]


def test_forms_side_by_side_keep_their_order():
    both = SideBySide(4, (scaled(1, 2, 1), scaled(2)), ((1,), (3, 0)))
    assert both.predict(X[:2]).tolist() == [[5, 0, 1], [9, 1, 3]]


@pytest.mark.parametrize(
    "make",
    [
        lambda: Regions(4, (scaled(1),), ((4,),), (2,), np.zeros(1)),
        lambda: Regions(4, (scaled(1),), ((0,),), (2, 3), np.zeros(1)),
        lambda: Regions(4, (scaled(1),), ((0,),), (2,), np.zeros(2)).predict(X),
        lambda: SideBySide(4, (scaled(2),), ((0,),)),
        lambda: Elementwise(4, np.array([-1]), np.ones(1), np.ones(1)),
    ],
)
def test_parts_that_do_not_fit_are_refused(make):
    with pytest.raises(HepmvaError, match="damaged"):
        make()
