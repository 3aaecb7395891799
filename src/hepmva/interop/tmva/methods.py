"""TMVA's methods other than trees, each from its transformed inputs to its response."""

import numpy as np

from hepmva.interop.contents import Unsupported, count, expect
from hepmva.interop.tmva.pdfs import clipped, density
from hepmva.interop.tmva.setup import Setup, child, numbers, singles
from hepmva.interop.tmva.transforms import input_steps
from hepmva.models.basis import Formulas
from hepmva.models.cuts import Boxes, Cuts
from hepmva.models.density import Neighbours
from hepmva.models.elementwise import picked, scaled
from hepmva.models.form import Floats, Form
from hepmva.models.joining import side_by_side
from hepmva.models.kernel import KernelSum
from hepmva.models.linear import Linear
from hepmva.models.network.forms import Network
from hepmva.models.network.layers import Dense
from hepmva.models.piecewise import Piecewise
from hepmva.models.pipeline import pipeline

_DEEP_ACTIVATIONS = {"0": "identity", "1": "relu", "2": "logistic", "3": "tanh"}
_DEEP_LINKS = {"I": "identity", "S": "logistic", "M": "softmax"}
_LEAST_LIKELIHOOD = 1e3 * np.finfo(float).tiny
# Not simply ln(s / b) / 15: near 1 the ratio is rounded in steps that show in TMVA's response.
_LOGIT = "-TMath::Log(1 / (s / (s + b) >= 1 ? 1 - 1e-15 : s / (s + b)) - 1) / 15"


def read_linear(setup: Setup) -> Form:
    """Fisher and LD."""
    table = np.full((setup.n_inputs + 1, setup.n_outputs), np.nan)
    for entry in setup.weights:
        row = int(entry.get("IndexCoeff") or entry.attrib["Index"])
        table[row, int(entry.get("IndexOut", 0))] = float(entry.attrib["Value"])
    return Linear(setup.n_inputs, table[1:], table[0])


def read_mlp(setup: Setup) -> Form:
    names = {name: name for name in ("tanh", "relu", "radial")}
    hidden = setup.choice(
        "NeuronType", "sigmoid", names | {"linear": "identity", "sigmoid": "logistic"}
    )
    last = setup.choice("EstimatorType", "MSE", {"mse": "identity", "ce": "logistic"})
    setup.choice("NeuronInputType", "sum", {"sum": "sum"})
    # Each neuron lists its weights to the next layer. A layer's last neuron is its bias.
    tables = [np.array(list(map(numbers, layer))) for layer in setup.weights.iter("Layer")][:-1]
    layers = [Dense(len(table) - 1, table[:-1], table[-1], hidden) for table in tables[:-1]]
    inner, link = (last, "softmax") if setup.task == "Multiclass" else ("identity", last)
    layers.append(Dense(len(tables[-1]) - 1, tables[-1][:-1], tables[-1][-1], inner))
    return Network(setup.n_inputs, tuple(layers), link)


def read_deep(setup: Setup) -> Form:
    """DL, if all its layers are dense."""
    layers = []
    for layer in setup.weights:
        activation = _DEEP_ACTIVATIONS.get(layer.get("ActivationFunction", ""))
        if layer.tag != "DenseLayer" or activation is None:
            number = layer.get("ActivationFunction", "none")[:10]
            raise Unsupported(f"TMVA's DL with a {layer.tag[:40]} (activation {number})")
        biases = numbers(child(layer, "Biases"))
        weights = numbers(child(layer, "Weights")).reshape(len(biases), -1).T
        layers.append(Dense(len(weights), weights, biases, activation))
    link = _DEEP_LINKS[setup.weights.attrib["OutputFunction"]]
    return Network(setup.n_inputs, tuple(layers), link)


def read_svm(setup: Setup) -> Form:
    stated, n_inputs = setup.weights.attrib, setup.n_inputs
    kernel = setup.choice(
        "Kernel", "RBF", {name: name for name in ("rbf", "multigauss", "polynomial")}
    )
    table = singles(list(map(numbers, setup.weights.iterfind("SupportVector"))))
    (_, signs, alphas, other_alphas), points = table[:, :4].T, table[:, 4:]
    scales, degree, offset = np.ones(n_inputs), 0, 0.0
    if kernel == "polynomial":
        degree, offset = count(stated["fOrder"], "powers", 100), float(stated["fTheta"])
    else:
        gammas = stated["fGamma" if kernel == "rbf" else "fGammaList"]
        scales *= np.sqrt(singles(gammas.replace(",", " ").split()))
    coefficients, link = -alphas * signs, "logistic"
    if setup.task == "Regression":
        coefficients, link = alphas - other_alphas, "identity"
    sums = coefficients[:, None], singles([stated["fBparm"]])
    return KernelSum(n_inputs, scales, points * scales, *sums, degree, offset, link)


