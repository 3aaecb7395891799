"""A form as a weight file that ``TMVA::Reader`` loads: BDT, MLP, Fisher or LD."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from hepmva.errors import HepmvaError
from hepmva.interop.lowering import parts, spellings
from hepmva.interop.tmva.absorbing import markers_of
from hepmva.interop.tmva.tree_writer import add_trees, refusal
from hepmva.models.chain import Chain
from hepmva.models.elementwise import Elementwise
from hepmva.models.forest import Forest
from hepmva.models.form import Floats, Form
from hepmva.models.joining import Regions
from hepmva.models.linear import Linear
from hepmva.models.links import to_score
from hepmva.models.network import Dense, Network, Scaling
from hepmva.models.piecewise import Piecewise
from hepmva.models.pipeline import Pipeline
from hepmva.models.preparation import NUMBER, Preparation

_NEURONS = {"tanh": "tanh", "logistic": "sigmoid", "relu": "ReLU", "identity": "linear"}
_NEURONS["radial"] = "radial"
_FORMULAS = {
    "identity": "response",
    "signed": "(1 + response) / 2",
    "logistic": "1 / (1 + exp(-response))",
    "shares": "min(max(response, 0), 1)",
    "exp": "exp(response)",
    "tanh": "tanh(response)",
}
_PLAIN_NETWORK = (
    "a network other than one plain stack of dense layers. Train it with activation='tanh', "
    "scaling='standard', embedding_size=0 and n_estimators=1"
)
_KINDS = {
    "Piecewise": "a likelihood's densities, or `flatten` and `gaussianise` outside trees",
    "Products": "products of variables",
    "Formulas": "basis functions",
}
_OTHER_KINDS = "this method. It takes trees, linear models and plain networks"


class WeightFile(NamedTuple):
    """The XML, and the key of `_FORMULAS` that turns the Reader's response into the score."""

    content: bytes
    link: str

    @property
    def formula(self) -> str:
        return f"score = {_FORMULAS[self.link]}"

    def to_score(self, response: Floats) -> Floats:
        if self.link == "signed":
            return (1 + response) / 2
        return to_score(response.reshape(len(response), -1), self.link)


@dataclass
class _Method:
    kind: str
    link: str
    weights: Element
    options: dict[str, Any] = field(default_factory=dict)


def weight_file(chain: Chain, form: Form) -> WeightFile:
    """Return the file for one fold's form, or raise with what the format cannot express."""
    task = "Multiclass" if len(chain.classes) > 2 else chain.task.capitalize()
    if task == "Unsupervised":
        raise refusal("an unsupervised method")
    if any(variable.labels is not None for variable in chain.recipe.variables):
        raise refusal("text variables")
    if any(isinstance(part, Regions) for part in parts(form)):
        raise refusal("categories, since the Reader leaves their cuts to its caller")
    markers = [spellings(markers_of(chain.recipe, v)) for v in chain.recipe.variables]
    if isinstance(form, Forest):
        method = _bdt(form, task, markers)
    else:
        method = _smooth(form, task)
        if any(map(len, markers)):
            raise refusal("missing-value markers outside trees")
    root = Element("MethodSetup", Method=f"{method.kind}::{method.kind}")
    written = WeightFile(b"", method.link)
    # The release tells the Reader which layout of trees to expect.
    facts = {"TMVA Release": "4.2.1 [262657]", "ROOT Release": "6.20/00 [398336]"}
    facts |= {"Creator": "hepmva", "AnalysisType": task, "hepmva": written.formula}
    info, options = SubElement(root, "GeneralInfo"), SubElement(root, "Options")
    for name, value in facts.items():
        SubElement(info, "Info", name=name, value=value)
    for name, value in method.options.items():
        SubElement(options, "Option", name=name, modified="Yes").text = str(value)
    _add_names(root, chain, task, _n_outputs(form))
    SubElement(root, "Transformations", NTransformations="0")
    SubElement(root, "MVAPdfs")
    root.append(method.weights)
    indent(root, " ")
    text = f'<?xml version="1.0"?>\n{tostring(root, "unicode")}\n'.replace(" />", "/>")
    return written._replace(content=text.encode(errors="replace"))


