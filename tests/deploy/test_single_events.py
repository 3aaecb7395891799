import export_models as models
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hepmva.deploy import Model
from hepmva.deploy.check_events import check_matrix

CHAINS = models.portable_chains()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["binary", "four", "wide", "by_key", "by_hash", "by_labels"])
def test_an_event_alone_scores_as_in_a_batch(name, dtype):
    model, X = Model(CHAINS[name]), check_matrix(CHAINS[name], dtype).astype(dtype)[::3]
    alone = [model.predict(row[None], event=[number]) for number, row in enumerate(X)]
    assert_array_equal(np.concatenate(alone), model.predict(X, event=np.arange(len(X))))
