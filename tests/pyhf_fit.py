"""pyhf's own view of a workspace."""

import warnings

import numpy as np
import pytest


def pyhf_significance(spec):
    """Return the discovery significance of the workspace's observation."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        pyhf = pytest.importorskip("pyhf")
        pyhf.set_backend("numpy", pyhf.optimize.scipy_optimizer(tolerance=1e-11))
        workspace = pyhf.Workspace(spec)
        model = workspace.model()
        pvalue_inputs = (model.config.suggested_init(), model.config.suggested_bounds())
        fixed = model.config.suggested_fixed()
        q0 = pyhf.infer.test_statistics.q0(0, workspace.data(model), model, *pvalue_inputs, fixed)
    return float(np.sqrt(q0))