def _n_outputs(form: Form) -> int:
    return form.predict(np.zeros((1, form.n_inputs))).size


def _add_names(root: Element, chain: Chain, task: str, n_outputs: int) -> None:
    def add(parent: Element, tag: str, index: dict[str, str], name: str, formula: str) -> None:
        # AddVariable drops spaces, and then wants the same expression as the file has.
        label, formula = (_plain(text).replace(" ", "") for text in (name, formula))
        internal = re.sub(r"\W", "_", label, flags=re.ASCII)
        names = {"Expression": formula, "Label": label, "Title": label, "Internal": internal}
        SubElement(parent, tag, index | names, Unit="", Type="F", Min="0", Max="1")

    variables = SubElement(root, "Variables", NVar=str(len(chain.recipe.variables)))
    for place, variable in enumerate(chain.recipe.variables):
        name, text = variable.name, variable.expression.text
        formula = name if text.startswith("`") else text.partition(":=")[2] or text
        add(variables, "Variable", {"VarIndex": str(place)}, name, formula)
    SubElement(root, "Spectators", NSpec="0")
    names = {"Classification": ("Signal", "Background"), "Regression": ("Regression",)}
    classes = SubElement(root, "Classes", NClass=str(len(names.get(task, chain.classes))))
    for place, name in enumerate(names.get(task, chain.classes)):
        SubElement(classes, "Class", Name=_plain(name), Index=str(place))
    if task == "Regression":
        targets = SubElement(root, "Targets", NTrgt=str(n_outputs))
        for place, name in enumerate(chain.targets or [f"target{i}" for i in range(n_outputs)]):
            add(targets, "Target", {"TargetIndex": str(place)}, name, name)


def _plain(name: str) -> str:
    if re.search(r"[\x00-\x1f]", name):
        raise HepmvaError(f"XML cannot hold the control character in {name!r}. Rename it.")
    return name


def _bdt(forest: Forest, task: str, markers: list[Floats]) -> _Method:
    boosting, link, scale = "Grad", forest.link, 1.0
    if task == "Multiclass":
        if link != "softmax":
            raise refusal("averaged trees for several classes. Only boosted ones fit")
        link = "identity"
    elif len(forest.baseline) > 1:
        raise refusal("trees with several targets")
    elif task == "Classification" and link in ("logistic", "tanh"):
        link, scale = ("signed", 0.5) if link == "logistic" else ("identity", 1.0)
    elif task == "Classification":
        boosting = "Bagging"
    if link not in _FORMULAS:
        raise refusal(f"the function {link}")
    scaled = replace(forest, values=scale * forest.values, baseline=scale * forest.baseline)
    weights = add_trees(
        scaled, markers, is_mean=boosting != "Grad", has_offset=task == "Regression"
    )
    options = {"NTrees": weights.get("NTrees"), "BoostType": boosting, "UseYesNoLeaf": False}
    return _Method("BDT", link, weights, options)


def _as_dense(step: Form) -> list[Dense]:
    """Return a step as dense layers, apart from its link."""
    n = step.n_inputs
    match step:
        case Dense():
            return [step]
        case Network():
            layers = [layer for inner in step.layers for layer in _as_dense(inner)]
            last, kept = layers.pop(), slice(step.n_scores)
            return [*layers, replace(last, weights=last.weights[:, kept], biases=last.biases[kept])]
        case Linear():
            return [Dense(n, step.coefficients, step.intercepts)]
        case Scaling():
            return [Dense(n, np.diag(step.factors), step.offsets, step.activation)]
        case Elementwise():
            return [Dense(n, np.eye(n)[:, step.sources] * step.factors, step.offsets)]
        case Preparation():
            if np.any(step.roles != NUMBER):
                raise refusal("missing values or categories outside trees")
            return [
                Dense(n, np.eye(n)[:, step.sources] * step.factors, -step.centres * step.factors)
            ]
        case Piecewise() if step.extends.all() and np.all(np.diff(step.starts) == 2):
            slopes = np.diff(step.values)[::2] / np.diff(step.knots)[::2]
            offsets = step.values[::2] - slopes * step.knots[::2]
            return [Dense(n, np.eye(n)[:, step.sources] * slopes, offsets)]
    is_network = type(step).__module__.startswith("hepmva.models.network")
    raise refusal(_PLAIN_NETWORK if is_network else _KINDS.get(type(step).__name__, _OTHER_KINDS))


