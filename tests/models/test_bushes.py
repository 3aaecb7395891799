"""Bushes on a CPU without AVX-512, where leaves are looked up in another way."""

import os
import subprocess
import sys
from pathlib import Path

SCRIPT = """
import numpy as np
from test_forest import naive_margins, random_forest
from hepmva.models.table_lookup import HAS_LOOKUP

assert not HAS_LOOKUP
random = np.random.default_rng(0)
forest, X = random_forest(random, [1, 2, 7, 17, 256], 2, 3), random.normal(size=(601, 3))
X[::7, 1] = np.nan
assert np.array_equal(forest.margins(X), [naive_margins(forest, row) for row in X])
"""


def test_a_plain_cpu_gives_the_same_bits():
    plain = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    subprocess.run([sys.executable, "-c", SCRIPT], cwd=Path(__file__).parent, env=plain, check=True)
