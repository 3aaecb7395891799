"""TMVA's variable transforms. Each rounds its result to float32, which decides ties at cuts."""

from collections.abc import Callable
from xml.etree.ElementTree import Element

import numpy as np

from hepmva.interop.contents import Unsupported, expect
from hepmva.interop.tmva.pdfs import clipped, density
from hepmva.interop.tmva.setup import MAX_TRANSFORMS, Setup, child, numbers, singles
from hepmva.models.elementwise import picked, scaled
from hepmva.models.form import Floats, Form
from hepmva.models.joining import SideBySide
from hepmva.models.linear import Linear
from hepmva.models.piecewise import Piecewise
from hepmva.models.pipeline import pipeline

ALL_CLASSES = -1

_Places = list[tuple[str, int]]  # ("Variable" or "Target", its number)


def input_steps(setup: Setup, block: int = ALL_CLASSES) -> list[Form]:
    """Return the steps from the variables to the method's inputs, with one class's statistics."""
    steps: list[Form] = []
    for transform in _transforms(setup):
        name = transform.attrib["Name"]
        if name not in _READERS:
            raise Unsupported(f"TMVA's transform {name[:40]!r}")
        places = _selection(setup, transform)
        kept = [number for number, (kind, _) in enumerate(places) if kind == "Variable"]
        if len(kept) < len(places) and name != "Normalize":
            raise Unsupported(f"TMVA's transform {name!r} on targets")
        if kept:
            used = tuple(places[number][1] for number in kept)
            steps += _on_some(_READERS[name](transform, block, kept), used, setup.n_inputs)
    return [scaled(setup.n_inputs, link="float32"), *steps] if steps else []


def target_steps(setup: Setup) -> list[Form]:
    """Return the steps that undo the normalisation of a regression's targets."""
    steps: list[Form] = []
    for transform in reversed(_transforms(setup)):
        places = _selection(setup, transform)
        if setup.task == "Regression" and any(kind == "Target" for kind, _ in places):
            factors, offsets = np.ones(setup.n_outputs), np.zeros(setup.n_outputs)
            for (kind, target), low, high in zip(places, *_ranges(transform, -1), strict=True):
                if kind == "Target":
                    factors[target], offsets[target] = (high - low) / 2, (high + low) / 2
            steps.append(scaled(setup.n_outputs, factors, offsets))
    return steps


def absorbs_nan(setup: Setup) -> bool:
    """Say whether all variables pass through G or U, which take NaN for the smallest value."""
    return any(
        transform.attrib["Name"] == "Gauss" and len(_selection(setup, transform)) == setup.n_inputs
        for transform in _transforms(setup)
    )


def _transforms(setup: Setup) -> list[Element]:
    transforms = setup.element.findall("Transformations/Transform")
    expect(len(transforms) <= MAX_TRANSFORMS, f"it has more than {MAX_TRANSFORMS} transforms")
    return transforms


def _selection(setup: Setup, transform: Element) -> _Places:
    listed = {"Variable": setup.variables, "Target": setup.targets}
    if transform.find("Selection") is None:  # Before ROOT 5.28, transforms took everything.
        kinds = listed if transform.attrib["Name"] == "Normalize" else ["Variable"]
        return [(kind, number) for kind in kinds for number in range(len(listed[kind]))]
    place_of = {
        (kind, item.get(key)): (kind, number)
        for key in ("Expression", "Label")
        for kind, items in listed.items()
        for number, item in reversed(list(enumerate(items)))
    }
    inputs, outputs = (
        [(item.attrib["Type"], item.attrib["Label"]) for item in transform.iterfind(path)]
        for path in ("Selection/Input/Input", "Selection/Output/Output")
    )
    if inputs != outputs or any(kind not in listed for kind, _ in inputs):
        raise Unsupported("a transform of spectators, or one that rearranges variables")
    if len(set(inputs)) < len(inputs):
        raise Unsupported("a transform of two variables with one name")
    return [place_of[name] for name in inputs]


def _on_some(steps: list[Form], used: tuple[int, ...], n_inputs: int) -> list[Form]:
    expect(steps[0].n_inputs == len(used), "a transform is for other variables")
    if used == tuple(range(n_inputs)):
        return steps
    others = tuple(sorted(set(range(n_inputs)) - set(used)))
    if not others:
        return [picked(n_inputs, used), *steps, picked(n_inputs, np.argsort(used))]
    both = SideBySide(n_inputs, (pipeline(*steps), scaled(len(others))), (used, others))
    return [both, picked(n_inputs, np.argsort(used + others))]


def _of_class(blocks: list[Element], block: int) -> Element:
    return blocks[block if block < len(blocks) else ALL_CLASSES]


def _ranges(transform: Element, block: int) -> tuple[Floats, Floats]:
    ranges = _of_class(transform.findall("Class"), block).findall("*/*")
    low, high = (singles([item.attrib[end] for item in ranges]) for end in ("Min", "Max"))
    if transform.get("UseOffsetOrNot") == "NoOffset":
        high = np.maximum(np.abs(low), np.abs(high))
        low = -high
    return low, high


def _normalise(transform: Element, block: int, kept: list[int]) -> list[Form]:
    low, high = (ends[kept] for ends in _ranges(transform, block))
    n_inputs = len(kept)
    if transform.get("UseOffsetOrNot") == "NoOffset":
        return [scaled(n_inputs, 1 / high, link="float32")]
    return [
        scaled(n_inputs, offsets=-low, link="float32"),
        scaled(n_inputs, singles(1 / singles(high - low)), link="float32"),
        scaled(n_inputs, 2.0, -1.0, "float32"),
    ]


def _decorrelate(transform: Element, block: int, kept: list[int]) -> list[Form]:
    matrix = numbers(_of_class(transform.findall("Matrix"), block)).reshape(len(kept), len(kept))
    return [Linear(len(kept), matrix.T, np.zeros(len(kept)), "float32")]


def _rotate(transform: Element, block: int, kept: list[int]) -> list[Form]:
    means, axes = (
        numbers(_of_class(transform.findall(tag), block)) for tag in ("Statistics", "Eigenvectors")
    )
    rotation = Linear(len(kept), axes.reshape(len(kept), len(kept)), 0 * means, "float32")
    return [scaled(len(kept), offsets=-means), rotation]


def _flatten(transform: Element, block: int, kept: list[int]) -> list[Form]:
    curves = [
        density(child(_of_class(list(variable), block), "PDF"), source, normalised=False)
        for source, variable in enumerate(transform.iterfind("Variable"))
    ]
    n_inputs = len(curves)
    curves = [curve._replace(extends=True, if_missing=0.0) for curve in curves]
    cumulative = Piecewise.of(n_inputs, curves)
    if transform.get("FlatOrGauss") == "Flat":
        return [cumulative, clipped(n_inputs, 1e-9, 1 - 1e-9), scaled(n_inputs, link="float32")]
    return [
        cumulative,
        clipped(n_inputs, 5e-9, 1 - 5e-9),
        scaled(n_inputs, link="normal_quantile"),
        scaled(n_inputs, 1.414213562 / np.sqrt(2), link="float32"),  # TMVA's square root of 2.
    ]


_READERS: dict[str, Callable[[Element, int, list[int]], list[Form]]] = {
    "Normalize": _normalise,
    "Decorrelation": _decorrelate,
    "PCA": _rotate,
    "Gauss": _flatten,
}
