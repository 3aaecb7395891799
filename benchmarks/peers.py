"""The boosting libraries, set to equal trees, depth, bins and threads."""

from typing import Any

import catboost
import lightgbm
import xgboost
from sklearn import ensemble

import hepmva


def boosters(
    kind: str, threads: int, n_trees: int = 100, depth: int = 6, rate: float = 0.1
) -> dict[str, Any]:
    """Return unfitted models by name. ``kind`` is "Classifier" or "Regressor"."""
    shared = {"n_estimators": n_trees, "max_depth": depth, "learning_rate": rate}
    light = shared | {"num_leaves": 2**depth, "max_bin": 255, "n_jobs": threads, "verbose": -1}
    return {
        "hepmva": getattr(hepmva, f"GradientBoosting{kind}")(
            **shared, subsample=1.0, max_features=1.0, early_stopping=False, n_jobs=threads
        ),
        "LightGBM": getattr(lightgbm, f"LGBM{kind}")(**light),
        "LightGBM quantized": getattr(lightgbm, f"LGBM{kind}")(**light, use_quantized_grad=True),
        "XGBoost": getattr(xgboost, f"XGB{kind}")(**shared, max_bin=255, n_jobs=threads),
        "CatBoost": getattr(catboost, f"CatBoost{kind}")(
            **shared,
            border_count=254,
            bootstrap_type="No",
            thread_count=threads,
            verbose=False,
            allow_writing_files=False,
        ),
        "scikit-learn": getattr(ensemble, f"HistGradientBoosting{kind}")(
            max_iter=n_trees,
            max_depth=depth,
            learning_rate=rate,
            max_leaf_nodes=None,
            early_stopping=False,
        ),
    }
