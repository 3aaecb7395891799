"""From a TMVA type and its options to one of our methods. Options keep TMVA's defaults."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from hepmva.errors import HepmvaError, suggest
from hepmva.methods.registry import Task, estimator_class
from hepmva.methods.tmva.options import Options
from hepmva.methods.tmva.vocabulary import COMMON, TRAINING_STRATEGY, TYPES, WITHOUT_COUNTERPART
from hepmva.methods.transforms.transformed import Transformed

Choice = tuple[str, dict[str, Any]]  # A method's name, and its options.

_TRANSFORMS = {
    spelling: ours
    for ours, spellings in {
        None: "None I Ident Identity N Norm Normalise Normalize",  # Every method scales its inputs.
        "decorrelate": "D Deco Decorrelate",
        "pca": "P PCA",
        "gaussianise": "G Gauss",
        "flatten": "U Uniform",
    }.items()
    for spelling in spellings.split()
}
_CRITERIA = {
    "CrossEntropy": "entropy",
    "MisClassificationError": "misclassification",
    "SDivSqrtSPlusB": "significance",
}
_GRADIENT_LOSSES = {
    "Huber": "huber",
    "AbsoluteDeviation": "absolute_error",
    "LeastSquares": "squared_error",
}
_ACTIVATIONS = {"sigmoid": "logistic", "tanh": "tanh", "relu": "relu", "linear": "identity"}
_PLAIN_NETWORK = {"embedding_size": 0, "scaling": "standard"}


class Translation(NamedTuple):
    """The estimator for a TMVA booking, and the options that have no effect on it."""

    estimator: Any
    ignored: list[str]


@dataclass(frozen=True)
class _Request:
    options: Options
    task: Task
    n_variables: int | None

    @property
    def regresses(self) -> bool:
        return self.task == "regression"


def book_tmva(
    kind: str, options: str = "", *, task: Task = "classification", n_variables: int | None = None
) -> Any:
    """Return the estimator for TMVA's ``BookMethod`` with this type and option string.

    Its attribute ``ignored_options`` lists the options that have no effect here.

    Args:
        kind: TMVA's type, such as "BDT" or "kBDT".
        task: "classification", also for several classes, or "regression".
        n_variables: the ``N`` of a network's layout, as in ``HiddenLayers=N+5``.
    """
    estimator, ignored = translate(kind, options, task, n_variables)
    estimator.ignored_options = ignored
    return estimator


def translate(kind: str, text: str, task: Task, n_variables: int | None) -> Translation:
    """Return a checked estimator, or raise for an unknown or malformed option."""
    kind = _type_named(kind)
    if task not in ("classification", "regression"):
        raise HepmvaError(f"TMVA's {kind} does classification or regression, and not {task!r}.")
    options = Options(text, TYPES[kind] | COMMON)
    method, settings = _CHOOSERS[kind](_Request(options, task, n_variables))
    estimator = _boosted(estimator_class(method, task)(**settings), options, task)
    if transforms := _transforms(options):
        estimator = Transformed(estimator, transforms)
    try:
        estimator.check_options()
    except HepmvaError as error:
        raise HepmvaError(f"A value in {text!r} is out of range. {error}") from None
    return Translation(estimator, options.unused())


def _type_named(name: str) -> str:
    known = [*TYPES, *WITHOUT_COUNTERPART]
    word = re.sub(r"^.*(::|\.)", "", name.strip())
    kind = next((k for k in known if word.lower() in (k.lower(), f"k{k.lower()}")), None)
    if kind is None:
        raise HepmvaError(f"There is no TMVA type {name!r}. {suggest(word, known, most=40)}")
    if kind in WITHOUT_COUNTERPART:
        raise HepmvaError(f"TMVA's {kind} cannot be booked. Use {WITHOUT_COUNTERPART[kind]}.")
    return kind


def _transforms(options: Options) -> list[str]:
    text = options.get("VarTransform", "None")
    if "(" in text or "_" in text.replace("_AllClasses", ""):
        raise HepmvaError(
            f"VarTransform={text} is for some variables or one class, but here a transform is "
            "fitted to all. Give only its name, such as D."
        )
    by_lower_case = {spelling.lower(): ours for spelling, ours in _TRANSFORMS.items()}
    words = [word.strip() for word in re.split("[,+]", text.replace("_AllClasses", ""))]
    for word in words:
        if word.lower() not in by_lower_case:
            raise HepmvaError(f"VarTransform cannot be {word!r}. {suggest(word, _TRANSFORMS)}")
    transforms = [ours for word in words if (ours := by_lower_case[word.lower()])]
    if not transforms and text.lower() != "none":
        options.also_unused.append(f"VarTransform={text}")
    return transforms


def _boosted(estimator: Any, options: Options, task: Task) -> Any:
    if not (count := options.get("Boost_Num", 0)):
        return estimator
    if options.get("Boost_Type", "AdaBoost") == "Bagging":
        share = options.get("Boost_BaggedSampleFraction", 0.6)
        return estimator_class("bagging", task)(estimator, n_estimators=count, max_samples=share)
    rate = options.get("Boost_AdaBoostBeta", 0.5)
    return estimator_class("adaboost", task)(estimator, n_estimators=count, learning_rate=rate)


def _bdt(request: _Request) -> Choice:
    get, regresses = request.options.get, request.regresses
    boosting = get("BoostType", "AdaBoostR2" if regresses else "AdaBoost")
    if boosting in (("AdaBoost", "RealAdaBoost") if regresses else ("AdaBoostR2",)):
        raise HepmvaError(f"BoostType={boosting} cannot do {request.task}. Use BoostType=Grad.")
    size = {"n_estimators": get("NTrees", 800)}
    tree = {
        "max_depth": get("MaxDepth", 50 if regresses else 3),
        "min_samples_leaf": get("MinNodeSize", 0.002 if regresses else 0.05),
    }
    drawn = get("UseNvars", "sqrt") if get("UseRandomisedTrees", False) else None
    if boosting == "Grad":
        options = {"learning_rate": get("Shrinkage", 1.0), "splitter": "best"}
        if get("UseBaggedBoost", False) or get("UseBaggedGrad", False):
            options["subsample"] = get("BaggedSampleFraction") or get("GradBaggingFraction", 0.6)
        if regresses:
            options["loss"] = _GRADIENT_LOSSES[get("RegressionLossFunctionBDTG", "Huber")]
        return "bdt", size | tree | options | {"max_features": drawn, "early_stopping": False}
    splits = {"max_features": drawn}
    if not regresses:
        splits["criterion"] = _CRITERIA.get(get("SeparationType", ""), "gini")
    if boosting == "Bagging":
        return "forest", size | tree | splits | {"max_samples": get("BaggedSampleFraction", 0.6)}
    if drawn or splits.get("criterion", "gini") != "gini":
        tree = {"estimator": estimator_class("tree", request.task)(pruning=None, **tree, **splits)}
    if regresses:
        loss = get("AdaBoostR2Loss", "Quadratic").lower().replace("quadratic", "square")
        return "adaboost", size | tree | {"loss": loss}
    options = {
        "learning_rate": get("AdaBoostBeta", 0.5),
        "algorithm": "real" if boosting == "RealAdaBoost" else "discrete",
    }
    return "adaboost", size | tree | options


def _layer_size(text: str, n_variables: int | None) -> int:
    found = re.fullmatch(
        r"(\d{1,6})|(?:(\d{1,3})\*)?N([+-]\d{1,6})?", text.replace(" ", "").upper()
    )
    if found is None:
        raise HepmvaError(f"{text!r} is no size of a layer. Give a number, or one such as N+5.")
    if found[1]:
        return int(found[1])
    if n_variables is None:
        raise HepmvaError(f"The layer size {text} depends on the inputs. Give n_variables.")
    return max(int(found[2] or 1) * n_variables + int(found[3] or 0), 1)


def _activation(name: str) -> str:
    if name.lower() not in _ACTIVATIONS:
        raise HepmvaError(f"There is no activation {name!r} here. {suggest(name, _ACTIVATIONS)}")
    return _ACTIVATIONS[name.lower()]


def _network(request: _Request, n_cycles: int, activation: str, training: str) -> Choice:
    sizes = request.options.get("HiddenLayers", "N,N-1").split(",")
    return "mlp", _PLAIN_NETWORK | {
        "hidden_layer_sizes": [_layer_size(size, request.n_variables) for size in sizes],
        "activation": _activation(activation),
        "max_iter": request.options.get("NCycles", n_cycles),
        "solver": "lbfgs" if training == "BFGS" else "adam",
    }


def _mlp(request: _Request) -> Choice:
    get = request.options.get
    return _network(request, 500, get("NeuronType", "sigmoid"), get("TrainingMethod", "BP"))


def _deep_network(request: _Request) -> Choice:
    sizes, activations = [], set()
    layout = request.options.get("Layout", "TANH|2*N,LINEAR")
    for layer in layout.split(",")[:-1]:  # The last is the output.
        parts = [part.strip() for part in layer.split("|") if part.strip().upper() != "DENSE"]
        names = [part for part in parts if part.isalpha() and part.upper() != "N"]
        if len(parts) != 2 or len(names) != 1:
            raise HepmvaError(
                f"The layer {layer!r} is not of the form TANH|128 or DENSE|128|TANH. For images "
                'and lists, use method = "cnn" or "rnn".'
            )
        activations.add(_activation(names[0]))
        sizes.append(_layer_size(parts[parts[0] == names[0]], request.n_variables))
    if len(activations) != 1:
        raise HepmvaError(f"Layout={layout} needs hidden layers that all have one activation.")
    first, *later = request.options.get("TrainingStrategy", "").split("|")
    strategy, *phases = (Options(text, TRAINING_STRATEGY, ",") for text in (first, *later))
    options = {
        "hidden_layer_sizes": sizes,
        "activation": activations.pop(),
        "learning_rate_init": strategy.get("LearningRate", 1e-3),
        "batch_size": strategy.get("BatchSize", "auto"),
        "max_iter": strategy.get("MaxEpochs", 2000),
        "n_iter_no_change": strategy.get("ConvergenceSteps", 100),
    }
    request.options.also_unused += [text for one in (strategy, *phases) for text in one.unused()]
    return "mlp", _PLAIN_NETWORK | options


def _svm(request: _Request) -> Choice:
    get = request.options.get
    kernel = {"RBF": "rbf", "Polynomial": "poly", "Linear": "linear"}[get("Kernel", "RBF")]
    options = {"kernel": kernel, "C": get("C", 1.0), "tol": get("Tol", 0.01)}
    if kernel == "poly":
        options |= {"degree": get("Order", 3), "coef0": get("Theta", 1.0)}
    return "svm", options


def _cuts(request: _Request) -> Choice:
    get = request.options.get
    if get("FitMethod", "GA") in ("MC", "MCEvents", "EventScan"):
        return "rgs", {"n_points": get("SampleSize", 100_000)}
    return "genetic", {"population_size": get("PopSize", 300), "n_generations": get("Steps", 40)}


def _range_search(request: _Request) -> Choice:
    get = request.options.get
    if request.regresses:
        return "knn", {"n_neighbors": round((get("NEventsMin", 100) + get("NEventsMax", 200)) / 2)}
    return "kde", {"adaptive": get("VolumeRangeMode", "Adaptive") in ("Adaptive", "kNN")}


def _rule_fit(request: _Request) -> Choice:
    model = request.options.get("Model", "ModRuleLinear")
    if model == "ModLinear":
        return "linear", {}
    return "rulefit", {
        "n_estimators": request.options.get("NTrees", 20),
        "linear": model != "ModRule",
    }


_CHOOSERS: dict[str, Callable[[_Request], Choice]] = {
    "BDT": _bdt,
    "MLP": _mlp,
    "CFMlpANN": lambda request: _network(request, 3000, "tanh", "BP"),
    "TMlpANN": lambda request: _network(
        request, 200, "sigmoid", request.options.get("LearningMethod", "")
    ),
    "DL": _deep_network,
    "DNN": _deep_network,
    "Fisher": lambda request: ("fisher", {}),
    "LD": lambda request: ("linear" if request.regresses else "fisher", {}),
    "HMatrix": lambda request: ("qda", {}),
    "Likelihood": lambda request: ("likelihood", {}),
    "KNN": lambda request: ("knn", {"n_neighbors": request.options.get("nkNN", 20)}),
    "PDERS": _range_search,
    "SVM": _svm,
    "Cuts": _cuts,
    "RuleFit": _rule_fit,
}