def read_likelihood(setup: Setup) -> Form:
    """Unlike the others, this includes the transforms, since each class has its own."""
    n_inputs, pdfs = setup.n_inputs, setup.weights.findall("PDFDescriptor/PDF")
    expect(len(pdfs) == 2 * n_inputs, "it needs two densities per variable")
    signal_block = setup.classes.index("Signal") if "Signal" in setup.classes else 0
    logs = []
    for of_class, block in ((pdfs[::2], signal_block), (pdfs[1::2], int(signal_block == 0))):
        curves = [density(pdf, source, normalised=True) for source, pdf in enumerate(of_class)]
        steps = [
            *(input_steps(setup, block) or [scaled(n_inputs, link="float32")]),
            Piecewise.of(n_inputs, curves),
            clipped(n_inputs, _LEAST_LIKELIHOOD, 2.0**128),
            scaled(n_inputs, link="log"),
            Linear(n_inputs, np.ones((n_inputs, 1)), np.zeros(1)),
        ]
        logs.append(pipeline(*steps))
    both = side_by_side(*logs), clipped(2, np.log(_LEAST_LIKELIHOOD), 1024.0)
    if not setup.flag("TransformOutput"):
        return pipeline(*both, Linear(2, np.array([[1.0], [-1.0]]), np.zeros(1), "logistic"))
    return pipeline(
        *both, scaled(2, link="exp"), Formulas(2, ("s", "b"), (_LOGIT,)), picked(3, [2])
    )


def read_neighbours(setup: Setup) -> Form:
    for option in ("UseKernel", "UseLDA"):
        if setup.flag(option) and setup.task != "Regression":
            raise Unsupported(f"TMVA's KNN with {option}")
    table = singles(list(map(numbers, setup.weights)))
    weights = np.array([event.attrib["Weight"] for event in setup.weights], np.float64)
    kinds = np.array([event.attrib["Type"] for event in setup.weights], np.int64)
    kept = np.ones(len(table), bool)
    if setup.flag("Trim"):
        labels, sizes = np.unique(kinds, return_counts=True)
        expect(len(labels) <= 2, "its events have more than two classes")
        for label in labels:
            kept[np.flatnonzero(kinds == label)[sizes.min() :]] = False
    points, targets = np.hsplit(table, [setup.n_inputs])
    fraction = float(singles(setup.option("ScaleFrac", "0.8")))
    widths = _central_widths(points[kept], int(100 * min(fraction, 1)))
    kept &= weights > 0  # TMVA's search passes over the others.
    weights = weights[kept] if setup.flag("UseWeight", True) else np.ones(kept.sum())
    targets = targets[kept] if setup.task == "Regression" else (kinds[kept] == 1)[:, None]
    n_nearest = count(setup.option("nkNN", "20"), "neighbours", len(weights))
    stored = (points[kept] / widths).astype(np.float32), weights, weights[:, None] * targets
    scaling = scaled(setup.n_inputs, 1 / widths, link="float32")
    return pipeline(scaling, Neighbours(setup.n_inputs, *stored, n_nearest))


def _central_widths(points: Floats, percent: int) -> Floats:
    if percent <= 0:
        return np.ones(points.shape[1])
    tail, percents = (100 - percent) // 2, 100 * np.arange(len(points)) // len(points)
    places = [np.flatnonzero(percents == wanted)[:1] for wanted in (tail, 100 - tail)]
    low, high = np.sort(points, axis=0)[
        np.concatenate(places) if all(map(len, places)) else [0, -1]
    ]
    return high - low


def read_cuts(setup: Setup, signal_efficiency: float | None) -> Form:
    """Return one efficiency's selection, or else a score that falls with the efficiency."""
    bins = sorted(setup.weights.iterfind("Bin"), key=lambda item: int(item.attrib["ibin"]))
    expect(len(bins) == int(setup.weights.attrib["nbins"]) > 0, "it lacks some of its cuts")
    lower, upper = (
        np.array(
            [[child(b, "Cuts").attrib[f"{end}_{i}"] for i in range(setup.n_inputs)] for b in bins],
            float,
        )
        for end in ("cutMin", "cutMax")
    )
    signal, background = (np.array([b.attrib[f"eff{c}"] for b in bins], float) for c in "SB")

    def boxes(rows: list[int]) -> Boxes:
        drops_missing = np.zeros((len(rows), setup.n_inputs), bool)
        return Boxes(
            setup.n_inputs, lower[rows], upper[rows], drops_missing, (None,) * setup.n_inputs
        )

    if signal_efficiency is not None:
        return boxes([min(int(signal_efficiency * len(bins)) + 1, len(bins) - 1)])
    found = np.flatnonzero(background >= 0).tolist()  # TMVA marks a bin without cuts with -0.1.
    best = found[np.argmax((signal - background)[found])]
    return Cuts(setup.n_inputs, boxes(found), np.r_[1 - signal[found], 0], boxes([best]))