def _smooth(form: Form, task: str) -> _Method:
    """Scalings and other linear steps merge into the layer that follows them."""
    steps = form.steps if isinstance(form, Pipeline) else (form,)
    if any(isinstance(part, Forest) for part in parts(form)):
        mixed = "trees on mixed variables, as after `decorrelate` or `pca`"
        raise refusal(
            mixed if isinstance(steps[-1], Forest) else "trees or rules combined this way"
        )
    layers: list[Dense] = []
    for layer in (layer for step in steps for layer in _as_dense(step)):
        if layers and layers[-1].activation == "identity":
            before = layers.pop()
            weights, biases = before.weights @ layer.weights, before.biases @ layer.weights
            layer = Dense(before.n_inputs, weights, biases + layer.biases, layer.activation)
        layers.append(layer)
    *inner, link = (getattr(step, "link", "identity") for step in steps)
    if set(inner) - {"identity", "float32"}:
        raise refusal("a function between two steps")
    if link not in (("softmax",) if task == "Multiclass" else _FORMULAS):
        raise refusal(f"the function {link}")
    activations = {layer.activation for layer in layers[:-1]}
    if len(activations) > 1 or activations - set(_NEURONS) or layers[-1].activation != "identity":
        raise refusal(_PLAIN_NETWORK)
    tables = [np.vstack([layer.weights, layer.biases]) for layer in layers]
    if len(layers) == 1 and task == "Multiclass":  # TMVA's linear methods have two classes.
        tables.append(np.eye(layers[0].n_outputs + 1, layers[0].n_outputs))
    if len(tables) == 1:
        return _linear(tables[0], task, link)
    return _mlp(tables, _NEURONS[activations.pop() if activations else "identity"], task, link)


def _linear(table: Floats, task: str, link: str) -> _Method:
    table = np.roll(table, 1, axis=0)  # The constant comes first.
    weights, is_fisher = Element("Weights", NCoeff=str(len(table))), task == "Classification"
    if not is_fisher:
        weights.set("NOut", str(table.shape[1]))
    for (output, row), value in np.ndenumerate(table.T):
        place = {"Index": row} if is_fisher else {"IndexOut": output, "IndexCoeff": row}
        entry = {name: str(number) for name, number in place.items()}
        SubElement(weights, "Coefficient", entry, Value=repr(float(value)))
    return _Method("Fisher" if is_fisher else "LD", link, weights)


def _mlp(tables: list[Floats], neuron: str, task: str, link: str) -> _Method:
    weights = Element("Weights")
    layout = SubElement(weights, "Layout", NLayers=str(len(tables) + 1))
    for place, table in enumerate([*tables, np.empty((tables[-1].shape[1], 0))]):
        layer = SubElement(layout, "Layer", Index=str(place), NNeurons=str(len(table)))
        for row in table.tolist():
            SubElement(layer, "Neuron", NSynapses=str(len(row))).text = " ".join(map(repr, row))
    has_sigmoid = task == "Classification" and link == "logistic"
    options = {
        "HiddenLayers": ",".join(str(len(table) - 1) for table in tables[1:]),
        "NeuronType": neuron,
        "EstimatorType": "CE" if has_sigmoid else "MSE",
    }
    return _Method(
        "MLP", "identity" if has_sigmoid or link == "softmax" else link, weights, options
    )
