"""Small chains that between them hold every form, link, activation and fold rule."""

from dataclasses import replace

import numpy as np
from toy_forms import toy_recipe

from hepmva.expressions import parse
from hepmva.interop.trees import Tree, as_forest
from hepmva.models import network as nn
from hepmva.models.basis import Formulas, Products
from hepmva.models.chain import Chain
from hepmva.models.committee import VOTES, Committee
from hepmva.models.cuts import Boxes, Cuts
from hepmva.models.density import KernelDensity, Neighbours, Shares
from hepmva.models.elementwise import picked, scaled
from hepmva.models.joining import Regions, side_by_side
from hepmva.models.kernel import GaussianProcess, KernelSum
from hepmva.models.linear import Linear
from hepmva.models.links import LINKS
from hepmva.models.middle import MiddleMean
from hepmva.models.network.activations import ACTIVATIONS
from hepmva.models.piecewise import Curve, Piecewise
from hepmva.models.pipeline import pipeline
from hepmva.models.preparation import Preparation
from hepmva.models.recipe import Variable

random = np.random.default_rng(0)


def normal(*shape):
    return random.normal(size=shape)


def tree(n_inputs, depth, width=1, output=0):
    n_splits, n_nodes = 2**depth - 1, 2 ** (depth + 1) - 1
    left = [2 * node + 1 if node < n_splits else -1 for node in range(n_nodes)]
    features, missing_left = random.integers(n_inputs, size=n_nodes), random.random(n_nodes) < 0.5
    right, values = [child + 1 for child in left], normal(n_nodes, width) / 4
    return Tree(left, right, features, normal(n_nodes), missing_left, values, output=output)


def forest(n_inputs=3, link="logistic", n_outputs=1, width=1, depths=(0, 1, 4, 3, 2) * 2):
    outputs = n_outputs // width
    trees = [tree(n_inputs, depth, width, place % outputs) for place, depth in enumerate(depths)]
    return as_forest(trees, n_inputs, normal(n_outputs) / 4, link)


def with_categories(n_inputs=3):
    trees = [tree(n_inputs, 3) for _ in range(3)]
    for members, one in zip(([0, 2], [1], []), trees, strict=True):
        one.feature[0], one.sets[0] = n_inputs - 1, members
    return as_forest(trees, n_inputs, [0.1], "logistic")


def prepared(n_inputs, roles=None, sources=None):
    sources = np.arange(n_inputs) if sources is None else np.array(sources)
    n = len(sources)
    roles = np.zeros(n, int) if roles is None else np.array(roles)
    return Preparation(
        n_inputs, sources, roles, normal(n), 1 + normal(n) ** 2, -np.ones(n), np.ones(n)
    )


def linear(n_inputs, n_outputs=1, link="identity"):
    return Linear(n_inputs, normal(n_inputs, n_outputs) / 2, normal(n_outputs), link)


def dense(n_inputs, n_outputs, activation="identity"):
    return nn.Dense(n_inputs, normal(n_inputs, n_outputs) / 2, normal(n_outputs), activation)


def mlp(activation="tanh", n_outputs=1, link="logistic"):
    return nn.Network(
        3, (dense(3, 4, activation), dense(4, 4, activation), dense(4, n_outputs)), link
    )


def chain(*forms, names=None, classes=(), targets=(), **recipe):
    names = names or [f"x{place}" for place in range(forms[0].n_inputs)]
    task = "classification" if classes else "regression"
    made = toy_recipe(*names, n_folds=len(forms), **recipe)
    return Chain(made, forms, task, classes=classes, targets=targets)


def boxes():
    lower = np.where(random.random((4, 3)) < 0.6, normal(4, 3) - 0.5, np.nan)
    upper = np.where(random.random((4, 3)) < 0.4, normal(4, 3) + 1, np.nan)
    return Boxes(3, lower, upper, random.random((4, 3)) < 0.5, (None, None, np.array([2.0, 0.0])))


