"""The list of methods. A new method is its module and one line here."""

from importlib import import_module
from importlib.util import resolve_name
from typing import Any, Literal, NamedTuple

from hepmva.errors import HepmvaError, suggest

Task = Literal["classification", "regression", "unsupervised"]


class Method(NamedTuple):
    """Where a method lives, seen from `hepmva.methods`, and its class's name for each task."""

    module: str
    classification: str | None = None
    regression: str | None = None
    unsupervised: str | None = None


METHODS = {
    "bdt": Method("trees.boosting", "GradientBoostingClassifier", "GradientBoostingRegressor"),
    "tree": Method("trees.single.decision", "DecisionTreeClassifier", "DecisionTreeRegressor"),
    "forest": Method("trees.ensembles.forests", "RandomForestClassifier", "RandomForestRegressor"),
    "extratrees": Method("trees.ensembles.forests", "ExtraTreesClassifier", "ExtraTreesRegressor"),
    "bagging": Method("trees.ensembles.bagging", "BaggingClassifier", "BaggingRegressor"),
    "adaboost": Method("trees.ensembles.adaboost", "AdaBoostClassifier", "AdaBoostRegressor"),
    "pct": Method("trees.single.clustering", None, *["PredictiveClusteringTree"] * 2),
    "pcr": Method("trees.rules.clustering", regression="PredictiveClusteringRules"),
    "rulefit": Method("trees.rules.rulefit", "RuleFitClassifier", "RuleFitRegressor"),
    "fisher": Method("linear.fisher", "FisherDiscriminant"),
    "qda": Method("linear.quadratic", "QuadraticDiscriminant"),
    "linear": Method("linear.regression", "LogisticRegression", "LinearRegression"),
    "likelihood": Method("density.naive_bayes", "NaiveBayes"),
    "kde": Method("density.kde", "KernelDensityClassifier"),
    "knn": Method("density.neighbours", "KNeighborsClassifier", "KNeighborsRegressor"),
    "pca": Method("transforms.pca", unsupervised="PCA"),
    "svm": Method("kernel.svm", "SVC", "SVR"),
    "gp": Method(
        "kernel.gaussian_process", "GaussianProcessClassifier", "GaussianProcessRegressor"
    ),
    "kmeans": Method("clustering.kmeans", unsupervised="KMeans"),
    "agglomerative": Method("clustering.agglomerative", unsupervised="AgglomerativeClustering"),
    "mlp": Method("neural.mlp", "MLPClassifier", "MLPRegressor"),
    "bnn": Method("neural.bayesian", "BayesianMLPClassifier", "BayesianMLPRegressor"),
    "cnn": Method("neural.cnn", "CNNClassifier", "CNNRegressor"),
    "rnn": Method("neural.particles", "RNNClassifier", "RNNRegressor"),
    "deepsets": Method("neural.particles", "DeepSetsClassifier", "DeepSetsRegressor"),
    "autoencoder": Method("neural.autoencoder", unsupervised="Autoencoder"),
    "rgs": Method("cuts.random_grid", "RandomGridSearch"),
    "genetic": Method("cuts.genetic", "GeneticCuts"),
    "bump": Method("cuts.bump", "BumpHunter"),
    "auto": Method(".auto.estimators", "AutoClassifier", "AutoRegressor"),
}

ESTIMATOR_MODULES = {
    class_name: resolve_name(f".{module}", "hepmva.methods")
    for module, *class_names in METHODS.values()
    for class_name in class_names
    if class_name
}


def estimator_class(name: str, task: Task) -> Any:
    """Return the class that ``--method name`` means for this task."""
    if name not in METHODS:
        raise HepmvaError(f"There is no method {name!r}. {suggest(name, METHODS, most=40)}")
    class_name = getattr(METHODS[name], task)
    if class_name is None:
        able = ", ".join(key for key, method in METHODS.items() if getattr(method, task))
        raise HepmvaError(f"Method {name!r} cannot do {task} studies. These can: {able}.")
    return getattr(import_module(ESTIMATOR_MODULES[class_name]), class_name)
