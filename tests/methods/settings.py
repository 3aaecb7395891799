"""How the common suite treats each estimator class. A class that needs nothing needs no line."""

# Options that make one fit of a few thousand events take a fraction of a second.
QUICK = {
    "GaussianProcessClassifier": {"n_landmarks": 60, "n_tuning_events": 150},
    "GaussianProcessRegressor": {"n_landmarks": 60, "n_tuning_events": 150},
    "SVC": {"gamma": "scale", "max_exact_events": 3000, "n_landmarks": 60},
    "SVR": {"gamma": "scale", "max_exact_events": 3000, "n_landmarks": 60},
    "GradientBoostingClassifier": {"n_estimators": 30},
}

# By class: the name of a scikit-learn check or of a test in test_common.py, and why it cannot hold.
EXPECTED_FAILURES = {
    "every class": {
        "check_sample_weight_equivalence_on_dense_data": (
            "Weight 2 is one event that counts double, not two events: sizes come from Σw and Σw²."
        ),
    },
}