def smooth_forms():
    """Forms of three finite inputs."""
    sums = KernelSum(3, normal(3), normal(9, 3), normal(9, 2), normal(2))
    voters = [
        tuple(linear(3, k, link) for _ in range(3)) for k, link in ((1, "logistic"), (3, "softmax"))
    ]
    positive = pipeline(linear(3, 2, "logistic"))
    embedding = nn.Embedding(3, normal(2, 3), normal(2, 3))
    layers = (
        nn.Scaling(3, normal(3), normal(3), "soft_log"),
        embedding,
        dense(9, 4),
        nn.Maxout(4, 2),
    )
    return [
        *(mlp(activation) for activation in ACTIVATIONS),
        *(pipeline(positive, scaled(2, link=link)) for link in LINKS if link != "normal_quantile"),
        *(Committee(3, members, normal(3), vote, "tanh") for members in voters for vote in VOTES),
        nn.Network(3, layers),
        nn.Ensemble(3, (mlp(), mlp())),
        GaussianProcess(3, sums, np.eye(9), np.ones(2), 0.1),
        replace(sums, degree=3, offset=0.5),
        Products(3, np.array([[0, 1], [2, -1], [1, 1]])),
        pipeline(linear(3, 7), MiddleMean(7, np.arange(1.0, 8), 1)),
        Shares(3, np.array([0.2, 0.3, 0.5]), 0.01, 1.5, normal(3)),
        pipeline(linear(3, 2), Shares(2, np.array([0.4, 0.6]), 0.01, 1.5, normal(2))),
    ]


def image_chain():
    convolution = nn.Convolution(30, 3, 5, normal(3, 3, 2, 3), normal(3), "relu")
    pooled = nn.Pooling(45, 3, 5, 2, 2), nn.Upsampling(18, 2, 3, 2, 2, 3, 5)
    layers = convolution, *pooled, nn.Pooling(45, 3, 5, 2, 3, "average", "tanh")
    names = [f"image[{r}][{c}][{k}]" for r, c, k in np.ndindex(3, 5, 2)]
    net = nn.Network(31, (nn.Branch(31, layers), dense(13, 1)), "logistic")
    return chain(pipeline(prepared(31), net), names=[*names, "pt"], classes=("b", "s"))


def particle_chain():
    front = prepared(6, [0, 0, 1, 1] * 3, [0, 3, 0, 3, 1, 4, 1, 4, 2, 5, 2, 5])
    summed = nn.ParticleSum(12, 3, (dense(2, 4, "tanh"),), 0.5)
    recurrent = nn.Recurrent(12, 3, (dense(2, 6),), normal(2, 6), normal(6))
    names = [f"{name}[{slot}]" for name in ("pt", "eta") for slot in range(3)]
    return chain(pipeline(front, side_by_side(summed, recurrent)), names=names)


def labelled(made, labels=("a", 'b"\\ */ é', "c")):
    *others, last = made.recipe.variables
    variables = (*others, Variable(last.expression, labels=labels))
    return replace(made, recipe=replace(made.recipe, variables=variables))


def portable_chains():
    """Chains that both C++ and ONNX hold."""
    curves = [Curve(0, [0, 1, 3], [1, 5, 2], 0.5), Curve(2, np.arange(9), normal(9), extends=True)]
    formulas = Formulas(3, ("a", "b", "c"), ("a > 0 && b < 1", "c ? log(a) / b : sqrt(a) + 1"))
    regions = Regions(5, (forest(2), forest(3)), ((0, 4), (0, 1, 2)), (3, 4), np.array([-1.0]))
    spiked = chain(forest(), forest(), missing=(-99.9,))
    variables = tuple(replace(v, spikes=(-999.0,)) for v in spiked.recipe.variables)
    classes = ("a", "b", "c", "d")
    return {
        "smooth": chain(pipeline(prepared(3), side_by_side(*smooth_forms()))),
        "binary": chain(forest(), classes=("b", "s")),
        "four": chain(forest(3, "softmax", 4), classes=classes),
        "wide": chain(forest(3, "shares", 4, 4), classes=classes),
        "huge": chain(replace(forest(3, "softmax", 4), baseline=np.array([800.0, -800, 799, 0]))),
        "clusters": chain(replace(forest(depths=[3]), clusters=True)),
        "curves": chain(Piecewise.of(3, curves)),
        "regions": replace(chain(pipeline(formulas, regions)), if_missing=-999.0),
        "widths": chain(pipeline(prepared(3), replace(mlp(n_outputs=4), has_widths=True))),
        "code": chain(pipeline(prepared(3), nn.Autoencoding(3, (dense(3, 2),), (dense(2, 3),)))),
        "image": image_chain(),
        "particles": particle_chain(),
        "by_key": chain(forest(), forest(), forest(), key=["event"]),
        "by_keys": chain(forest(), forest(), key=["run", "event"]),
        "by_number": chain(forest(), forest(), forest(), fold="event % 3"),
        "by_formula": chain(forest(), forest(), forest(), fold="int(event / 10) - run"),
        "by_hash": replace(spiked, recipe=replace(spiked.recipe, variables=variables)),
        "by_labels": labelled(chain(with_categories(), with_categories(), with_categories())),
    }


