"""How the common suite treats each estimator class. A class that needs nothing needs no line."""

import hepmva

_NETWORK = {"hidden_layer_sizes": (16,), "max_iter": 30, "learning_rate_init": 0.02, "alpha": 1}
_BAYESIAN = {"hidden_layer_sizes": (8,), "n_chains": 2, "n_warmup": 30, "n_draws": 8}
_BAYESIAN |= {"n_steps": 12, "n_networks": 8}
# The suite's tables are flat, so their first column stands in for an image or a list.
_CNN = _NETWORK | {"image_shape": (1, 1), "filters": (4,)}
_PARTICLES = _NETWORK | {"list_shape": (1, 1), "particle_layer_sizes": (4,)}
_AUTO = {"time_budget": None, "inner_folds": 2}

# Options that make one fit of a few thousand events take a fraction of a second.
QUICK = {
    "Transformed": {"estimator": hepmva.FisherDiscriminant(), "transforms": ["gaussianise", "pca"]},
    "Tuned": {"estimator": hepmva.FisherDiscriminant(), "n_trials": 2, "folds": 2},
    "AutoClassifier": _AUTO | {"methods": ["linear", hepmva.ExtraTreesClassifier(5, max_depth=4)]},
    "AutoRegressor": _AUTO | {"methods": ["linear", hepmva.ExtraTreesRegressor(5, max_depth=4)]},
    "Autoencoder": _NETWORK,
    "BayesianMLPClassifier": _BAYESIAN,
    "BayesianMLPRegressor": _BAYESIAN,
    "CNNClassifier": _CNN,
    "CNNRegressor": _CNN,
    "DeepSetsClassifier": _PARTICLES,
    "DeepSetsRegressor": _PARTICLES,
    "MLPClassifier": _NETWORK,
    "MLPRegressor": _NETWORK,
    "RNNClassifier": _PARTICLES | {"state_size": 4},
    "RNNRegressor": _PARTICLES | {"state_size": 4},
    "GaussianProcessClassifier": {"n_landmarks": 60, "n_tuning_events": 150},
    "GaussianProcessRegressor": {"n_landmarks": 60, "n_tuning_events": 150},
    "SVC": {"gamma": "scale", "max_exact_events": 3000, "n_landmarks": 60},
    "SVR": {"gamma": "scale", "max_exact_events": 3000, "n_landmarks": 60},
    "GradientBoostingClassifier": {"n_estimators": 30},
    "GradientBoostingRegressor": {"n_estimators": 30},
    "RandomForestClassifier": {"n_estimators": 20},
    "RandomForestRegressor": {"n_estimators": 20},
    "ExtraTreesClassifier": {"n_estimators": 20},
    "ExtraTreesRegressor": {"n_estimators": 20},
    "BaggingClassifier": {"n_estimators": 20},
    "BaggingRegressor": {"n_estimators": 20},
    "AdaBoostClassifier": {"n_estimators": 20},
    "AdaBoostRegressor": {"n_estimators": 20},
    "RuleFitClassifier": {"n_estimators": 8},
    "RuleFitRegressor": {"n_estimators": 8},
    "PredictiveClusteringRules": {"min_samples_leaf": 0.04},
}

# By class: the name of a scikit-learn check or of a test in test_common.py, and why it cannot hold.
EXPECTED_FAILURES = {
    "every class": {
        "check_sample_weight_equivalence_on_dense_data": (
            "Weight 2 is one event that counts double, not two events: sizes come from Σw and Σw²."
        ),
    },
}