def cpp_chains():
    """Chains that only C++ holds."""
    points, weights = normal(40, 3).astype(np.float32), normal(40) + 1
    sums = weights[:, None] * np.eye(2)[random.integers(2, size=40)]
    near = Neighbours(3, points, weights, sums, 5)
    quantiles = pipeline(linear(3, 2, "logistic"), scaled(2, link="normal_quantile"))
    jets = chain(
        forest(), forest(), names=["Jet_pt", "abs(Jet_eta)", "Sum$(Jet_pt)"], cut="Jet_pt>0"
    )
    return {
        "near": chain(pipeline(prepared(3), side_by_side(near, replace(near, by_distance=True)))),
        "quantiles": chain(pipeline(prepared(3), quantiles)),
        "density": chain(pipeline(prepared(3), KernelDensity(3, points, 1 + weights**2, sums))),
        "ladder": labelled(chain(Cuts(3, boxes(), normal(5), boxes()))),
        "jets": replace(jets, recipe=replace(jets.recipe, per_object=True)),
        "by_entry": chain(forest(), forest(), fold="Entry$"),
        "hostile": replace(
            chain(
                forest(), names=['`*/ #error "x" \\`', "`${ 1 }\N{GREEK SMALL LETTER ETA}`", "int"]
            ),
            targets=('"; system("x");\n',),
        ),
    }


def expression_chain(texts, missing=()):
    """A chain whose scores are its variables."""
    made = chain(scaled(len(texts)), missing=missing)
    return replace(
        made, recipe=replace(made.recipe, variables=tuple(Variable(parse(t)) for t in texts))
    )


def tmva_chains():
    """Chains that TMVA's weight files hold."""
    two, three = {"classes": ("b", "s")}, {"classes": ("a", "b", "c")}

    rising, straight = (
        Piecewise.of(
            3, [Curve(k, *np.sort(normal(2, n)), extends=k > 0 or n == 2) for k in range(3)]
        )
        for n in (9, 2)
    )

    def after_scaling(form, **names):
        return chain(pipeline(prepared(3), form), **names)

    return {
        "boosted": chain(forest(), **two),
        "markers": chain(forest(), missing=(-999.0, 0.25), **two),
        "averaged": chain(forest(link="shares"), **two),
        "classes": chain(forest(3, "softmax", 3), **three),
        "wide_leaves": chain(forest(3, "softmax", 3, 3), **three),
        "regression": chain(forest(link="identity"), targets=("energy",)),
        "flattened": chain(
            pipeline(rising, scaled(3, 2.0, 0.1), picked(3, [2, 0]), forest(2)), **two
        ),
        "standardised": chain(pipeline(straight, linear(3, 1, "logistic")), **two),
        "poisson": chain(forest(link="exp")),
        "fisher": after_scaling(linear(3, 1, "logistic"), **two),
        "fisher_classes": after_scaling(linear(3, 3, "softmax"), **three),
        "least_squares": after_scaling(linear(3, 2)),
        **{f"mlp_{name}": after_scaling(mlp(name), **two) for name in ("tanh", "relu", "logistic")},
        "mlp_classes": after_scaling(mlp("relu", 3, "softmax"), **three),
        "mlp_regression": after_scaling(mlp("logistic", 2, "identity")),
    }


def stated_score(exported, response):
    """Apply the formula that an XML export printed."""
    formula = exported.usage[0].partition(" = ")[2]
    known = {"exp": np.exp, "tanh": np.tanh, "min": np.minimum, "max": np.maximum}
    return eval(formula, known | {"response": response})
